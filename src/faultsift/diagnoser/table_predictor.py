"""The verdicts for the rows of a table."""

import math
import os
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import numpy as np

from faultsift import io
from faultsift.data import Floats, Indices, Recording
from faultsift.diagnoser.anomaly import AnomalyDetector, AnomalyPredictions, explain_anomaly_scores
from faultsift.diagnoser.input_checks import RangeCheck
from faultsift.diagnoser.log_state import LogState, MonitorState, UnitState
from faultsift.diagnoser.predictions import Predictions, Violation
from faultsift.diagnoser.predictors import Predictor
from faultsift.diagnoser.row_reasons import RowExplainer
from faultsift.diagnoser.verdict import Verdict
from faultsift.errors import InputError
from faultsift.features.tabular.extractor import TableFeatureExtractor
from faultsift.features.tabular.history import HISTORY_ROWS
from faultsift.features.tabular.row_order import parse_row_times, sort_rows_by_time
from faultsift.parallel import limit_blas_threads
from faultsift.text import format_list, normalize_label

if TYPE_CHECKING:
    from faultsift.io import Table


class TablePredictor(Predictor[TableFeatureExtractor]):
    """Returns one verdict for each row of a table."""

    is_tabular = True

    def diagnose(self, data: Any, *, spectra: bool = False) -> list[Verdict]:
        return self.diagnose_log(data, None)[0]

    def diagnose_log(self, data: Any, state: LogState | None) -> tuple[list[Verdict], LogState]:
        """Return the verdicts for the rows that follow `state`, and the state after them."""
        table = _open_table(data)
        values, row_problems = self.extractor.extract(table)
        category_problems = self.extractor.find_unknown_categories(table)
        file, units, times = (
            str(table.path),
            self.extractor.read_units(table),
            parse_row_times(table),
        )
        unit_states = dict(state.units) if state and state.model_id == self.model_id else {}

        def get_row_fields(row: int) -> dict[str, Any]:
            return {"row": row + 1, "unit": units[row] or None, "time": times[row]}

        verdicts = {
            row: self.make_refusal(file, problem, **get_row_fields(row))
            for row, problem in row_problems.items()
        }
        order = sort_rows_by_time(table)
        for unit, rows in self._split_by_unit(
            order[~np.isin(order, list(verdicts))], units
        ).items():
            first_time, last_time = (_to_timestamp(times[row]) for row in rows[[0, -1]])
            previous = _get_preceding_state(unit_states.get(unit), first_time)
            features = values[rows]
            with limit_blas_threads():
                if isinstance(self.decision_model, AnomalyDetector):
                    detector = self.decision_model.select_unit(unit)
                    predictions, unit_state = _continue_log(detector, features, last_time, previous)
                    unit_states |= {unit: unit_state} if any(unit_state.monitors) else {}
                else:
                    if self.extractor.has_history:
                        features, unit_states[unit] = self._continue_history(
                            features, last_time, previous
                        )
                    predictions = self.decision_model.predict(features, np.arange(len(rows)))
                predictions = self._check_rows(predictions, features, rows, category_problems)
            reasons = self._explain_rows(predictions, features)
            for case, (row, reason) in enumerate(zip(rows.tolist(), reasons, strict=True)):
                fields = get_row_fields(row)
                verdicts[row] = self._make_verdict(file, predictions, case, reason, **fields)
        next_state = LogState(model_id=self.model_id, units=unit_states)
        return [verdicts[row] for row in range(len(values))], next_state

    def _continue_history(
        self, values: Floats, last_time: float | None, state: UnitState | None
    ) -> tuple[Floats, UnitState]:
        """Return the features of the rows `values`, which follow `state`, and the next state."""
        preceding = state.rows if state else []
        if any(len(row) != values.shape[1] for row in preceding):
            raise InputError(
                f"state must have rows of {values.shape[1]} values, so it is corrupt. "
                "Omit it to start the log anew."
            )
        log = np.vstack([np.array(preceding, float).reshape(-1, values.shape[1]), values])
        tail = log[1 - HISTORY_ROWS :]
        rows = [[None if math.isnan(value) else value for value in row] for row in tail.tolist()]
        next_state = UnitState(monitors=[], rows=rows, last_time=last_time)
        return self.extractor.append_history(log)[len(preceding) :], next_state

    def _split_by_unit(self, rows: Indices, units: Sequence[str]) -> dict[str, Indices]:
        """Group `rows` by normalised unit name for a sequential model, and otherwise under ""."""
        if not (self.decision_model.is_sequential or self.extractor.has_history):
            return {"": rows} if len(rows) else {}
        rows_by_unit: dict[str, list[int]] = {}
        for row in rows.tolist():
            rows_by_unit.setdefault(units[row], []).append(row)
        return {normalize_label(unit): np.array(indices) for unit, indices in rows_by_unit.items()}

    def _check_rows(
        self, predictions: Predictions, values: Floats, rows: Indices, problems: dict[int, str]
    ) -> Predictions:
        """Add the violations of the model's checks, and the `problems` of the table's `rows`."""
        mask = np.isin(rows, list(problems))
        violation = Violation("unknown-category", mask, lambda case: problems[rows[case]])
        return self.decision_model.check_predictions(
            predictions, values, np.arange(len(rows)), self.extractor.names(), self.classes
        ).with_violations([violation] if mask.any() else [])

    def _explain_rows(self, predictions: Predictions, values: Floats) -> list[str]:
        model, descriptions = self.decision_model, self.extractor.describe_features()
        features = [descriptions[column] for column in model.columns]
        names, selected = self.extractor.names(), values[:, model.columns]
        ranges = next((check for check in model.checks if isinstance(check, RangeCheck)), None)
        if isinstance(predictions, AnomalyPredictions):
            physical_units = [feature.physical_unit for feature in features]
            used_names = [names[column] for column in model.columns]
            reasons = explain_anomaly_scores(predictions, used_names, physical_units)
        elif ranges:
            reasons = RowExplainer(
                features, self.classes, model.centres, ranges.usual_lows, ranges.usual_highs
            ).explain_rows(predictions, selected)
        else:
            reasons = model.explain_predictions(predictions, values, names, self.classes)
        for case in np.flatnonzero(np.isnan(selected).any(axis=1)).tolist():
            if predictions.get_status(case) == "ok":
                missing = (names[column] for column in model.columns[np.isnan(selected[case])])
                reasons[case] += f" Not checked, having no value: {format_list(missing)}."
        return reasons


def _open_table(data: Any) -> Table:
    if isinstance(data, Recording):
        raise InputError("This model was trained on a table, but data is a Recording.")
    if isinstance(data, str | os.PathLike):
        return io.read_table(data)
    return data if isinstance(data, io.Table) else io.table_from_frame(data)


def _to_timestamp(time: datetime | float | None) -> float | None:
    return (
        time.replace(tzinfo=time.tzinfo or UTC).timestamp() if isinstance(time, datetime) else time
    )


def _get_preceding_state(state: UnitState | None, first_time: float | None) -> UnitState | None:
    """Return `state`, or ``None`` if the new rows begin before its end and so start a new log."""
    if state and first_time is not None and state.last_time is not None:
        return None if first_time < state.last_time else state
    return state


def _continue_log(
    detector: AnomalyDetector, values: Floats, last_time: float | None, state: UnitState | None
) -> tuple[Predictions, UnitState]:
    """Score one unit's rows, which follow `state`."""
    monitors = detector.get_monitors()
    stored_states = state.monitors if state else [None] * len(monitors)
    if len(stored_states) != len(monitors):
        raise InputError(
            f"state has {len(stored_states)} monitors for a unit that has {len(monitors)}, so it "
            "is corrupt. Omit it to start the log anew."
        )
    states = [
        stored.to_stream_state(len(monitor.activity)) if stored else None
        for stored, monitor in zip(stored_states, monitors, strict=True)
    ]
    predictions = detector.predict(values, np.arange(len(values)), states)
    monitor_states = [
        MonitorState.from_stream_state(stream) if stream else None for stream in predictions.states
    ]
    return predictions, UnitState(monitors=monitor_states, last_time=last_time)
