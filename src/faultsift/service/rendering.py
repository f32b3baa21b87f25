"""Rendering of pages, download headers and error responses."""

import re
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from jinja2 import Environment, FileSystemLoader
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from faultsift.errors import FaultsiftError
from faultsift.fleet import get_indicator_label, times
from faultsift.fleet.formatting import describe_rul, describe_time_to_limit
from faultsift.report import formatting
from faultsift.report.document import get_template_environment
from faultsift.service import limits
from faultsift.service.fields import FIELD_TITLES, MACHINE_CLASS_TITLES, format_typed_number
from faultsift.service.limits import RequestError
from faultsift.service.messages import translate_for_api, translate_for_app
from faultsift.service.middleware import is_api_request
from faultsift.service.projects.record import parse_file_name
from faultsift.service.results import OUTCOME_COLORS
from faultsift.service.state import AppState

#: Exceptions that `render_error` reports to the client. Any other gives status 500.
HANDLED_ERRORS = (
    FaultsiftError,
    HTTPException,
    RequestValidationError,
    ValidationError,
    ClientDisconnect,
)
_ERROR_HEADERS = {401: {"www-authenticate": "Bearer"}, 429: {"retry-after": "1"}}


def render_page(
    app_state: AppState, template: str, status_code: int = 200, **context: Any
) -> HTMLResponse:
    """Render `template`, escaping all text in `context`."""
    text = (
        _get_environment()
        .get_template(template)
        .render(
            translate=lambda text: translate_for_app(app_state.remove_server_paths(text)),
            has_token=bool(app_state.access.token),
            **context,
        )
    )
    return HTMLResponse(text.encode(errors="replace"), status_code)


def make_attachment_header(name: str, suffix: str) -> dict[str, str]:
    r"""Return the Content-Disposition header for a download with the user-entered `name`.

    >>> make_attachment_header('a"\r\nb', ".fsm")
    {'content-disposition': "attachment; filename*=UTF-8''a_b.fsm"}
    """
    safe_name = re.sub(r"[^\w -]+", "_", name)[:80]
    return {"content-disposition": f"attachment; filename*=UTF-8''{quote(safe_name + suffix)}"}


def make_url(path: str, **query: object) -> str:
    """Return `path` with the parameters of `query` that have a value.

    >>> make_url("/history", unit="a&b", start="", page=None)
    '/history?unit=a%26b'
    """
    text = urlencode({name: value for name, value in query.items() if value not in (None, "")})
    return f"{path}?{text}" if text else path


def format_time(time: datetime | str | float | None) -> str:
    """Format a date, its ISO 8601 text or a number."""
    if time is None:
        return "\N{EN DASH}"
    return times.format_time(datetime.fromisoformat(time) if isinstance(time, str) else time)


def format_level(value: float | None, digits: int = 3) -> str:
    """Format a measured value with `digits` significant digits."""
    if value is None:
        return "\N{EN DASH}"
    return formatting.format_number(float(f"{value:.{digits}g}"))


def render_error(request: Request, error: Exception) -> Response:
    """Return the response for `error`: HTML if the client accepts it, otherwise JSON."""
    app_state: AppState = request.app.state.app_state
    is_api = is_api_request(request)
    status, message = _describe_error(error, {} if is_api else FIELD_TITLES)
    translate = translate_for_api if is_api else translate_for_app
    message = formatting.truncate_middle(translate(app_state.remove_server_paths(message)), 2000)
    if "text/html" not in request.headers.get("accept", ""):
        return JSONResponse({"detail": message}, status, _ERROR_HEADERS.get(status))
    if status == 401:
        path = request.scope["path"] + f"?{request.url.query}" * bool(request.url.query)
        return RedirectResponse(make_url("/login", next=path), 303)
    return render_page(app_state, "error.html", status, message=message)


def _describe_error(error: Exception, field_titles: dict[str, str]) -> tuple[int, str]:
    if isinstance(error, HTTPException):
        is_not_found = error.status_code == 404
        return error.status_code, "There is nothing at this URL." if is_not_found else error.detail
    if isinstance(error, RequestValidationError | ValidationError):
        first_error = error.errors()[0]
        location = [
            field_titles.get(part, parse_file_name(part))
            for part in map(str, first_error["loc"])
            if part not in ("body", "query", "facts") and "[" not in part
        ]
        message = first_error["msg"].removeprefix("Value error, ").removesuffix(".")
        if field_titles:
            message = re.sub("^(Input|String) should", "it must", message)
        subject = (", " if field_titles else ".").join(location) or "The request"
        return 422, f"{subject}: {message}."
    if isinstance(error, FaultsiftError):
        return error.status if isinstance(error, RequestError) else 422, str(error)
    if isinstance(error, ClientDisconnect):
        return 400, "The client disconnected before the request was complete."
    return 500, "Internal server error. The server's log has the details."


@cache
def _get_environment() -> Environment:
    environment = get_template_environment().overlay(
        loader=FileSystemLoader(Path(__file__).with_name("templates"))
    )
    # An overlay shares these dictionaries with the reports' environment.
    environment.filters = environment.filters | {
        "describe_rul": describe_rul,
        "describe_time_to_limit": describe_time_to_limit,
        "format_level": format_level,
        "format_time": format_time,
        "indicator_label": get_indicator_label,
        "format_typed_number": format_typed_number,
    }
    environment.globals = {
        **environment.globals,
        "limits": limits,
        "make_url": make_url,
        "field_titles": FIELD_TITLES,
        "machine_class_titles": MACHINE_CLASS_TITLES,
        "outcome_colors": OUTCOME_COLORS,
    }
    return environment
