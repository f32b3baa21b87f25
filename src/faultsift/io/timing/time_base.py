"""`TimeBase`, one source's claim about a channel's rate, and the choice among several claims."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import accumulate, pairwise
from pathlib import Path
from typing import NamedTuple

from faultsift.data.problems import Problem, ProblemKind
from faultsift.data.rates import is_same_rate
from faultsift.errors import ReadError
from faultsift.io import names

SECONDS_PER_DAY = 86_400.0
#: Relative rounding error allowed between two rates in a file, and for the ``rate`` option.
_FILE_TOLERANCE, _OPTION_TOLERANCE = 0.01, 1e-4
#: The seconds per unit that a time vector without a stated unit may have.
_TIME_SCALES = (1e-9, 1e-6, 1e-3, 1.0, 60.0, 3600.0, SECONDS_PER_DAY)


class Evidence(IntEnum):
    """How firmly a file states its timing. The ``rate`` option replaces all but `EXPLICIT`."""

    #: A writer's default, such as a step of 1, or times in an unknown unit. It gives no rate.
    PLACEHOLDER = 0
    #: The usual reading of something that the file does not define, such as unitless times.
    ASSUMED = 1
    EXPLICIT = 2


@dataclass(frozen=True)
class TimeBase:
    """A sampling rate and discontinuities, with their source."""

    rate_hz: float | None
    #: Relative uncertainty of `rate_hz`, from rounding or jitter.
    relative_uncertainty: float = 0.0
    #: Indices of the samples that follow a discontinuity.
    gaps: tuple[int, ...] = ()
    problems: tuple[Problem, ...] = ()
    #: A noun phrase, such as ``column 'time'``.
    source: str = "the header"
    evidence: Evidence = Evidence.EXPLICIT
    #: Whether it is measured on a time vector, instead of declared as a rate or a step.
    is_measured: bool = False
    #: Why no single rate fits. Reading such a channel is an error.
    error: str | None = None
    #: For a placeholder: the rate that it gives if it is taken literally.
    unconfirmed_rate_hz: float | None = None

    def matches_rate(self, rate_hz: float, tolerance: float = _FILE_TOLERANCE) -> bool:
        """Return whether `rate_hz` equals this rate, if there is one, up to rounding."""
        tolerance = max(2 * self.relative_uncertainty, tolerance)
        return is_same_rate(rate_hz, self.rate_hz or rate_hz, tolerance)

    def contradicts_rate(self, rate_hz: float) -> bool:
        """Return whether `rate_hz` differs from this rate, whatever an assumed unit really is."""
        if self.evidence is Evidence.EXPLICIT:
            return not self.matches_rate(rate_hz)
        return self.is_measured and not any(
            self.matches_rate(rate_hz * scale) for scale in _TIME_SCALES
        )


class Segment(NamedTuple):
    """A part of a channel that has its own timing."""

    n_samples: int
    time_base: TimeBase
    #: Its start in seconds on each of the format's clocks, or NaN where that is not stored.
    starts: tuple[float, ...]


def declare_step(
    step: float,
    unit: str | None,
    relative_uncertainty: float,
    source: str,
    time_unit: str | None = None,
) -> TimeBase:
    """Return the time base for a `step` stored in `unit`, or seconds. `time_unit` replaces it.

    >>> declare_step(0.000977, "s", 5e-4, "dt").rate_hz
    1024.0
    >>> declare_step(0.128, "ms", 4e-3, "dt").rate_hz
    7812.5
    """
    scale = names.parse_time_unit(time_unit or unit)
    is_default = step == 1 and scale in (None, 1) and not time_unit
    seconds = step * (scale or 1.0)
    if (
        is_default
        or not 1e-30 < seconds < 1e30
        or (not scale and names.is_unconvertible_time_unit(unit))
    ):
        source = f"{source} of {step:g}{f' {unit}' if unit else ''}"
        literal_rate_hz = 1.0 if is_default else None
        return TimeBase(
            None, source=source, evidence=Evidence.PLACEHOLDER, unconfirmed_rate_hz=literal_rate_hz
        )
    exact = float(f"{1 / seconds:.6g}")
    is_exact = math.isclose(exact * seconds, 1, rel_tol=1e-12)
    rate_hz = exact if is_exact else round_rate(1 / seconds, relative_uncertainty)
    return TimeBase(rate_hz, relative_uncertainty, source=source)


def round_rate(rate_hz: float, relative_uncertainty: float) -> float:
    """Round `rate_hz` to the fewest significant digits within `relative_uncertainty`."""
    for digits in range(1, 16):
        rounded = float(f"{rate_hz:.{digits}g}")
        if abs(rounded - rate_hz) <= relative_uncertainty * rate_hz:
            return rounded
    return rate_hz


def merge_time_bases(candidates: Sequence[TimeBase]) -> TimeBase:
    """Return the rate with the best evidence, and the gaps of all `candidates`.

    Among equals, times outrank a declared rate, which replaces their rate only as its exact value.
    """
    if len(candidates) < 2:
        return (
            candidates[0]
            if candidates
            else TimeBase(None, evidence=Evidence.PLACEHOLDER, source="")
        )
    best = max(candidates, key=lambda item: (bool(item.rate_hz), item.evidence, item.is_measured))
    for item in candidates:
        if item.rate_hz and not item.is_measured and best.matches_rate(item.rate_hz, 0):
            best = replace(item, evidence=best.evidence)
    return replace(
        best,
        gaps=tuple(sorted({gap for item in candidates for gap in item.gaps})),
        problems=tuple(problem for item in candidates for problem in item.problems),
        unconfirmed_rate_hz=next(
            filter(None, (item.unconfirmed_rate_hz for item in candidates)), None
        ),
        error=next((item.error for item in candidates if item.error), None),
    )


def resolve_time_base(
    path: Path, name: str, candidates: Sequence[TimeBase], option_rate_hz: float | None
) -> TimeBase:
    """Return the time base of the channel `name`, from the file's `candidates` and the option.

    Raises
    ------
    ReadError
        If the rate changes, or an explicit rate is contradicted and the option does not decide.
    """
    merged = merge_time_bases(candidates)
    if merged.error:
        raise ReadError(
            f"{path}: the rate of {name!r} {merged.error}. Save one file for each rate."
        )
    rated = [item for item in candidates if item.rate_hz]
    if not option_rate_hz:
        for item in rated:
            if merged.rate_hz and item.contradicts_rate(merged.rate_hz):
                raise ReadError(
                    f"{path}: {merged.source} gives a rate of {merged.rate_hz:g} Hz, but "
                    f"{item.source} gives {item.rate_hz:g} Hz. State the right one with --rate, "
                    "or the unit of the times with --time-unit."
                )
        return merged
    if any(item.matches_rate(option_rate_hz, _OPTION_TOLERANCE) for item in rated):
        return replace(merged, rate_hz=option_rate_hz)
    if rated and merged.evidence is Evidence.EXPLICIT:
        raise ReadError(
            f"{path}: the rate is given as {option_rate_hz:g} Hz, but the file specifies "
            f"{merged.rate_hz:g} Hz for {name!r}, in {merged.source}. Omit the rate, or correct "
            "the file's times with --time-column or --time-unit."
        )
    problems = merged.problems
    if merged.contradicts_rate(option_rate_hz):
        message = (
            f"The given rate of {option_rate_hz:g} Hz was used, but {merged.source} gives "
            f"{merged.rate_hz:g} Hz."
        )
        problems += (Problem(ProblemKind.RATE_CONFLICT, message),)
    source = "the rate option or column" + (f", instead of {merged.source}" if rated else "")
    return TimeBase(option_rate_hz, 0.0, merged.gaps, problems, source)


def describe_time_base(time_base: TimeBase) -> str | None:
    """Return a note on the source of the rate, or on why the source gives none."""
    if time_base.rate_hz:
        remedy = " If that is wrong, use --time-unit or --rate."
        return f"The rate of {time_base.rate_hz:.10g} Hz is from {time_base.source}." + remedy * (
            time_base.evidence is Evidence.ASSUMED
        )
    if not time_base.source:
        return None
    return f"No rate follows from {time_base.source}. Use --rate, or --time-unit for a time step."


def join_segments(segments: Sequence[Segment], jitter_seconds: float = 0.0) -> TimeBase:
    """Return the time base of concatenated `segments`, with a gap wherever they do not adjoin.

    A start may be off by `jitter_seconds`, up to a tenth of the preceding segment.
    """
    rates = [rate_hz for segment in segments if (rate_hz := segment.time_base.rate_hz)]
    first = next(
        (item.time_base for item in segments if item.time_base.rate_hz), segments[0].time_base
    )
    if rates and not is_same_rate(min(rates), max(rates), _FILE_TOLERANCE):
        return replace(first, error=describe_rate_change(min(rates), max(rates)))
    offsets = list(accumulate((segment.n_samples for segment in segments), initial=0))
    rate_hz, breaks = first.rate_hz or 1.0, []
    for offset, (before, after) in zip(offsets[1:], pairwise(segments), strict=False):
        tolerance = 0.5 + before.n_samples * before.time_base.relative_uncertainty
        tolerance += min(jitter_seconds * rate_hz, before.n_samples / 10)
        errors = [
            abs((stop - start) * rate_hz - before.n_samples)
            for start, stop in zip(before.starts, after.starts, strict=True)
        ]
        if not any(error <= tolerance for error in errors):
            breaks.append(offset)
    problems = [problem for segment in segments for problem in segment.time_base.problems]
    if breaks:
        message = (
            f"There is a gap in time between segments at {len(breaks)} of {len(segments) - 1} "
            f"boundaries, first at sample {breaks[0] + 1}. No window spans it."
        )
        problems.append(Problem(ProblemKind.TIME_DISCONTINUITY, message))
    inner_gaps = [
        offset + gap
        for offset, segment in zip(offsets, segments, strict=False)
        for gap in segment.time_base.gaps
    ]
    return replace(first, gaps=tuple(sorted(inner_gaps + breaks)), problems=tuple(problems))


def describe_rate_change(lowest_hz: float, highest_hz: float) -> str:
    """Return the `TimeBase.error` for a rate that is not constant."""
    return f"changes within the file, between {lowest_hz:g} and {highest_hz:g} Hz"
