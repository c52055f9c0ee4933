"""Base URLs, keys, proxies and certificates mean the same to every framework."""

import datetime
import ipaddress
import socketserver
import ssl
import threading
from base64 import b64encode

import pytest
from aiohttp import web
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

import kedi
from kedi_lang.adapters.wire.address import Address
from kedi_lang.model.call_errors import SharedCallError
from kedi_lang.model.secrets import redact
from tests.support.fake_provider import KEY, FakeProvider
from tests.support.programs import failure, run
from tests.support.server_kinds import RESPONSES, WHOLE_CHAT, Route, error

TEXT = "[r] << hello\n= <r>"
every_framework = pytest.mark.parametrize("route", WHOLE_CHAT, ids=str)
every_api = pytest.mark.parametrize("route", [*WHOLE_CHAT, RESPONSES[0]], ids=str)


@every_api
def test_the_route_goes_before_the_query(provider, monkeypatch, route):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{provider.url}/deployments/d?api-version=2025-04-01-preview")
    with route.to("d"):
        run(TEXT)
    (request,) = provider.requests
    assert request.path in ("/v1/deployments/d/chat/completions", "/v1/deployments/d/responses")
    assert request.query == "api-version=2025-04-01-preview"


@every_api
def test_a_login_in_the_address_is_sent(provider, monkeypatch, route):
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url.replace("//", "//ada:open%40sesame@"))
    with route.to("m"):
        run(TEXT)
    assert provider.requests[0].headers["Authorization"] == f"Basic {b64encode(b'ada:open@sesame').decode()}"


@every_api
def test_a_key_may_end_in_a_line_end(provider, monkeypatch, route):
    monkeypatch.setenv("OPENAI_API_KEY", f"{KEY}\r\n")
    with route.to("m"):
        run(TEXT)
    assert provider.requests[0].headers["Authorization"] == f"Bearer {KEY}"


@every_framework
@pytest.mark.parametrize("place", ["/{}/v1", "/v1?key={}", "/v1?subscription={}"])
def test_a_key_in_the_address_appears_nowhere(provider, monkeypatch, tmp_path, route, place):
    # Its own for each case, since a process never forgets a key.
    key, cassette = f"0a1b2c3d4e5f{route.adapter}{len(place)}z", tmp_path / "calls.jsonl"
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url.removesuffix("/v1") + place.format(key))
    with route.to("m"):
        provider.script = lambda request: error(400, f"nothing at {request.path}?{request.query}")
        shown = str(failure(TEXT))
        provider.script = lambda request: f"you are at {request.path}?{request.query}"
        with kedi.interactive(cassette=cassette) as session:
            session.execute(TEXT)
        provider.__exit__()
        shown += str(failure(TEXT))
        provider.__enter__()
    assert key in provider.requests[0].path + provider.requests[0].query
    assert "nothing at" in shown and "cannot connect" in shown and "you are at" in cassette.read_text()
    assert key not in shown + cassette.read_text()


@pytest.mark.parametrize(
    "path", ["/llama-3-1-70b-instruct/v1", "/openai/deployments/gpt4oprod2026eastus?api-version=2025-04-01-preview"]
)
def test_names_in_an_address_are_no_keys(path):
    Address.of(f"http://127.0.0.1{path}")
    assert redact(path) == path


@every_framework
@pytest.mark.parametrize("address", ["127.0.0.1:1/v1", "http://[127.0.0.1/v1", "http://127.0.0.1:port/v1"])
def test_an_address_that_is_no_url_is_named(provider, monkeypatch, route, address):
    monkeypatch.setenv("OPENAI_BASE_URL", address)
    with route.to("m"):
        assert "OPENAI_BASE_URL is not a URL" in failure(TEXT, kind=SharedCallError).message


@pytest.mark.parametrize("route", [Route("pydantic", "azure"), WHOLE_CHAT[0]], ids=str)
def test_a_corrected_azure_key_reaches_the_next_call(provider, monkeypatch, route):
    monkeypatch.delenv("OPENAI_API_KEY")
    monkeypatch.setenv("OPENAI_BASE_URL", f"{provider.url}?api-version=2024-10-21")
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", provider.url.removesuffix("/v1"))
    monkeypatch.setenv("OPENAI_API_VERSION", "2024-10-21")
    with route.to("gpt-4o"), kedi.interactive() as session:
        for key in ("dummy-first-0123456789", "dummy-second-0123456789"):
            monkeypatch.setenv("AZURE_OPENAI_API_KEY", f"{key}\n")
            session.execute(TEXT)
            assert (provider.requests[-1].headers["api-key"], provider.requests[-1].query) == (
                key,
                "api-version=2024-10-21",
            )


@every_framework
@pytest.mark.parametrize("variable", ["HTTP_PROXY", "all_proxy"])
def test_proxy_variables_count_from_the_next_call(provider, monkeypatch, route, variable):
    provider.script = lambda request: "straight"
    with FakeProvider(lambda request: "proxied") as proxy, route.to("m"), kedi.interactive() as session:
        ways = [session.execute(TEXT)]
        monkeypatch.setenv(variable, proxy.url.removesuffix("/v1").replace("//", "//ada:sesame@"))
        ways.append(session.execute(TEXT))
        monkeypatch.setenv("NO_PROXY", "localhost, 127.0.0.1")
        ways.append(session.execute(TEXT))
    assert ways == ["straight", "proxied", "straight"]
    assert proxy.requests[0].headers["Proxy-Authorization"] == f"Basic {b64encode(b'ada:sesame').decode()}"


@every_framework
def test_a_proxy_that_refuses_the_tunnel_stops_the_job(provider, monkeypatch, route):
    tunnels = []

    class Refusing(socketserver.StreamRequestHandler):
        def handle(self):
            tunnels.append(list(iter(self.rfile.readline, b"\r\n")))
            self.wfile.write(b"HTTP/1.1 407 Login first\r\nContent-Length: 0\r\n\r\n")

    with socketserver.TCPServer(("127.0.0.1", 0), Refusing) as proxy, route.to("m"):
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{proxy.server_address[1]}")
        monkeypatch.setenv("OPENAI_BASE_URL", provider.url.replace("http", "https"))
        try:
            assert "login" in failure(TEXT, kind=SharedCallError).hint
        finally:
            proxy.shutdown()
    assert len(tunnels) == 1


class SecureProvider(FakeProvider):
    """Behind a certificate that it signs itself, and saves in `folder`."""

    def __init__(self, folder):
        super().__init__(lambda request: "secure")
        key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
        name, day = x509.Name.from_rfc4514_string("CN=test"), datetime.timedelta(days=1)
        host = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
        unsigned = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        pem, self.certificate = serialization.Encoding.PEM, folder / "server.pem"
        self.certificate.write_bytes(
            unsigned.add_extension(host, critical=False).sign(key, hashes.SHA256()).public_bytes(pem)
            + key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        )

    async def _start(self):
        await super()._start()
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.certificate)
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=context).start()
        self.url = f"https://127.0.0.1:{self._runner.addresses[1][1]}/v1"


@every_framework
@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"])
def test_certificates_count_from_the_next_call(monkeypatch, tmp_path, route, variable):
    with SecureProvider(tmp_path) as secure, route.to("m"), kedi.interactive() as session:
        monkeypatch.setenv("OPENAI_BASE_URL", secure.url)
        with pytest.raises(SharedCallError, match="name its PEM file in SSL_CERT_FILE"):
            session.execute(TEXT)
        monkeypatch.setenv(variable, str(tmp_path / "absent.pem"))
        with pytest.raises(SharedCallError, match=f"Point {variable} at a PEM file"):
            session.execute(TEXT)
        monkeypatch.setenv(variable, str(secure.certificate))
        assert session.execute(TEXT) == "secure"


def test_the_lean_route_keeps_the_certificates_and_the_login(monkeypatch, tmp_path):
    with SecureProvider(tmp_path) as secure, kedi.interactive(model="openai:m") as session:
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        monkeypatch.setenv("OPENAI_BASE_URL", secure.url.replace("//", "//ada:sesame@"))
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(secure.certificate))
        monkeypatch.setattr("kedi_lang.adapters.pydantic.lean.CALLS_BEFORE_LEARNING", 1)
        echo = session.execute("@echo(row):\n  [r] << <row>\n  = <r>\n= `echo`")
        assert echo.map(["a", "b", "c"], concurrency=1) == ["secure"] * 3
    assert [request.headers["Authorization"] for request in secure.requests] == ["Basic YWRhOnNlc2FtZQ=="] * 3


def test_a_key_in_the_path_does_not_hide_kept_answers_or_mix_servers(provider, monkeypatch):
    asked = []
    for part in ("1a2b3c4d5e6f7a8b9c", "1a2b3c4d5e6f7a8b9c", "9f8e7d6c5b4a3f2e1d", "9f8e7d6c5b4a3f2e1d"):
        monkeypatch.setenv("OPENAI_BASE_URL", provider.url.replace("/v1", f"/{part}/v1"))
        with kedi.interactive(adapter="direct") as session:
            session.execute("@echo(row):\n  [r] << <row>\n  = <r>\n= `echo`").map(["a"])
        asked.append(len(provider.requests))
    assert asked == [1, 1, 2, 2]
