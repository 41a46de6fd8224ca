"""The real `opa`, which builds every bundle of the tests and says what each policy should answer."""

import functools
import io
import os
import shutil
import subprocess
import tarfile
from pathlib import Path

import orjson

from tests.support.installing import from_conda_forge, installing

VERSION = "1.17"
TOOLS = Path(__file__).parents[2] / ".tools" / "opa"


@functools.cache
@installing()
def program():
    installed = TOOLS / "bin" / "opa"
    if found := shutil.which("opa") or shutil.which(installed):
        return found
    if shutil.which("micromamba"):
        from_conda_forge(f"opa={VERSION}", TOOLS)
    elif shutil.which("go"):
        package = f"github.com/open-policy-agent/opa@v{VERSION}.1"
        subprocess.run(["go", "install", package], check=True, env=os.environ | {"GOBIN": str(installed.parent)})
    else:
        raise RuntimeError(f"put opa {VERSION} or later on PATH, or micromamba or go to install it")
    return installed


class Refused(Exception):
    pass


def opa(*arguments, folder=None):
    done = subprocess.run([program(), *map(str, arguments)], capture_output=True, cwd=folder, check=False)
    if done.returncode:
        raise Refused((done.stdout + done.stderr).decode())
    return done.stdout


def write_folder(folder, files):
    """A file's content is text, or else JSON data."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else orjson.dumps(content))
    return folder


def build(folder, *entrypoints, wasm=True, options=()):
    output = folder.with_name(f"{folder.name}.built")
    target = ["--target", "wasm"] if wasm else []
    named = [f"--entrypoint={each}" for each in entrypoints]
    opa("build", *target, *named, *options, "--output", output, "--bundle", ".", folder=folder)
    return output.read_bytes()


def unpack(bundle):
    with tarfile.open(fileobj=io.BytesIO(bundle)) as tar:
        return {member.name: tar.extractfile(member).read() for member in tar}


def pack(files):
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode="w:gz", compresslevel=1) as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return output.getvalue()
