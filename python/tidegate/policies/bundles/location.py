"""Where a bundle comes from, and what it must prove."""

from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn
from urllib.parse import urlsplit

from tidegate.errors import Place, PolicyError, Problem


@dataclass(frozen=True, repr=False)
class Location:
    # A path, or a URL as text.
    address: Path | str
    poll_seconds: float = 60
    token_env: str | None = None
    token_file: Path | None = None
    ca_file: Path | None = None
    public_key_file: Path | None = None
    signature_algorithm: str = "RS256"
    signature_scope: str = ""

    def __str__(self) -> str:
        if isinstance(self.address, Path):
            return str(self.address)
        # A password or a presigned query is a secret.
        parts = urlsplit(self.address)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"

    def name_of(self, file: str) -> str:
        """How errors name one of the bundle's files."""
        return str(self) if not file or str(self).endswith(".rego") else f"{self}/{file}"

    def fail(self, message: str, file: str = "", line: int = 0, hint: str | None = None) -> NoReturn:
        raise PolicyError([Problem(message, Place(self.name_of(file), line), hint)]) from None
