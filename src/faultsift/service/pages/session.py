"""Signing in and out."""

import re
from typing import Annotated

from fastapi import APIRouter, Body, Query, Request
from fastapi.responses import JSONResponse, RedirectResponse, Response

from faultsift.service.limits import RequestError
from faultsift.service.middleware import SESSION_COOKIE_NAME
from faultsift.service.rendering import render_page
from faultsift.service.state import StateDependency

router = APIRouter()

#: A path on this server. Browsers read ``//`` and ``/\`` as the start of another host.
_LOCAL_PATH = re.compile(r"/(?![/\\])[!-~]*")


@router.get("/login")
def show_login_page(
    app_state: StateDependency, next_url: Annotated[str, Query(alias="next")] = "/"
) -> Response:
    if not app_state.access.token:
        return RedirectResponse("/", 303)
    return render_page(app_state, "login.html", next_url=next_url)


@router.post("/login")
async def sign_in(
    app_state: StateDependency,
    request: Request,
    token: Annotated[str, Body()],
    next_url: Annotated[str, Body()] = "/",
) -> JSONResponse:
    if not app_state.access.is_authorized(token=token.strip()):
        raise RequestError(401, "The token is incorrect.")
    response = JSONResponse({"next": next_url if _LOCAL_PATH.fullmatch(next_url) else "/"})
    response.set_cookie(
        SESSION_COOKIE_NAME,
        app_state.access.session_cookie,
        httponly=True,
        samesite="strict",
        secure=request.headers.get("origin", "").startswith("https:"),
    )
    return response


@router.post("/logout")
async def sign_out() -> JSONResponse:
    response = JSONResponse({"next": "/login"})
    response.delete_cookie(SESSION_COOKIE_NAME)
    return response
