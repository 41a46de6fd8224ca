"""A real Vault with the transit engine, and moto's double of AWS KMS. Both listen on loopback only."""

import functools
import re
import shutil
import subprocess
import sys
import uuid
from contextlib import contextmanager
from pathlib import Path

import boto3
import hvac

from tests.support.broker import free_ports
from tests.support.installing import from_conda_forge, installing
from tests.support.kafka import eventually

TOOLS = Path(__file__).parents[2] / ".tools" / "vault"


@functools.cache
@installing()
def vault_program():
    installed = TOOLS / "bin" / "vault"
    if found := shutil.which("vault") or shutil.which(installed):
        return found
    if not shutil.which("micromamba"):
        raise RuntimeError("put HashiCorp's vault on PATH, or micromamba to install it")
    from_conda_forge("vault=2.0", TOOLS)
    return installed


class _Server:
    def __init__(self, folder):
        self._log = folder / "kms.log"
        [self.port] = free_ports(1)
        self.url = f"http://127.0.0.1:{self.port}"

    def _start(self, command, ready):
        with self._log.open("wb") as output:
            self.process = subprocess.Popen(command, stdout=output, stderr=output)
        return eventually(lambda: re.search(ready, self._log.read_text()), 90)

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()


class VaultServer(_Server):
    def __enter__(self):
        token = uuid.uuid4().hex
        options = ["-dev-no-store-token", f"-dev-root-token-id={token}", f"-dev-listen-address=127.0.0.1:{self.port}"]
        self._unseal_key = self._start([vault_program(), "server", "-dev", *options], r"Unseal Key: (\S+)\n")[1]
        self.root = hvac.Client(self.url, token)
        self.root.sys.enable_secrets_engine("transit")
        return self

    def new_key(self):
        """The variables of a process that may use it, and nothing else in Vault."""
        self.root.secrets.transit.create_key(name := f"k{uuid.uuid4().hex[:8]}")
        rules = (f'path "transit/{action}/{name}" {{ capabilities = ["update"] }}' for action in ("encrypt", "decrypt"))
        self.root.sys.create_or_update_policy(name, "\n".join(rules))
        token = self.root.auth.token.create(policies=[name])["auth"]["client_token"]
        return {"TIDEGATE_KMS_KEY": f"hashivault://{name}", "VAULT_ADDR": self.url, "VAULT_TOKEN": token}

    @contextmanager
    def sealed(self):
        self.root.sys.seal()
        try:
            yield
        finally:
            self.root.sys.submit_unseal_key(self._unseal_key)


class AwsKmsDouble(_Server):
    def __enter__(self):
        self._start([sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(self.port)], "Running on")
        return self

    def new_key(self):
        login = {"aws_access_key_id": "test", "aws_secret_access_key": "test"}
        key = boto3.client("kms", "eu-west-1", endpoint_url=self.url, **login).create_key()["KeyMetadata"]
        return {
            "TIDEGATE_KMS_KEY": f"awskms://{key['Arn']}",
            "AWS_ENDPOINT_URL_KMS": self.url,
            "AWS_EC2_METADATA_DISABLED": "true",
            **{name.upper(): value for name, value in login.items()},
        }
