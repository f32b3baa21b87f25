"""Typed problems of a file that can still be read, and of its signals."""

from collections.abc import Iterable
from enum import Enum, auto
from typing import Self


class ProblemKind(Enum):
    """The category of a `Problem`. Control flow tests this, never the message."""

    #: The file ends before its declared length, or within a row.
    TRUNCATED = auto()
    #: The times skip, repeat, decrease or are missing.
    TIME_DISCONTINUITY = auto()
    #: The declared sampling rate disagrees with the times.
    RATE_CONFLICT = auto()
    #: A numeric column contains text, which was read as NaN.
    NON_NUMERIC_CELLS = auto()
    #: A comma may be a decimal mark or a thousands separator.
    AMBIGUOUS_DECIMAL_MARK = auto()
    #: The file contains several recordings of one sensor.
    AMBIGUOUS_CHANNELS = auto()
    #: A name or unit has bytes that are invalid in the text encoding.
    UNDECODABLE_TEXT = auto()
    #: The format's library warned about the file, or cannot scale a channel.
    LIBRARY_WARNING = auto()
    #: The rows of a wide table may be cases with features, or recordings.
    AMBIGUOUS_LAYOUT = auto()
    #: A channel is constant for most of its length, or has no finite sample.
    FLAT_SIGNAL = auto()
    #: Some samples of a channel are NaN or infinite.
    MISSING_SAMPLES = auto()
    #: Many samples of a channel are at its highest or lowest value.
    CLIPPED_SIGNAL = auto()


class Problem(str):
    """A message with a `kind`. As a ``str``, it prints, joins and serialises as its message.

    >>> problem = Problem(ProblemKind.TRUNCATED, "The file is truncated.")
    >>> problem, problem.kind.name
    ('The file is truncated.', 'TRUNCATED')
    """

    __slots__ = ("kind",)
    kind: ProblemKind

    def __new__(cls, kind: ProblemKind, message: str) -> Self:
        """Create a problem of category `kind`."""
        problem = super().__new__(cls, message)
        problem.kind = kind
        return problem

    def __reduce__(self) -> tuple[type[Self], tuple[ProblemKind, str]]:
        return type(self), (self.kind, str(self))


def has_problem(problems: Iterable[Problem], kind: ProblemKind) -> bool:
    """Return whether any of `problems` is of category `kind`."""
    return any(problem.kind is kind for problem in problems)
