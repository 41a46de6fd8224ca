"""A bundle server on loopback, with ETags and a bearer token."""

import contextlib
import hashlib
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class BundleServer:
    def __init__(self, bundle=b"", tls=None):
        # Knobs: a status for every request, a delay, and the one token that it takes.
        self.bundle, self.failure, self.delay, self.token = bundle, None, 0, None
        self.statuses = []
        server = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                time.sleep(server.delay)
                content = server.bundle
                etag = f'"{hashlib.sha256(content).hexdigest()}"'
                refused = server.token and self.headers.get("Authorization") != f"Bearer {server.token}"
                unchanged = self.headers.get("If-None-Match") == etag
                status = server.failure or (401 if refused else 304 if unchanged else 200)
                server.statuses.append(status)
                with contextlib.suppress(ConnectionError):
                    self.send_response(status)
                    self.send_header("ETag", etag)
                    self.send_header("Content-Length", str(len(content) if status == 200 else 0))
                    self.end_headers()
                    self.wfile.write(content if status == 200 else b"")

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}/bundle.tar.gz"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
