"""The base class and spectra of steps that measure multiples of the shaft frequency."""

from typing import ClassVar

from faultsift.features.steps.base import Step, StepContext
from faultsift.signal.envelope_analysis import EnvelopeSpectra
from faultsift.signal.order_spectrum import OrderSpectra
from faultsift.signal.window_spectra import WindowBatch

#: Shorter windows do not resolve adjacent orders.
_MIN_REVOLUTIONS = 10
#: Envelope spectra extend at least to this order, which is the third harmonic of order 8.
_MIN_ENVELOPE_ORDER = 24.0
#: Magnetic forces in a motor modulate vibration at twice line frequency, among the fault orders.
_TWICE_LINE_FREQUENCIES_HZ = (100, 120)


class OrderDomainStep(Step):
    """A step whose columns are invariant to shaft speed, sampling rate and gain."""

    is_cacheable: ClassVar[bool] = True
    requires_speed: ClassVar[bool] = True
    is_rate_invariant: ClassVar[bool] = True
    is_gain_invariant: ClassVar[bool] = True

    def get_max_order(self, context: StepContext) -> float:
        """Return the highest order that must lie below the Nyquist frequency."""
        return 10.0

    def check_applicability(self, context: StepContext, n_samples: int) -> str | None:
        if not context.rpm:
            return "The shaft's speed is not known. Give it with --rpm, or in an 'rpm' column."
        shaft_hz, seconds = context.rpm / 60, n_samples / context.rate_hz
        if seconds * shaft_hz < _MIN_REVOLUTIONS * 0.999:
            return (
                f"{seconds:.3g} s at {context.rpm:g} rpm is too short to resolve orders. "
                f"Use windows and recordings of at least {_MIN_REVOLUTIONS / shaft_hz:.3g} s."
            )
        order = self.get_max_order(context)
        if context.rate_hz < 2 * order * shaft_hz:
            return (
                f"A rate of {context.rate_hz:g} Hz is too low to measure order {order:.3g} at "
                f"{context.rpm:g} rpm. Record at {2 * order * shaft_hz + 0.5:.0f} Hz or more, or "
                "check the speed and the bearing."
            )
        return None


def compute_envelope_spectra(batch: WindowBatch, context: StepContext) -> EnvelopeSpectra:
    """Return the envelope spectra by order. They are cached in `batch` and shared by all steps."""
    assert context.rpm
    spectra, orders = batch.spectra, context.orders
    max_fault_order = max(orders.get_defect_orders() if orders else (), default=0.0)
    bins_per_order = spectra.hz_to_bins(context.rpm / 60, context.rate_hz)
    nyquist_order = spectra.n_samples / 2 / bins_per_order
    max_order = max(_MIN_ENVELOPE_ORDER, 3.2 * min(max_fault_order, nyquist_order))
    notch_orders = tuple(hz * 60 / context.rpm for hz in _TWICE_LINE_FREQUENCIES_HZ)
    return spectra.get_envelope_spectra(bins_per_order, max_order, notch_orders)


def compute_order_spectra(
    batch: WindowBatch, context: StepContext, max_order: float, *reference_orders: float
) -> OrderSpectra:
    """Return the order spectra, with the speed fitted to orders 1 to 4 and `reference_orders`."""
    assert context.rpm
    spectra = batch.spectra
    bins_per_order = spectra.hz_to_bins(context.rpm / 60, context.rate_hz)
    return OrderSpectra(spectra.power, bins_per_order, max_order, (1, 2, 3, 4, *reference_orders))
