import asyncio
import socket
import sys

import pytest
from starlette.exceptions import HTTPException
from starlette.responses import Response

from faultsift.errors import OutputError
from faultsift.files import hold_lock
from faultsift.service import limits, serve
from faultsift.service.access import AccessPolicy
from faultsift.service.middleware import RequestValidationMiddleware

TOKEN = "a-secret-for-this-test"


@pytest.mark.parametrize(
    ("host", "allowed_by_default", "allowed_with_hosts"),
    [
        ("localhost:8000", True, True),
        ("[::1]:8000", True, True),
        ("192.0.2.7", False, True),
        ("Stand.test:80", False, True),
        ("other.test", False, False),
        ("127.0.0.1.other.test", False, False),
        ("localhost@other.test", False, False),
        ("", False, False),
    ],
)
def test_access_policy_checks_host_header(host, allowed_by_default, allowed_with_hosts):
    assert AccessPolicy.from_options("127.0.0.1", None).is_allowed_host(host) == allowed_by_default
    assert (
        AccessPolicy.from_options("127.0.0.1", TOKEN, ["stand.test"]).is_allowed_host(host)
        == allowed_with_hosts
    )


def test_cross_origin_requests_are_rejected(create_client):
    client = create_client()
    assert client.get("/api/health", headers={"host": "other.test"}).status_code == 400
    for origin in ("http://other.test", "null", "http://127.0.0.1:8001"):
        assert client.post("/projects", json={}, headers={"origin": origin}).status_code == 403
    response = client.post("/projects", json={}, headers={"origin": "http://127.0.0.1:8000"})
    assert response.status_code == 200
    assert "default-src 'self'" in response.headers["content-security-policy"]


def test_token_is_required_except_for_login_and_static_files(create_client):
    client = create_client(access=AccessPolicy(TOKEN))
    for path in ("/", "/api/health", "/openapi.json", "/models/default/model.fsm", "/static/a/b"):
        assert client.get(path).status_code == 401
    assert client.post("/projects", json={}).status_code == 401
    assert client.get("/", headers={"authorization": b"Bearer \xe9"}).status_code == 401
    assert client.get("/", headers={"authorization": f"Bearer {TOKEN}"}).status_code == 200
    assert "Sign in" in client.get("/", headers={"accept": "text/html"}).text
    assert client.get("/static/app.js").status_code == 200
    assert client.post("/login", json={"token": "wrong"}).status_code == 401
    cookie = client.post("/login", json={"token": TOKEN}).headers["set-cookie"]
    assert "HttpOnly" in cookie
    assert TOKEN not in cookie
    assert client.get("/").status_code == 200


def test_expired_sign_in_leads_to_sign_in_page_and_back(create_client):
    client, accept_html = create_client(access=AccessPolicy(TOKEN)), {"accept": "text/html"}
    assert 'name="token"' in client.get("/login", headers=accept_html).text
    assert client.post("/projects", json={}).json() == {
        "detail": "You are signed out. Sign in again."
    }
    assert 'value="/history?unit=a"' in client.get("/history?unit=a", headers=accept_html).text
    for requested, expected in (("/history?unit=a",) * 2, ("//other.test", "/"), ("/\\x", "/")):
        response = client.post("/login", json={"token": TOKEN, "next_url": requested})
        assert response.json() == {"next": expected}
    assert "Sign out" in client.get("/").text
    client.post("/logout")
    assert client.get("/").status_code == 401


@pytest.mark.parametrize(
    ("options", "expected_text"),
    [
        (["--host", "0.0.0.0"], "needs a token"),
        (["--allow-host", "stand.test"], "needs a token"),
        (["--token", "short"], "16 or more"),
    ],
)
def test_serve_validates_token_before_listening(cli, monkeypatch, options, expected_text):
    monkeypatch.delattr(socket, "create_server")
    run = cli("serve", *options)
    assert run.status == 2
    assert expected_text in run.err


def test_serve_reports_startup_errors(cli, projects_directory, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as occupied_socket:
        assert (
            "--port"
            in cli(
                "serve", "--dir", projects_directory, "--port", occupied_socket.getsockname()[1]
            ).err
        )
    assert (
        "no such model"
        in cli(
            "serve", projects_directory / "absent.fsm", "--dir", projects_directory, "--port", 0
        ).err
    )
    with hold_lock(projects_directory / ".lock", ""), pytest.raises(OutputError, match="--dir"):
        serve(directory=projects_directory, port=0)
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert "[serve]" in cli("serve", "--dir", projects_directory, "--port", 0).err


class MiddlewareHarness:
    """The middleware around an app that reads one message of the body."""

    def __init__(self, projects_directory):
        self.middleware = RequestValidationMiddleware(
            self._app,
            AccessPolicy(),
            projects_directory,
            lambda _, error: Response(None, error.status),
        )
        self.app_call_count, self.body_received = 0, asyncio.Event()

    async def post(self, path, **headers):
        messages = []

        async def send(message):
            messages.append(message)

        pairs = [(k.replace("_", "-").encode(), str(v).encode()) for k, v in headers.items()]
        scope = {"type": "http", "method": "POST", "path": path}
        await self.middleware(
            scope | {"headers": [(b"host", b"localhost"), *pairs]}, self.body_received.wait, send
        )
        return messages[0]["status"]

    async def _app(self, scope, receive, send):
        self.app_call_count += 1
        await receive()
        await Response()(scope, receive, send)


def test_oversized_request_is_rejected_before_body_is_read(projects_directory, monkeypatch):
    harness = MiddlewareHarness(projects_directory)
    for path, size in (("/api/diagnose", 2**30), ("/api/diagnose/samples", 2**24)):
        assert asyncio.run(harness.post(path, content_length=size + 1)) == 413
    assert asyncio.run(harness.post("/api/diagnose", transfer_encoding="chunked")) == 411
    monkeypatch.setattr(limits, "MIN_FREE_BYTES", 2**70)
    assert asyncio.run(harness.post("/api/diagnose", content_length=1)) == 413
    assert harness.app_call_count == 0


def test_concurrency_limit_rejects_excess_requests_and_recovers(projects_directory):
    async def send_concurrent_requests():
        harness = MiddlewareHarness(projects_directory)
        tasks = [
            asyncio.create_task(harness.post("/x"))
            for _ in range(limits.MAX_CONCURRENT_REQUESTS + 2)
        ]
        await asyncio.sleep(0)
        harness.body_received.set()
        return await asyncio.gather(*tasks), await harness.post("/x")

    assert asyncio.run(send_concurrent_requests()) == (
        [200] * limits.MAX_CONCURRENT_REQUESTS + [429] * 2,
        200,
    )


def test_stalled_body_times_out(projects_directory, monkeypatch):
    monkeypatch.setattr(limits, "READ_TIMEOUT_SECONDS", 0)
    with pytest.raises(HTTPException, match="408"):
        asyncio.run(MiddlewareHarness(projects_directory).post("/x"))
