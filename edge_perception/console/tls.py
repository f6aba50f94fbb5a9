"""Sets up HTTPS for the console, with the user's certificate or a self-signed one."""

import socket
import ssl
from datetime import datetime, timedelta, timezone
from ipaddress import IPv4Address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from edge_perception.errors import UserError
from edge_perception.system.files import data_folder, written_atomically
from edge_perception.system.tls import server_context

_VALID_FOR = timedelta(days=3650)


def tls_context(certificate: str, key: str) -> tuple[ssl.SSLContext | None, str]:
    """Takes PEM files, or `auto` for a certificate of its own, whose fingerprint it returns too.

    None stands for plain HTTP.
    """
    choice = certificate.strip().lower()
    if choice in ("", "none"):
        if key:
            raise UserError("the console has a private key, but no certificate to go with it")
        return None, ""
    path = _own_certificate() if choice == "auto" else Path(certificate).expanduser()
    context = server_context(path, key)
    if choice != "auto":
        return context, ""
    own = x509.load_pem_x509_certificate(path.read_bytes())
    return context, own.fingerprint(hashes.SHA256()).hex(":").upper()


def _own_certificate() -> Path:
    """It is made once, so that each browser has to accept it only once."""
    path = data_folder() / "console/certificate.pem"
    if not path.exists():
        with written_atomically(path) as draft:
            draft.touch(0o600)
            draft.write_bytes(_self_signed(socket.gethostname()))
    return path


def _self_signed(host: str) -> bytes:
    key, pem = ec.generate_private_key(ec.SECP256R1()), serialization.Encoding.PEM
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "edge_perception console")])
    loopback = x509.DNSName("localhost"), x509.IPAddress(IPv4Address("127.0.0.1"))
    names = x509.SubjectAlternativeName([x509.DNSName(host), *loopback])
    start = datetime.now(timezone.utc) - timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(start)
        .not_valid_after(start + _VALID_FOR)
        .add_extension(names, critical=False)
        .sign(key, hashes.SHA256())
    )
    plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    return certificate.public_bytes(pem) + key.private_bytes(pem, *plain)
