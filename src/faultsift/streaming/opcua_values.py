"""The variables that the OPC UA server shows for a result."""

import math
from typing import Any

from faultsift.streaming.batch import Result

#: The OPC UA type and initial value of each variable. ``Counter`` is last, and is written last.
VARIABLES: dict[str, tuple[str, Any]] = {
    "Unit": ("String", ""),
    "File": ("String", ""),
    "Time": ("String", ""),
    "Status": ("String", ""),
    "Decision": ("String", ""),
    "DecisionCode": ("Int16", 0),
    "Label": ("String", ""),
    "Severity": ("Int16", -1),
    "VelocityRms": ("Double", math.nan),
    "IsoZone": ("String", ""),
    "Reason": ("String", ""),
    "Id": ("String", ""),
    "Counter": ("UInt32", 0),
}
_DECISION_CODES = {"pass": 1, "fail": 2, "review": 3}


def convert_result(result: Result, document: dict[str, Any]) -> dict[str, Any]:
    """Return the value of each variable but ``Counter``. `document` is the JSON of `result`."""
    analysis = getattr(result, "analysis", None) or result
    velocity, zone = (getattr(analysis, name, None) for name in ("velocity_rms_mm_s", "iso_zone"))
    # The nearest class of an ``unknown`` verdict must not look like a diagnosis to a PLC.
    label = document.get("label") if result.status == "ok" else result.status
    if result.status in ("suspected", "fault") and result.findings:
        label = result.findings[0].fault
    texts = {name: document.get(name.lower()) for name in ("Unit", "File", "Time", "Status")}
    texts |= {name: document.get(name.lower()) for name in ("Decision", "Reason", "Id")}
    texts |= {"Label": label, "IsoZone": zone}
    return {
        **{name: _sanitize_string(text) for name, text in texts.items()},
        "DecisionCode": _DECISION_CODES.get(document.get("decision") or "", 0),
        "Severity": _compute_severity(result, document.get("decision"), zone),
        "VelocityRms": math.nan if velocity is None else velocity,
    }


def _sanitize_string(value: object) -> str:
    """Return `value` as text that can be encoded in UTF-8, which a file name may not be."""
    return "" if value is None else str(value).encode(errors="backslashreplace").decode()


def _compute_severity(result: Result, decision: str | None, iso_zone: str | None) -> int:
    if result.status == "refused":
        return -1
    if iso_zone == "D":
        return 3
    if decision == "fail" or any(finding.is_confirmed for finding in result.findings):
        return 2
    if result.findings or iso_zone == "C" or result.status == "unknown" or decision == "review":
        return 1
    return 0 if decision == "pass" or result.status == "normal" else -1
