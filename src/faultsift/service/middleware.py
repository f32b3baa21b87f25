"""ASGI middleware that validates each request before its body is read."""

import asyncio
import re
from collections.abc import Callable
from pathlib import Path

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from faultsift.service import limits
from faultsift.service.access import AccessPolicy
from faultsift.service.limits import RequestError, format_size

SESSION_COOKIE_NAME = "faultsift"

_PUBLIC_PATHS = re.compile(r"/login|/static/[\w.]+")
_UPLOAD_PATHS = re.compile(
    r"/analyze|/api/(analyze|diagnose|fleet/measurements)|/fleet/rul-model|/uploads/[^/]+"
    r"|/projects/(import|[^/]+/files)|/models/[^/]+/diagnose"
)
_SECURITY_HEADERS = {
    "content-security-policy": (
        "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
        "base-uri 'none'; form-action 'self'; frame-ancestors 'self'"
    ),
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-cache, private",
}


def is_api_request(request: Request) -> bool:
    """Return whether `request` is for the JSON API, rather than for the browser's pages."""
    return request.scope["path"].startswith(("/api/", "/openapi.json"))


class RequestValidationMiddleware:
    """Checks the Host and Origin headers, the token, the body size and the concurrency limit."""

    def __init__(
        self,
        app: ASGIApp,
        access: AccessPolicy,
        directory: Path,
        render_error: Callable[[Request, Exception], Response],
    ) -> None:
        self._app, self._access, self._directory, self._render_error = (
            app,
            access,
            directory,
            render_error,
        )
        self._active_request_count = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_SECURITY_HEADERS)
            await send(message)

        async def receive_with_timeout() -> Message:
            try:
                async with asyncio.timeout(limits.READ_TIMEOUT_SECONDS):
                    return await receive()
            except TimeoutError:  # While parsing a body, FastAPI propagates only HTTPException.
                raise HTTPException(408, "The upload timed out. Send it again.") from None

        request = Request(scope)
        try:
            self._check_sender(request)
            if has_body := request.method not in ("GET", "HEAD"):
                self._check_body(request)
        except RequestError as error:
            return await self._render_error(request, error)(scope, receive, send_with_headers)
        self._active_request_count += has_body
        try:
            await self._app(scope, receive_with_timeout if has_body else receive, send_with_headers)
        finally:
            self._active_request_count -= has_body

    def _check_sender(self, request: Request) -> None:
        host = request.headers.get("host", "")
        if not self._access.is_allowed_host(host):
            raise RequestError(
                400,
                "The Host header is not allowed. Use the URL that the server printed, or "
                "add this name to its allowed hosts when you start it.",
            )
        origin = request.headers.get("origin")
        if origin is not None and origin not in (f"http://{host}", f"https://{host}"):
            raise RequestError(403, "Cross-origin requests are not allowed.")
        if self._access.token and not _PUBLIC_PATHS.fullmatch(request.scope["path"]):
            scheme, _, token = request.headers.get("authorization", "").partition(" ")
            token = token if scheme.lower() == "bearer" else ""
            if not self._access.is_authorized(
                token=token, session_cookie=request.cookies.get(SESSION_COOKIE_NAME, "")
            ):
                if is_api_request(request):
                    raise RequestError(
                        401, "Send this server's token in the header 'Authorization: Bearer TOKEN'."
                    )
                raise RequestError(401, "You are signed out. Sign in again.")

    def _check_body(self, request: Request) -> None:
        length = request.headers.get("content-length", "0")
        if "transfer-encoding" in request.headers or not re.fullmatch("[0-9]{1,20}", length):
            raise RequestError(411, "The request needs a Content-Length header.")
        path = request.scope["path"]
        is_upload = _UPLOAD_PATHS.fullmatch(path)
        max_bytes = limits.MAX_UPLOAD_BYTES if is_upload else limits.MAX_BODY_BYTES
        if int(length) > max_bytes:
            remedy = "fewer or shorter files at a time" if is_upload else "long data as a file"
            raise RequestError(413, f"The request exceeds {format_size(max_bytes)}. Send {remedy}.")
        if is_upload:
            limits.check_free_space(self._directory, int(length))
        if self._active_request_count >= limits.MAX_CONCURRENT_REQUESTS and not path.endswith(
            "/cancel"
        ):
            raise RequestError(
                429,
                f"{limits.MAX_CONCURRENT_REQUESTS} requests are in the queue. Try again shortly.",
            )
