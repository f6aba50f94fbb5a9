import socket
import ssl
from datetime import datetime, timedelta, timezone
from ipaddress import IPv4Address
from urllib.parse import urlsplit
from urllib.request import HTTPSHandler, ProxyHandler, build_opener

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from edge_perception.agent.metrics_service import metrics_tls
from edge_perception.errors import UserError
from edge_perception.metrics.readings import MetricSample
from edge_perception.parameters.mesh import MetricsSettings


def write_certificate(path):
    """Self-signed for loopback, with its key."""
    key, pem = ec.generate_private_key(ec.SECP256R1()), serialization.Encoding.PEM
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, path.stem)])
    now, day = datetime.now(timezone.utc), timedelta(days=1)
    address = x509.SubjectAlternativeName([x509.IPAddress(IPv4Address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = builder.add_extension(address, critical=False).sign(key, hashes.SHA256())
    plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    path.write_bytes(certificate.public_bytes(pem) + key.private_bytes(pem, *plain))
    return str(path)


def test_only_a_scraper_with_a_trusted_certificate_gets_the_metrics(tmp_path, capfd):
    pytest.importorskip("prometheus_client")
    from edge_perception.metrics.endpoint import MetricsEndpoint, metric_families

    drone, scraper, stranger = (write_certificate(tmp_path / f"{n}.pem") for n in "abc")
    tls = metrics_tls(MetricsSettings(metrics_certificate=drone, metrics_client_ca=scraper))
    families = metric_families("scout", [MetricSample("dropped_frames_total", 3, {})])
    url = MetricsEndpoint(("127.0.0.1", 0), lambda: families, tls).url

    def scrape(certificate=None, url=url):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(drone)
        if certificate:
            context.load_cert_chain(certificate)
        opener = build_opener(ProxyHandler({}), HTTPSHandler(context=context))
        with opener.open(url, timeout=20) as answer:
            return answer.read().decode()

    with socket.create_connection(("127.0.0.1", urlsplit(url).port)):  # a silent client
        assert 'dropped_frames_total{member="scout"} 3.0' in scrape(scraper)
    for arguments in ([], [stranger], [None, url.replace("https", "http")]):
        with pytest.raises(OSError, match=r"(?i)ssl|reset|closed|pipe"):
            scrape(*arguments)
    assert "Traceback" not in capfd.readouterr().err


def test_wrong_settings_never_give_an_open_endpoint(tmp_path):
    good, bad = write_certificate(tmp_path / "a.pem"), str(tmp_path / "missing.pem")
    for settings, cause in [
        ({"metrics_client_ca": good}, "need a metrics_certificate"),
        ({"metrics_certificate": bad}, "missing.pem must hold a PEM certificate"),
        ({"metrics_certificate": good, "metrics_client_ca": bad}, "missing.pem must hold PEM"),
    ]:
        with pytest.raises(UserError, match=cause):
            metrics_tls(MetricsSettings(**settings))
