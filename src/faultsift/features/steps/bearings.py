"""Evidence of bearing defects, measured at the bearing's fault orders."""

from typing import ClassVar, Literal

import numpy as np

from faultsift.data import Floats
from faultsift.features.steps.base import StepContext
from faultsift.features.steps.order_domain import OrderDomainStep, compute_envelope_spectra
from faultsift.signal.envelope_analysis import to_evidence
from faultsift.signal.window_spectra import WindowBatch

_COMPONENTS = ("outer-race", "inner-race", "ball", "cage")
#: The detection threshold in dB above the noise floor. Noise alone stays below it.
_DETECTION_THRESHOLD_DB = 7.5


class FaultOrderEvidence(OrderDomainStep):
    """Envelope-spectrum evidence at each bearing fault order and at the shaft frequency.

    Each column is the logarithm of a level in dB above the noise floor, minus that of noise.
    Inner-race and ball defects pass through the load zone, so their sidebands are measured too.
    """

    kind: Literal["fault-orders"] = "fault-orders"
    version: ClassVar[int] = 5
    requires_geometry: ClassVar[bool] = True
    is_machine_invariant: ClassVar[bool] = True
    measures_bearing_faults: ClassVar[bool] = True

    def get_feature_names(self) -> list[str]:
        return [f"{component} evidence" for component in (*_COMPONENTS, "once-a-turn")]

    def get_max_order(self, context: StepContext) -> float:
        return 2 * max((5.0, *_get_fault_orders(context)))

    def check_applicability(self, context: StepContext, n_samples: int) -> str | None:
        if not _get_fault_orders(context):
            return (
                "The bearing's fault orders are not known. Give its number, its geometry or both "
                "of bpfo and bpfi with --bearing, or in a 'bearing' column."
            )
        return super().check_applicability(context, n_samples)

    def compute(self, batch: WindowBatch, context: StepContext) -> Floats:
        envelope = compute_envelope_spectra(batch, context)
        outer, inner, ball, cage = _get_fault_orders(context)
        levels = envelope.measure_harmonics([outer, inner, ball, cage, 1.0])
        levels[:, 1] = np.maximum(levels[:, 1], envelope.measure_sidebands(inner, 1.0))
        levels[:, 2] = np.maximum(levels[:, 2], envelope.measure_sidebands(ball, cage))
        return to_evidence(levels)


def get_fault_order_features() -> tuple[tuple[str, ...], float]:
    """Return the names of the fault-order columns, and the detection threshold as evidence."""
    names = FaultOrderEvidence().get_feature_names()[: len(_COMPONENTS)]
    return tuple(names), float(to_evidence(np.array(_DETECTION_THRESHOLD_DB)))


def _get_fault_orders(context: StepContext) -> tuple[float, ...]:
    return context.orders.get_defect_orders() if context.orders else ()
