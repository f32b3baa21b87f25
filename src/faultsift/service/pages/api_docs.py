"""The API reference page, with examples that run as printed, and the files that they send."""

import io
import json
import shlex
from functools import cache
from typing import Any

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse, Response

from faultsift.errors import FaultsiftError
from faultsift.features.tabular.extractor import TableFeatureExtractor
from faultsift.service.limits import RequestError
from faultsift.service.rendering import make_url, render_page
from faultsift.service.state import AppState, StateDependency

router = APIRouter()

_UNIT = "example-pump"
_RATE_HZ, _RPM, _BEARING = 12_000, 1480, 6205
_FILE_NAMES = ("pump.wav", "pump.f32", "pump.json")


@router.get("/docs")
def show_api_docs(app_state: StateDependency, request: Request) -> HTMLResponse:
    """Render the OpenAPI document as HTML."""
    document = request.app.openapi()
    base_url = str(request.base_url).rstrip("/")

    def resolve_schema(schema: dict[str, Any]) -> dict[str, Any]:
        name = schema.get("$ref", "").rpartition("/")[2]
        return document["components"]["schemas"][name] if name else schema

    def format_command(path: str, *arguments: str) -> str:
        header = ' -H "Authorization: Bearer $FAULTSIFT_TOKEN"' * bool(app_state.access.token)
        return f"curl{header} {shlex.join([*arguments, base_url + path])}"

    return render_page(
        app_state,
        "docs.html",
        routes=[
            (method, path, route)
            for path, methods in document["paths"].items()
            for method, route in methods.items()
        ],
        resolve_schema=resolve_schema,
        downloads=[format_command(f"/docs/examples/{name}", "-O") for name in _FILE_NAMES],
        examples={
            route: format_command(*example) for route, example in _list_examples(app_state).items()
        },
    )


@router.get("/docs/examples/{name}")
def download_example_file(name: str) -> Response:
    if name not in _FILE_NAMES:
        raise RequestError(404, "There is no such example file.")
    return Response(_make_example_files()[name], media_type="application/octet-stream")


def _list_examples(app_state: AppState) -> dict[str, tuple[str, ...]]:
    """Return the path and curl's arguments for each route that has what its example needs."""
    file_fields = ("-F", "file=@pump.wav", "-F", f"rpm={_RPM}", "-F", f"bearing={_BEARING}")

    def describe_formats(path: str, **query: str) -> dict[str, tuple[str, ...]]:
        binary_url = make_url(f"{path}/binary", rate=_RATE_HZ, rpm=_RPM, bearing=_BEARING, **query)
        return {
            f"POST {path}": (make_url(path, **query), *file_fields),
            f"POST {path}/samples": (make_url(f"{path}/samples", **query), "--json", "@pump.json"),
            f"POST {path}/binary": (binary_url, "--data-binary", "@pump.f32"),
        }

    examples = describe_formats("/api/analyze")
    for model_id in reversed(app_state.list_model_names()):
        try:
            layout = app_state.get_model(model_id).model.layout
        except FaultsiftError:
            continue
        examples["GET /api/models/{model}"] = (f"/api/models/{model_id}",)
        if isinstance(layout, TableFeatureExtractor):
            row = {column.name: 0 for column in layout.columns}
            body = json.dumps({"rows": [row if layout.has_header else list(row.values())]})
            url = make_url("/api/diagnose/rows", model=model_id)
            examples["POST /api/diagnose/rows"] = (url, "--json", body)
        else:
            examples |= describe_formats("/api/diagnose", model=model_id)
    for path in ("models", "health", "fleet/status", "fleet/alarms", "fleet/units"):
        examples[f"GET /api/{path}"] = (f"/api/{path}",)
    for name in ("measurements", "history", "trends"):
        examples[f"GET /api/fleet/{name}"] = (make_url(f"/api/fleet/{name}", unit=_UNIT),)
    path = "/api/fleet/measurements"
    examples[f"POST {path}"] = (path, *file_fields, "-F", f"unit={_UNIT}")
    for entry in app_state.database.search_measurements(limit=1):
        examples[f"GET {path}/{{measurement_id}}"] = (f"{path}/{entry.id}",)
    bodies: dict[str, dict[str, Any]] = {
        "acknowledgements": {"note": "Inspected"},
        "repairs": {"note": "New bearing"},
        "units": {"bearing": _BEARING, "machine_class": "group2-rigid"},
        "limits": {"indicator": "kurtosis", "warning": 5, "alarm": 8},
    }
    for name, fields in bodies.items():
        path = f"/api/fleet/{name}"
        examples[f"POST {path}"] = (path, "--json", json.dumps({"unit": _UNIT, **fields}))
    return examples


@cache
def _make_example_files() -> dict[str, bytes]:
    """Return a simulated pump with an outer-race defect, in each format."""
    import numpy as np
    import soundfile

    from faultsift.data import parse_orders

    rng = np.random.default_rng(0)
    times = np.arange(4 * _RATE_HZ) / _RATE_HZ
    shaft_hz = _RPM / 60
    since_impact = times % (1 / ((parse_orders(str(_BEARING)).bpfo or 1) * shaft_hz))
    impacts = np.exp(-600 * since_impact) * np.sin(2 * np.pi * 3100 * since_impact)
    rotation = np.sin(2 * np.pi * shaft_hz * times)
    samples = (0.3 * impacts + 0.02 * rotation + rng.normal(0, 0.05, len(times))).round(4)
    soundfile.write(wav := io.BytesIO(), samples, _RATE_HZ, "FLOAT", format="WAV")
    body = {"rate": _RATE_HZ, "rpm": _RPM, "bearing": _BEARING, "samples": samples.tolist()}
    contents = (wav.getvalue(), samples.astype("<f4").tobytes(), json.dumps(body).encode())
    return dict(zip(_FILE_NAMES, contents, strict=True))
