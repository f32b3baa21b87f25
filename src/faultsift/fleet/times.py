"""The stored form of a time, which is either a date or a number such as operating hours."""

from datetime import UTC, datetime
from typing import NamedTuple, Self

from faultsift.data.dates import parse_time
from faultsift.errors import InputError
from faultsift.fleet.records import Time

SECONDS_PER_HOUR = 3600


class TimeValue(NamedTuple):
    """A time as a sortable number, and as text if it is a date."""

    #: POSIX seconds, where a date without a UTC offset counts as UTC; or the user's number.
    number: float
    iso_date: str | None

    @classmethod
    def parse(cls, time: object, name: str = "time") -> Self:
        """Convert a date, a number, or the text of either.

        >>> TimeValue.parse("1970-01-02"), TimeValue.parse("12.5").number
        (TimeValue(number=86400.0, iso_date='1970-01-02T00:00:00'), 12.5)
        """
        try:
            value = parse_time(time)
        except InputError as error:
            raise InputError(f"{name}: {error}") from error
        if not isinstance(value, datetime):
            return cls(value, None)
        return cls(value.replace(tzinfo=value.tzinfo or UTC).timestamp(), value.isoformat())

    @property
    def is_date(self) -> bool:
        return self.iso_date is not None

    def to_time(self) -> Time:
        return self.number if self.iso_date is None else datetime.fromisoformat(self.iso_date)

    def __str__(self) -> str:
        return format_time(self.to_time())


def format_time(time: Time | None) -> str:
    """Format a time for a sentence or a table."""
    if isinstance(time, datetime):
        return time.isoformat(" ", "seconds" if time.second else "minutes")
    return "-" if time is None else f"{time:.10g}"


def get_current_timestamp() -> str:
    """Return the current time in ISO 8601, in UTC."""
    return datetime.now(UTC).isoformat(timespec="seconds")
