"""Features of shafts and gears, and the general order spectrum."""

from itertools import pairwise
from typing import ClassVar, Literal

import numpy as np

from faultsift.data import Floats
from faultsift.features.steps.base import StepContext
from faultsift.features.steps.order_domain import (
    OrderDomainStep,
    compute_envelope_spectra,
    compute_order_spectra,
)
from faultsift.signal.envelope_analysis import to_evidence
from faultsift.signal.window_spectra import WindowBatch

_HALF_ORDERS, _HIGH_ORDERS = (0.5, 1.5, 2.5), (4, 5, 6, 7, 8)
#: Eccentricity produces sidebands adjacent to the mesh order; a damaged tooth, a wide family.
_NEAR_SIDEBANDS, _FAR_SIDEBANDS = (-1, 1), (-6, -5, -4, -3, -2, 2, 3, 4, 5, 6)
#: The cage order, the shaft order, then increments of 7% across the usual bearing fault orders.
_ENVELOPE_ORDERS = (0.4, 1.0, *(2 * 1.07**index for index in range(20)))
_PEAK_BAND_EDGES = tuple(4.5 * 2 ** (index / 2) for index in range(9))


class ShaftOrders(OrderDomainStep):
    """Shaft harmonics: order 1 indicates imbalance, 2 and 3 misalignment, the rest looseness."""

    kind: Literal["shaft-orders"] = "shaft-orders"
    version: ClassVar[int] = 2
    is_machine_invariant: ClassVar[bool] = True

    def get_feature_names(self) -> list[str]:
        return [
            *(f"shaft order {order} (dB)" for order in (1, 2, 3)),
            "shaft orders 4 to 8 (dB)",
            "half orders (dB)",
            "share of shaft order 1 (dB)",
        ]

    def compute(self, batch: WindowBatch, context: StepContext) -> Floats:
        spectra = compute_order_spectra(batch, context, max(_HIGH_ORDERS))
        groups = (
            spectra.measure_levels(orders).mean(axis=1) for orders in (_HIGH_ORDERS, _HALF_ORDERS)
        )
        return np.column_stack(
            [spectra.measure_levels((1, 2, 3)), *groups, spectra.measure_power_fractions((1,))]
        )


class GearMesh(OrderDomainStep):
    """The gear mesh, and its sidebands at multiples of the shaft speed."""

    kind: Literal["gear-mesh"] = "gear-mesh"
    version: ClassVar[int] = 2
    requires_geometry: ClassVar[bool] = True
    is_machine_invariant: ClassVar[bool] = True

    def get_feature_names(self) -> list[str]:
        return [
            "gear mesh (dB)",
            "share of gear mesh (dB)",
            "near mesh sidebands (dB)",
            "far mesh sidebands (dB)",
        ]

    def get_max_order(self, context: StepContext) -> float:
        return 1.1 * (_get_mesh_order(context) + max(_FAR_SIDEBANDS))

    def check_applicability(self, context: StepContext, n_samples: int) -> str | None:
        if not _get_mesh_order(context):
            return "The gear is not known. Give its teeth as in --bearing '6205;teeth=23'."
        return super().check_applicability(context, n_samples)

    def compute(self, batch: WindowBatch, context: StepContext) -> Floats:
        mesh = _get_mesh_order(context)
        assert context.rpm
        # The second harmonic distinguishes the mesh order from a sideband, if the rate covers it.
        is_below_nyquist = 2.2 * mesh * context.rpm / 60 < context.rate_hz / 2
        reference_orders = (mesh, mesh, 2 * mesh) if is_below_nyquist else (mesh, mesh)
        spectra = compute_order_spectra(
            batch, context, 2 * mesh + max(_FAR_SIDEBANDS), *reference_orders
        )
        sidebands = (
            spectra.measure_levels([abs(mesh + offset) for offset in offsets]).mean(axis=1)
            for offsets in (_NEAR_SIDEBANDS, _FAR_SIDEBANDS)
        )
        return np.column_stack(
            [spectra.measure_levels([mesh]), spectra.measure_power_fractions([mesh]), *sidebands]
        )


class OrderSpectrum(OrderDomainStep):
    """Envelope-spectrum evidence and spectral peaks in order bands, for unknown geometry."""

    kind: Literal["order-spectrum"] = "order-spectrum"
    version: ClassVar[int] = 5

    def get_feature_names(self) -> list[str]:
        return [
            *(f"evidence of a rhythm near order {order:.2f}" for order in _ENVELOPE_ORDERS),
            *(
                f"tallest tone of orders {low:.0f} to {high:.0f} (dB)"
                for low, high in pairwise(_PEAK_BAND_EDGES)
            ),
        ]

    def compute(self, batch: WindowBatch, context: StepContext) -> Floats:
        spectra = compute_order_spectra(batch, context, _PEAK_BAND_EDGES[-1])
        levels = compute_envelope_spectra(batch, context).measure_harmonics(_ENVELOPE_ORDERS)
        return np.hstack([to_evidence(levels), spectra.measure_band_peaks(_PEAK_BAND_EDGES)])


def _get_mesh_order(context: StepContext) -> float:
    return (context.orders and context.orders.mesh) or 0.0
