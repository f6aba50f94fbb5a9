"""Loads a server's TLS certificate."""

import ssl
from pathlib import Path

from edge_perception.errors import UserError


def server_context(certificate: Path, key: str) -> ssl.SSLContext:
    """Takes PEM files. `key` is empty if the certificate's file holds the private key too."""
    key_path = Path(key).expanduser() if key else certificate
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(certificate, key_path, password="")  # else OpenSSL waits for one
    except OSError as error:
        wanted = "a PEM certificate and its private key, without a password"
        files = " and ".join(map(str, dict.fromkeys([certificate, key_path])))
        raise UserError(f"{files} must hold {wanted}: {error.strerror}") from None
    return context
