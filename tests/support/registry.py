"""A double of a schema registry, on loopback, that follows Confluent's REST API as far as the tests use it."""

import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import orjson


def frame(schema_id, payload):
    return b"\0" + schema_id.to_bytes(4) + payload


class RegistryDouble:
    def __init__(self, tls=None):
        self.schemas, self.subjects, self.requests = [], {}, []
        # Knobs: a status for every request, a delay, the one Authorization header it takes, and what it lacks.
        self.failure, self.delay, self.authorization = None, 0, None
        self.has_guids, self.read_only, self.soft_deleted = True, False, set()
        double = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                status, answer = double.answer(self.command, self.path, body, self.headers.get("Authorization"))
                content = orjson.dumps(answer)
                self.send_response(status)
                self.send_header("Content-Length", str(len(content)))
                self.end_headers()
                self.wfile.write(content)

            def do_POST(self):
                self.do_GET()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def add(self, subject, schema, kind="AVRO", **more):
        text = schema if isinstance(schema, str) else orjson.dumps(schema).decode()
        # Like the real one, it leaves the type out for Avro.
        entry = {"schema": text, "schemaType": kind != "AVRO" and kind, **more}
        entry = {name: value for name, value in entry.items() if value}
        if entry not in self.schemas:
            self.schemas.append(entry)
        schema_id, versions = self.schemas.index(entry) + 1, self.subjects.setdefault(subject, [])
        if schema_id not in versions:
            versions.append(schema_id)
        return schema_id

    def _version(self, subject, schema_id):
        names = {"id": schema_id, "guid": str(uuid.UUID(int=schema_id)), "subject": subject}
        return 200, self.schemas[schema_id - 1] | names | {"version": self.subjects[subject].index(schema_id) + 1}

    def answer(self, method, target, body, authorization):
        path = [unquote(part) for part in urlsplit(target).path.strip("/").split("/")]
        self.requests.append((method, "/".join(path)))
        time.sleep(self.delay)
        if self.failure or authorization != self.authorization:
            return self.failure or 401, {"error_code": self.failure or 401, "message": "no"}
        match method, path:
            case "GET", ["schemas", "types"]:
                return 200, ["AVRO", "JSON", "PROTOBUF"]
            case "GET", ["schemas", kind, name] if kind == "ids" or self.has_guids:
                number = int(name) if kind == "ids" else uuid.UUID(name).int
                if 0 < number <= len(self.schemas):
                    return 200, self.schemas[number - 1]
                return 404, {"error_code": 40403, "message": "Schema not found"}
            case "GET", ["subjects"]:
                return 200, [
                    each for each in self.subjects if "deleted=true" in target or each not in self.soft_deleted
                ]
            case "GET", ["subjects", subject, "versions"] if subject in self.subjects:
                return 200, list(range(1, len(self.subjects[subject]) + 1))
            case "GET", ["subjects", subject, "versions", version]:
                if subject not in self.subjects:
                    return 404, {"error_code": 40401, "message": "Subject not found"}
                return self._version(subject, self.subjects[subject][-1 if version == "latest" else int(version) - 1])
            case "POST", ["subjects", subject, *rest]:
                if self.read_only and rest:
                    return 409, {"error_code": 409, "message": "Schema is incompatible"}
                posted = orjson.loads(body)
                return self._version(
                    subject, self.add(subject, posted.pop("schema"), posted.pop("schemaType", "AVRO"), **posted)
                )
        return 404, {"error_code": 404, "message": "Not found"}
