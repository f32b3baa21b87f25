"""The fleet report: units ranked by urgency, each with its reason, trends and waterfall."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from faultsift.analysis.results import BEARING_FAULTS
from faultsift.fleet.database import FleetDatabase
from faultsift.fleet.formatting import describe_rul, describe_time_to_limit
from faultsift.fleet.records import Alarm, Repair, Trend, Unit, UnitStatus, Waterfall
from faultsift.fleet.rules import VELOCITY, get_indicator_label
from faultsift.fleet.times import format_time
from faultsift.parallel import parallel_map
from faultsift.report.document import Report, has_simulated_paths, render_report
from faultsift.report.figures import RenderedFigure, render_figure
from faultsift.report.fleet_plots import plot_trend, plot_waterfall

#: The most urgent units get plots. Each takes about a quarter of a second and 100 kB.
MAX_DETAIL_COUNT = 20
_TREND_COUNT, _MAX_ALARM_COUNT = 2, 6
_FIGURE_HEIGHT = 2.5
_OVERALL_INDICATORS = ("rms", VELOCITY)


@dataclass(frozen=True)
class _UnitDetails:
    status: UnitStatus
    unit: Unit
    trends: list[Trend]
    #: By the title of their kind.
    waterfalls: dict[str, Waterfall]
    open_alarms: list[Alarm]
    repairs: list[Repair]


def render_fleet_report(fleet: FleetDatabase, statuses: Sequence[UnitStatus]) -> Report:
    """Render the report for `statuses`, which are those of `fleet` in order of urgency."""
    units = {unit.name: unit for unit in fleet.get_units()}
    measured = [status for status in statuses if status.measurement_count]
    details = [
        _load_details(fleet, status, units[status.unit]) for status in measured[:MAX_DETAIL_COUNT]
    ]
    helpers: dict[str, Any] = {
        function.__name__: function
        for function in (describe_rul, describe_time_to_limit, format_time, get_indicator_label)
    }
    return render_report(
        "fleet.html",
        "Fleet report",
        statuses=statuses,
        counts=Counter(status.state for status in statuses),
        details=zip(details, parallel_map(_render_figures, details, picklable=True), strict=True),
        omitted_count=len(measured[MAX_DETAIL_COUNT:]),
        max_alarm_count=_MAX_ALARM_COUNT,
        simulated=has_simulated_paths(entry.file for entry in fleet.search_measurements()),
        **helpers,
    )


def _load_details(fleet: FleetDatabase, status: UnitStatus, unit: Unit) -> _UnitDetails:
    titles = {"spectrum": "Spectrum", "envelope": "Envelope spectrum"}
    waterfalls = {
        titles[kind]: waterfall
        for kind in (reversed(titles) if status.fault in BEARING_FAULTS else titles)
        if (waterfall := fleet.get_waterfall(unit.name, kind=kind))
    }
    trends = _select_trends(fleet.get_trends(unit.name), status)
    alarms = fleet.get_alarms(unit.name, open_only=True)
    alarms.sort(key=lambda alarm: alarm.level != "alarm")
    return _UnitDetails(status, unit, trends, waterfalls, alarms, fleet.get_repairs(unit.name))


def _render_figures(details: _UnitDetails) -> list[RenderedFigure]:
    repair_times = [repair.time for repair in details.repairs]
    render = partial(render_figure, height=_FIGURE_HEIGHT)
    trend_figures = [
        render(
            _get_title(trend),
            partial(plot_trend, trend=trend, repair_times=repair_times),
            caption=_get_caption(trend),
        )
        for trend in details.trends
    ]
    return trend_figures + [
        render(f"{title}, channel {item.channel}", partial(plot_waterfall, waterfall=item))
        for title, item in details.waterfalls.items()
    ]


def _select_trends(trends: Sequence[Trend], status: UnitStatus) -> list[Trend]:
    """Return the trend that the status cites, then that of its next limit or an overall level."""
    limit = status.time_to_limit or {}
    preferred = [
        (status.channel, status.indicator),
        (limit.get("channel"), limit.get("indicator")),
        *((status.channel, indicator) for indicator in _OVERALL_INDICATORS),
    ]

    def get_rank(trend: Trend) -> int:
        key = (trend.channel or None, trend.indicator)
        return preferred.index(key) if key in preferred else len(preferred)

    return sorted(trends, key=get_rank)[:_TREND_COUNT]


def _get_caption(trend: Trend) -> str:
    if trend.indicator in (*_OVERALL_INDICATORS, "novelty") or not any(trend.baseline):
        return "With the lowest thresholds that apply."
    return "An alarm also needs a confirmed finding."


def _get_title(trend: Trend) -> str:
    label = get_indicator_label(trend.indicator)
    return label[0].upper() + label[1:] + (f", channel {trend.channel}" if trend.channel else "")
