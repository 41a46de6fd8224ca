"""A real broker that behaves like a managed one, and a command that prints its tokens."""

import shlex
import socket
import socketserver
import struct
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

from tests.support.broker import class_path, free_ports
from tests.support.secure import SecureBroker

# It may do anything.
USER = "tidegate"
_DESCRIBE_CONFIGS = 32


class ManagedBroker(SecureBroker):
    """It has CloudPolicy, and ends a session with its token. At `limited_address` it has no DescribeConfigs."""

    def __init__(self, folder):
        [port] = free_ports(1)
        self._front = socketserver.ThreadingTCPServer(("127.0.0.1", 0), _WithoutDescribeConfigs)
        self._front.daemon_threads, self._front.behind = True, ("127.0.0.1", port)
        self.limited_address = f"127.0.0.1:{self._front.server_address[1]}"
        settings = {
            "super.users": f"User:ANONYMOUS;User:{USER}",
            "listener.name.sasl_ssl.oauthbearer.connections.max.reauth.ms": 3_600_000,
        }
        super().__init__(folder, {"LIMITED": ("PLAINTEXT", f"127.0.0.1:{port}")}, settings)
        source = Path(__file__).with_name("CloudPolicy.java")
        subprocess.run(["javac", "-proc:none", "-cp", class_path(), "-d", folder / "classes", source], check=True)
        self._java[self._java.index("-cp") + 1] += f":{folder / 'classes'}"
        lines = self._properties.read_text().splitlines()
        [advertised] = (line for line in lines if line.startswith("advertised.listeners="))
        lines.append(advertised.replace(f"127.0.0.1:{port}", self.limited_address))
        lines += (f"{request}.policy.class.name=CloudPolicy" for request in ("create.topic", "alter.config"))
        self._properties.write_text("\n".join(lines))

    def __enter__(self):
        threading.Thread(target=self._front.serve_forever, args=[0.02], daemon=True).start()
        return super().__enter__()

    def __exit__(self, *_):
        self.kill()
        self._front.shutdown()
        self._front.server_close()


class _WithoutDescribeConfigs(socketserver.BaseRequestHandler):
    """Passes everything on, but strikes one request from the list that a connection's first answer holds."""

    def handle(self):
        with suppress(OSError, struct.error), socket.create_connection(self.server.behind) as broker:
            threading.Thread(target=_copy, args=[self.request, broker], daemon=True).start()
            size = broker.recv(4, socket.MSG_WAITALL)
            answer = bytearray(broker.recv(struct.unpack(">i", size)[0], socket.MSG_WAITALL))
            # A correlation id, an error code and a count, then seven bytes for each request.
            for start in range(7, 7 * answer[6], 7):
                if struct.unpack_from(">h", answer, start) == (_DESCRIBE_CONFIGS,):
                    struct.pack_into(">h", answer, start, 9999)
            self.request.sendall(size + answer)
            _copy(broker, self.request)


def _copy(source, sink):
    with suppress(OSError):
        while data := source.recv(1 << 16):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)


_ISSUE = """
import base64, json, os, sys, time
folder, user, seconds = sys.argv[1:]
if os.path.exists(folder + "/down"):
    sys.exit("hunter2")
parts = [{"alg": "none"}, {"sub": user, "iat": time.time() - 5, "exp": time.time() + int(seconds)}]
token = "".join(base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") + "." for part in parts)
with open(folder + "/issued", "a") as issued:
    print(os.getppid(), token, file=issued)
print(token)
"""


class Issuer:
    """`command` prints an unsigned JWT that holds for `seconds`. It fails while the file `down` exists."""

    def __init__(self, folder, seconds, user=USER):
        folder.mkdir()
        self.down, self._issued = folder / "down", folder / "issued"
        self._issued.touch()
        (folder / "issue.py").write_text(_ISSUE)
        self.command = shlex.join(map(str, [sys.executable, "-IS", folder / "issue.py", folder, user, seconds]))

    def tokens(self):
        """By the id of the process that asked for them."""
        found = {}
        for line in self._issued.read_text().splitlines():
            process, token = line.split()
            found.setdefault(int(process), []).append(token)
        return found
