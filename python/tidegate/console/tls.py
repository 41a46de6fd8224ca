"""The server's own certificate."""

import ssl
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from tidegate.errors import UsageError
from tidegate.textfile import read_secret


def server_context(cert_file: Path, key_file: Path | None, password: str | None) -> ssl.SSLContext:
    """Each file is checked first, because OpenSSL says only "PEM lib" of most faults."""
    key_file = key_file or cert_file
    try:
        certificate = x509.load_pem_x509_certificates(read_secret(cert_file))[0]
    except ValueError:
        raise UsageError(f"--tls-cert: {cert_file} holds no certificate in PEM form") from None
    encrypted = b"ENCRYPTED" in (pem := read_secret(key_file))
    if encrypted and not password:
        advice = "give --tls-key-password-file or TIDEGATE_TLS_KEY_PASSWORD"
        raise UsageError(f"--tls-key: the key in {key_file} is encrypted; {advice}")
    try:
        key = load_pem_private_key(pem, password.encode() if encrypted and password else None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        cause = "does not open with that password" if encrypted else "holds no private key in PEM form"
        raise UsageError(f"--tls-key: {key_file} {cause}") from None
    if key.public_key() != certificate.public_key():
        raise UsageError(f"--tls-key: the key in {key_file} is not that of the first certificate in {cert_file}")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.minimum_version = ssl.TLSVersion.TLSv1_2
    try:
        tls.load_cert_chain(cert_file, key_file, password or "")
    except OSError as error:
        raise UsageError(f"--tls-cert: OpenSSL refuses {cert_file} or its key: {error.strerror}") from None
    return tls
