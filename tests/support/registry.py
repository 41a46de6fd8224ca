"""A double of a schema registry, on loopback, that follows Confluent's REST API as far as the tests use it."""

import re
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

import orjson

NO_SCHEMA = 404, {"error_code": 40403, "message": "Schema not found"}
NO_SUBJECT = 404, {"error_code": 40401, "message": "Subject not found"}


def frame(schema_id, payload):
    return b"\0" + schema_id.to_bytes(4) + payload


def context_of(subject):
    return re.match(r"(:\.[^:]*:)?", subject)[0]


def stored(schema, kind="AVRO", **more):
    text = schema if isinstance(schema, str) else orjson.dumps(schema).decode()
    # Like the real one, it leaves the type out for Avro.
    entry = {"schema": text, "schemaType": kind != "AVRO" and kind, **more}
    return {name: value for name, value in entry.items() if value}


class RegistryDouble:
    """Each context counts its own ids from `first_id`. A GUID stands for a definition, in whichever context."""

    def __init__(self, tls=None, first_id=1):
        self.schemas, self.subjects, self.requests, self.headers = [], {}, [], {}
        self._first_id, self._contexts, self._guids = first_id, {"": self.schemas}, []
        # Knobs: a status for every request, a delay, the one Authorization header it takes, and what it lacks.
        self.failure, self.delay, self.authorization = None, 0, None
        self.has_guids, self.read_only, self.soft_deleted = True, False, set()
        # Statuses for the next requests alone, and the Retry-After of each failure.
        self.failures, self.retry_after = [], None
        # Like an older release, it names no subject for an id, and answers a registration with the id alone.
        self.terse = False
        double = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                double.headers = self.headers
                status, answer = double.answer(self.command, self.path, body, self.headers.get("Authorization"))
                content = orjson.dumps(answer)
                self.send_response(status)
                self.send_header("Content-Length", str(len(content)))
                if status != 200 and double.retry_after:
                    self.send_header("Retry-After", double.retry_after)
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
        return self._add(subject, stored(schema, kind, **more))

    def get(self, subject, version=0):
        """By default the latest."""
        return self._version(subject, self.subjects[subject][version - 1])

    def _add(self, subject, entry):
        schemas = self._contexts.setdefault(context_of(subject), [])
        for known in (schemas, self._guids):
            if entry not in known:
                known.append(entry)
        schema_id, versions = schemas.index(entry) + self._first_id, self.subjects.setdefault(subject, [])
        if schema_id not in versions:
            versions.append(schema_id)
        return schema_id

    def _entry(self, subject, schema_id):
        return self._contexts[context_of(subject)][schema_id - self._first_id]

    def _version(self, subject, schema_id):
        entry = self._entry(subject, schema_id)
        guid = {"guid": str(uuid.UUID(int=self._guids.index(entry) + self._first_id))} if self.has_guids else {}
        return (
            entry | guid | {"id": schema_id, "subject": subject, "version": self.subjects[subject].index(schema_id) + 1}
        )

    def _candidates(self, subject):
        """A subject that names no context is looked for in the default one, and then in the others."""
        names = [subject] if context_of(subject) else [context + subject for context in sorted(self._contexts)]
        return [name for name in names if name in self.subjects]

    def _holders(self, schema_id, subject):
        """The subjects of an id, in the context that `subject` leads to."""
        context = context_of(subject)
        if subject != context:
            found = [name for name in self._candidates(subject) if schema_id in self.subjects[name]]
            if found or context:
                return found[:1]
        return [name for name, ids in self.subjects.items() if context_of(name) == context and schema_id in ids]

    def _numbered(self, subject, version):
        for name in self._candidates(subject):
            if version <= len(self.subjects[name]):
                return self.get(name, version)
        return None

    def _inheriting(self, subject, posted):
        """What a request leaves out is taken from the subject's latest version."""
        latest = self.get(subject) if subject in self.subjects else {}
        inherited = {name: latest.get(name) for name in ("metadata", "ruleSet") if posted.get(name) is None}
        return self._posted(posted | inherited)

    def _posted(self, posted):
        more = {name: posted.get(name) for name in ("references", "metadata", "ruleSet")}
        return stored(posted["schema"], posted.get("schemaType", "AVRO"), **more)

    def _register(self, subject, posted):
        if self.read_only:
            return 409, {"error_code": 409, "message": "Schema is incompatible"}
        for each in posted.get("references") or ():
            context = "" if context_of(each["subject"]) else context_of(subject)
            if not self._numbered(context + each["subject"], each["version"]):
                return 422, {"error_code": 42201, "message": "Invalid schema"}
        schema_id = self._add(subject, self._inheriting(subject, posted))
        return 200, {"id": schema_id} if self.terse else self._version(subject, schema_id)

    def _look_up(self, subject, posted):
        for name in self._candidates(subject):
            for entry in (self._posted(posted), self._inheriting(name, posted)):
                for schema_id in self.subjects[name]:
                    if self._entry(name, schema_id) == entry:
                        return 200, self._version(name, schema_id)
        return NO_SCHEMA if subject in self.subjects else NO_SUBJECT

    def answer(self, method, target, body, authorization):
        path = [unquote(part) for part in urlsplit(target).path.strip("/").split("/")]
        asked = dict(parse_qsl(urlsplit(target).query)).get("subject", "")
        self.requests.append((method, "/".join(path)))
        time.sleep(self.delay)
        if (failure := self.failures.pop(0) if self.failures else self.failure) or authorization != self.authorization:
            return failure or 401, {"error_code": failure or 401, "message": "no"}
        if path[0] == "contexts":
            context, path = f":{path[1]}:", path[2:]
            asked = asked if context_of(asked) else context + asked
            if path[0] == "subjects" and path[1:] and not context_of(path[1]):
                path[1] = context + path[1]
        match method, path:
            case "GET", ["schemas", "types"]:
                return 200, ["AVRO", "JSON", "PROTOBUF"]
            case "GET", ["schemas", "ids", number, *rest]:
                if not (found := [self._version(name, int(number)) for name in self._holders(int(number), asked)]):
                    return NO_SCHEMA
                if rest:
                    return 200, [{"subject": each["subject"], "version": each["version"]} for each in found]
                return 200, self._entry(found[0]["subject"], int(number)) if self.terse or not asked else found[0]
            case "GET", ["schemas", "guids", guid, *rest] if self.has_guids:
                if not 0 <= (position := uuid.UUID(guid).int - self._first_id) < len(self._guids):
                    return NO_SCHEMA
                entry = self._guids[position]
                ids = [
                    {"context": context.strip(":") or ".", "id": schemas.index(entry) + self._first_id}
                    for context, schemas in self._contexts.items()
                    if entry in schemas
                ]
                return 200, ids if rest else entry
            case "GET", ["subjects"]:
                return 200, [
                    each for each in self.subjects if "deleted=true" in target or each not in self.soft_deleted
                ]
            case "GET", ["subjects", subject, "versions"] if subject in self.subjects:
                return 200, list(range(1, len(self.subjects[subject]) + 1))
            case "GET", ["subjects", subject, "versions", version]:
                found = self._numbered(subject, 0 if version == "latest" else int(version))
                return (200, found) if found else NO_SUBJECT
            case "POST", ["subjects", subject, *rest]:
                return (self._register if rest else self._look_up)(subject, orjson.loads(body))
        return 404, {"error_code": 404, "message": "Not found"}
