"""Avro and Protobuf through their own libraries, which are the tests' oracles."""

import io
import tempfile
from importlib.resources import files
from pathlib import Path

import fastavro
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from grpc_tools import protoc


def record(name, /, **fields):
    """An Avro record. A field is its type, or a tuple of its type and other attributes."""
    pairs = {field: kind if isinstance(kind, tuple) else (kind, {}) for field, kind in fields.items()}
    return {
        "type": "record",
        "name": name,
        "fields": [{"name": field, "type": kind, **more} for field, (kind, more) in pairs.items()],
    }


def write_avro(schema, value):
    output = io.BytesIO()
    fastavro.schemaless_writer(output, schema, value)
    return output.getvalue()


def read_avro(schema, payload):
    source = io.BytesIO(payload)
    value = fastavro.schemaless_reader(source, schema)
    assert source.read() == b""
    return value


def compile_proto(text, **imports):
    """Returns a function from a message's full name to its class. An import is named without its .proto."""
    with tempfile.TemporaryDirectory() as folder:
        for name, content in {"main": text, **imports}.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, f"{name}.proto").write_text(content)
        output, well_known = Path(folder, "set"), files("grpc_tools") / "_proto"
        assert (
            protoc.main(["protoc", f"-I{folder}", f"-I{well_known}", "--include_imports", f"-o{output}", "main.proto"])
            == 0
        )
        pool = descriptor_pool.DescriptorPool()
        for file in descriptor_pb2.FileDescriptorSet.FromString(output.read_bytes()).file:
            pool.Add(file)
    return lambda name: message_factory.GetMessageClass(pool.FindMessageTypeByName(name))
