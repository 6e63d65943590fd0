"""A cluster's CA that kubectl accepts is accepted, on every Python."""

import json
import ssl
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.tls.listener import listening
from webhook.cluster.api import ApiError, connect
from webhook.tls.serving import ServerCertificate

PEM = serialization.Encoding.PEM
AUTHORITY = x509.BasicConstraints(ca=True, path_length=None)
LOOPBACK = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])


def issue(name, extension, issuer=None):
    """With no key identifiers and no key usage, as on older EKS clusters."""
    key, subject = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string(name)
    signer, by = (issuer[1], issuer[0].subject) if issuer else (key, subject)
    now, day = datetime.now(UTC), timedelta(days=1)
    builder = x509.CertificateBuilder(
        by, subject, key.public_key(), x509.random_serial_number(), now - day, now + day
    )
    return builder.add_extension(extension, critical=False).sign(signer, hashes.SHA256()), key


@pytest.fixture
def reach(tmp_path, monkeypatch):
    """Asks a loopback server that shows `leaf`, with the default context of Python 3.13."""
    usual = ssl.create_default_context

    def strict(*args, **options):
        context = usual(*args, **options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    async def reach(leaf, trusted):
        server, plain = ServerCertificate(), serialization.NoEncryption()
        key = leaf[1].private_bytes(PEM, serialization.PrivateFormat.PKCS8, plain)
        server.load(leaf[0].public_bytes(PEM), key)
        (authority := tmp_path / "ca.crt").write_bytes(trusted[0].public_bytes(PEM))
        async with listening(server.context) as port:
            cluster = {
                "server": f"https://127.0.0.1:{port}",
                "certificate-authority": str(authority),
            }
            config = {
                "clusters": [{"name": "c", "cluster": cluster}],
                "users": [{"name": "u", "user": {"token": "t"}}],
                "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
                "current-context": "c",
            }
            (kubeconfig := tmp_path / "config").write_text(json.dumps(config))
            async with connect(kubeconfig) as api:
                return (await api.create("/", {"request": {"uid": "1"}}))["kind"]

    monkeypatch.setattr(ssl, "create_default_context", strict)
    return reach


async def test_a_ca_with_no_key_identifiers(reach):
    root = issue("CN=kubernetes", AUTHORITY)
    assert await reach(issue("CN=server", LOOPBACK, root), root) == "AdmissionReview"


async def test_a_ca_that_is_an_intermediate(reach):
    middle = issue("CN=kubernetes", AUTHORITY, issue("CN=company", AUTHORITY))
    assert await reach(issue("CN=server", LOOPBACK, middle), middle) == "AdmissionReview"


async def test_another_ca_and_another_name_are_still_refused(reach):
    root, other = issue("CN=kubernetes", AUTHORITY), issue("CN=kubernetes", AUTHORITY)
    elsewhere = x509.SubjectAlternativeName([x509.DNSName("example.com")])
    for leaf in (issue("CN=server", LOOPBACK, other), issue("CN=server", elsewhere, root)):
        with pytest.raises(ApiError, match="certificate"):
            await reach(leaf, root)
