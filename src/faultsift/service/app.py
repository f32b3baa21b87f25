"""The FastAPI application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles

from faultsift import __version__
from faultsift.service.api import analysis, diagnosis
from faultsift.service.api import fleet as fleet_api
from faultsift.service.middleware import RequestValidationMiddleware
from faultsift.service.pages import api_docs, fleet, models, projects, results, session, uploads
from faultsift.service.rendering import HANDLED_ERRORS, render_error
from faultsift.service.state import AppState


def create_app(app_state: AppState) -> FastAPI:
    """Return the application, which closes `app_state` on shutdown."""

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        app_state.close()

    app = FastAPI(
        title="faultsift",
        version=__version__,
        lifespan=lifespan,
        docs_url=None,  # FastAPI's documentation pages load scripts from a CDN.
        redoc_url=None,
        exception_handlers=dict.fromkeys([*HANDLED_ERRORS, Exception], render_error),  # type: ignore[arg-type]
    )
    app.state.app_state = app_state
    for api_module in (analysis, diagnosis, fleet_api):
        app.include_router(api_module.router, prefix="/api")
    for page_module in (session, uploads, results, fleet, projects, models, api_docs):
        app.include_router(page_module.router, include_in_schema=False)
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    app.mount("/plotly", StaticFiles(packages=[("plotly", "package_data")]))
    app.add_middleware(
        RequestValidationMiddleware,
        access=app_state.access,
        directory=app_state.root,
        render_error=render_error,
    )
    return app
