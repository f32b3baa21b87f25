"""What each class means physically, learned from the findings of its training recordings."""

from collections.abc import Callable, Sequence

import numpy as np

from faultsift.analysis.results import BEARING_FAULTS, FAULTS
from faultsift.data import Floats, Indices
from faultsift.diagnoser.decision import DecisionModel
from faultsift.diagnoser.evidence import Evidence
from faultsift.diagnoser.physics_check import PhysicsCheck
from faultsift.features.registry import select_families
from faultsift.features.steps.base import Step
from faultsift.features.steps.bearings import get_fault_order_features

_IS_BEARING_FAULT = np.isin(FAULTS, BEARING_FAULTS)
_UNIDENTIFIED = FAULTS.index("bearing")
#: The weight of a suspected finding, relative to a confirmed one.
_SUSPECTED_WEIGHT = 0.4
#: A class explains a fault if it shows it at least this often, relative to the class that shows it
#: most. A few recordings with another class's fault therefore do not widen a class.
_MIN_RELATIVE_RATE = 0.5
#: The fractions of a class's recordings from which: a suspected finding is usual; the class is a
#: bearing defect; an idle channel or an unconfirmed speed is usual; every recording has a finding.
_USUAL_RATE, _DEFECT_RATE, _EXCEPTION_RATE, _CONSISTENT_RATE = 0.05, 0.15, 0.25, 0.9
#: Likewise: a fault is typical of the class; it is one part of a mixed class.
_TYPICAL_RATE, _PART_RATE = 0.5, 0.1


def fit_physics_check(
    model: DecisionModel,
    families: Sequence[str],
    evidence: Sequence[Evidence],
    labels: Indices,
    class_count: int,
    healthy: int | None,
) -> PhysicsCheck:
    """Fit to the `evidence` and `labels` of the training recordings.

    `families` has the step kind of each column that `model` reads.
    """
    membership = np.eye(class_count)[labels].T
    membership /= np.maximum(membership.sum(axis=1, keepdims=True), 1)
    is_found = np.array([_flag_faults(item, confirmed=False) for item in evidence])
    is_confirmed = np.array([_flag_faults(item, confirmed=True) for item in evidence])
    found_rates, confirmed_rates = membership @ is_found, membership @ is_confirmed
    strengths = confirmed_rates + _SUSPECTED_WEIGHT * (found_rates - confirmed_rates)
    explains = (strengths > 0) & (strengths >= _MIN_RELATIVE_RATE * strengths.max(axis=0))
    has_geometry = any(item.has_geometry for item in evidence)
    if has_geometry:  # Impacts at no order of the bearing suggest a wrong bearing or speed.
        explains[:, _UNIDENTIFIED] &= confirmed_rates[:, _UNIDENTIFIED] >= _TYPICAL_RATE
    else:  # One finding covers every part, so classes do not compete for it.
        explains[:, _UNIDENTIFIED] |= confirmed_rates[:, _UNIDENTIFIED] > 0
    finding_rates = membership @ is_confirmed.any(axis=1)
    quietest = healthy if healthy is not None else _find_quietest(finding_rates, strengths, labels)
    if quietest is not None:  # It explains only what its machines show regularly.
        explains[quietest] &= confirmed_rates[quietest] >= _TYPICAL_RATE
    typical = explains & (found_rates >= _TYPICAL_RATE)
    # A mixed class shows each of its faults in few recordings, but most recordings show one.
    is_mixed = membership @ (is_found & explains[labels]).any(axis=1) >= _TYPICAL_RATE
    typical |= explains & is_mixed[:, None] & (found_rates >= _PART_RATE)
    tolerates = explains | (found_rates >= _USUAL_RATE)
    tolerates[:, FAULTS.index("electrical")] = True  # Every motor modulates at that frequency.

    support_rates = membership @ (is_confirmed & explains[labels]).any(axis=1)
    needs_finding = support_rates >= _CONSISTENT_RATE
    if are_all_families(families, lambda step: step.is_machine_invariant):
        # These features do not identify a machine, so they show a defect only at its orders.
        needs_finding |= membership @ is_confirmed[:, _IS_BEARING_FAULT].any(axis=1) >= _DEFECT_RATE
    if are_all_families(families, lambda step: step.measures_bearing_faults):
        is_silent = model.centres.max(axis=1) < get_fault_order_features()[1]
        needs_finding |= is_silent & (np.arange(class_count) != quietest)
    if healthy is not None:
        needs_finding[healthy] = False
    if not has_geometry:
        for flags in (explains, tolerates, typical):
            flags[:, _IS_BEARING_FAULT] = flags[:, [_UNIDENTIFIED]]

    is_idle = np.array([[bool(reason) for reason in item.idle_reasons] for item in evidence])
    is_unconfirmed = np.array([not item.is_speed_confirmed for item in evidence])
    reads_speed = bool(select_families(families, lambda step: step.requires_speed))
    return PhysicsCheck(
        faults=FAULTS,
        explains=1 * explains,
        tolerates=1 * tolerates,
        typical=1 * typical,
        needs_finding=1 * needs_finding,
        needs_speed=1 * (reads_speed & (membership @ is_unconfirmed < _EXCEPTION_RATE)),
        needs_running=1 * (membership @ is_idle < _EXCEPTION_RATE),
    )


def make_default_physics_check(
    model: DecisionModel,
    families: Sequence[str],
    class_count: int,
    healthy: int | None,
    *,
    running_inputs: int,
) -> PhysicsCheck:
    """Return the check for a `model` whose training recordings have no analysis.

    The first `running_inputs` inputs must show a running machine.
    """
    explains = np.ones((class_count, len(FAULTS)), dtype=bool)
    tolerates, needs_finding = explains.copy(), np.zeros(class_count, dtype=bool)
    if rule := getattr(model, "signature", None):
        # Its columns are the four parts of the bearing, for each channel.
        is_defect = rule.needed > 0
        parts = rule.usual.reshape(class_count, -1, len(BEARING_FAULTS) - 1).any(axis=1)
        medians = (
            model.centres[:, rule.columns].reshape(class_count, -1, parts.shape[1]).max(axis=1)
        )
        is_dominant = medians >= np.maximum(medians.max(axis=1, keepdims=True), rule.level)
        parts &= is_defect[:, None] & (is_dominant | ~is_dominant.any(axis=0))
        explains[:, _IS_BEARING_FAULT] = np.column_stack([parts, np.zeros(class_count)])
        is_bearing_only = are_all_families(families, lambda step: step.measures_bearing_faults)
        explains[np.ix_(is_defect | is_bearing_only, ~_IS_BEARING_FAULT)] = False
        tolerates, needs_finding = explains.copy(), is_defect.copy()
    reads_speed = bool(select_families(families, lambda step: step.requires_speed))
    if healthy is not None:
        explains[healthy], needs_finding[healthy] = False, False
        tolerates[healthy] &= not rule
    tolerates[:, FAULTS.index("electrical")] = True
    return PhysicsCheck(
        faults=FAULTS,
        explains=1 * explains,
        tolerates=1 * tolerates,
        typical=1 * (explains & (np.array(FAULTS) != "cage")),
        needs_finding=1 * needs_finding,
        needs_speed=np.full(class_count, int(reads_speed)),
        needs_running=np.ones((class_count, running_inputs), dtype=np.intp),
    )


def _flag_faults(evidence: Evidence, *, confirmed: bool) -> list[bool]:
    faults = {item.fault for item in evidence.findings if item.is_confirmed or not confirmed}
    return [fault in faults for fault in FAULTS]


def _find_quietest(finding_rates: Floats, strengths: Floats, labels: Indices) -> int | None:
    """Return the class with the least evidence of any fault, if one has little and is unique."""
    present = np.unique(labels)
    totals = strengths[present].sum(axis=1)
    quietest = int(present[totals.argmin()])
    is_unique = np.count_nonzero(totals == totals.min()) == 1
    return quietest if is_unique and finding_rates[quietest] < _DEFECT_RATE else None


def are_all_families(families: Sequence[str], predicate: Callable[[type[Step]], bool]) -> bool:
    """Return whether the step of each of `families` satisfies `predicate`."""
    return set(families) == set(select_families(families, predicate))
