"""A private CA in SSL_CERT_FILE or SSL_CERT_DIR, for the browser and the HTTP client."""

import ssl
import sys
from datetime import UTC, datetime, timedelta

import httpx2
import pytest
import trustme
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from cwac_mcp.audits.page_auditor import run_page_job
from cwac_mcp.browser.http_client import open_http_client
from cwac_mcp.browser.pool import open_browser_pool
from cwac_mcp.browser.session_spec import SessionSpec
from cwac_mcp.config.settings import Settings
from cwac_mcp.crawler.download import Downloader
from cwac_mcp.model.page import PageJob
from cwac_mcp.model.reasons import FailureCode
from cwac_mcp.security import trust_store
from tests.support.network import create_server_context
from tests.support.sites import Reply, build_page

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Elsewhere Chromium uses the system's trust store")


@pytest.fixture
def authority(monkeypatch, tmp_path):
    """A CA that SSL_CERT_FILE names, after a corrupt certificate."""
    private_ca = trustme.CA()
    corrupt = b"-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"
    (tmp_path / "ca.pem").write_bytes(corrupt + private_ca.cert_pem.bytes())
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    return private_ca


async def test_private_cas_are_trusted_and_verification_is_not_weakened(authority, serve, monkeypatch, tmp_path):
    directory_ca, user_ca = trustme.CA(), trustme.CA()
    (tmp_path / "certificates").mkdir()
    directory_ca.cert_pem.write_to_path(tmp_path / "certificates" / "other.crt")
    yesterday = datetime.now(UTC) - timedelta(days=1)
    self_signed = {
        "self-signed": issue_self_signed_certificate("127.0.0.1"),
        "self-signed, wrong host": issue_self_signed_certificate("other.test"),
        "self-signed, expired": issue_self_signed_certificate("127.0.0.1", not_after=yesterday),
    }
    for name, certificate in self_signed.items():
        certificate.cert_chain_pems[0].write_to_path(tmp_path / "certificates" / name)
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path / "certificates"))
    monkeypatch.setattr(trust_store.Path, "home", lambda: tmp_path)
    (user_database := tmp_path / ".pki/nssdb").mkdir(parents=True)
    trust_store._import_certificates(user_database, [ssl.PEM_cert_to_DER_cert(user_ca.cert_pem.bytes().decode())])
    user_files = {path: path.read_bytes() for path in user_database.iterdir()}
    certificates = {
        "file": authority.issue_cert("127.0.0.1"),
        "directory": directory_ca.create_child_ca().issue_cert("127.0.0.1"),
        **self_signed,
        "user's store": user_ca.issue_cert("127.0.0.1"),
        "wrong host": authority.issue_cert("other.test"),
        "expired": authority.issue_cert("127.0.0.1", not_after=yesterday),
        "unknown CA": trustme.CA().issue_cert("127.0.0.1"),
    }
    spec, browser_codes, client_accepted = SessionSpec(site_url="https://127.0.0.1/"), {}, []
    async with (
        open_browser_pool(Settings()) as chromium,
        chromium.open_session(spec) as session,
        open_http_client(spec) as client,
    ):
        for name, certificate in certificates.items():
            site = serve({"/": build_page("Hello")}, tls=create_server_context(certificate))
            browser_codes[name] = (await run_page_job(session, PageJob(url=site.url, audits=()))).failure_code
            try:
                await client.get(site.url)
                client_accepted.append(name)
            except httpx2.ConnectError:
                continue
    assert browser_codes == dict.fromkeys(certificates, FailureCode.CERTIFICATE_INVALID) | dict.fromkeys(
        ["file", "directory", "self-signed", "user's store"]
    )
    assert client_accepted == ["file", "directory", "self-signed"]
    assert {path: path.read_bytes() for path in user_database.iterdir()} == user_files


async def test_robots_is_read_when_the_server_omits_its_intermediate_certificate(authority, serve):
    intermediate = authority.create_child_ca()
    der = ssl.PEM_cert_to_DER_cert(intermediate.cert_pem.bytes().decode())
    repository = serve({"/ca.cer": Reply(der, headers={"Content-Type": "application/pkix-cert"})})
    certificate = intermediate.issue_cert("127.0.0.1")
    pem = add_issuer_url(certificate.cert_chain_pems[0].bytes(), intermediate, f"{repository.url}ca.cer")
    tls = create_server_context(trustme.LeafCert(certificate.private_key_pem.bytes(), pem, []))
    site = serve({"/robots.txt": "User-agent: *\nDisallow: /private"}, tls=tls)
    async with Downloader(SessionSpec(site_url=site.url), timeout_seconds=60).open() as fetch:
        assert (await fetch(f"{site.url}robots.txt", 1000)).body.endswith(b"/private")


def add_issuer_url(leaf_pem, issuer, url):
    """Return `leaf_pem`, signed again by `issuer` with an Authority Information Access extension for `url`."""
    leaf = x509.load_pem_x509_certificate(leaf_pem)
    location = x509.AccessDescription(
        x509.AuthorityInformationAccessOID.CA_ISSUERS, x509.UniformResourceIdentifier(url)
    )
    dates = leaf.not_valid_before_utc, leaf.not_valid_after_utc
    builder = x509.CertificateBuilder(leaf.issuer, leaf.subject, leaf.public_key(), 1, *dates, list(leaf.extensions))
    builder = builder.add_extension(x509.AuthorityInformationAccess([location]), critical=False)
    key = serialization.load_pem_private_key(issuer.private_key_pem.bytes(), None)
    return builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)


def issue_self_signed_certificate(host, **validity):
    """Return a server certificate for `host` that is its own issuer, and no CA."""
    certificate = trustme.CA().issue_cert(host, **validity)
    leaf = x509.load_pem_x509_certificate(certificate.cert_chain_pems[0].bytes())
    key = serialization.load_pem_private_key(certificate.private_key_pem.bytes(), None)
    extensions = [each for each in leaf.extensions if not isinstance(each.value, x509.AuthorityKeyIdentifier)]
    dates = leaf.not_valid_before_utc, leaf.not_valid_after_utc
    builder = x509.CertificateBuilder(leaf.subject, leaf.subject, leaf.public_key(), 1, *dates, extensions)
    pem = builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
    return trustme.LeafCert(certificate.private_key_pem.bytes(), pem, [])
