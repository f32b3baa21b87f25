"""A project's model versions: whether one is stale, and how two compare."""

import json
from collections import Counter
from dataclasses import dataclass
from typing import Literal

from faultsift.evaluation.result import Evaluation
from faultsift.service.projects.store import INPUTS_FILENAME, Project, TrainingInputs
from faultsift.text import format_count

#: The p-value of the sign test below which a difference counts as clear.
_SIGNIFICANCE_LEVEL = 0.05


@dataclass(frozen=True)
class CaseOutcome:
    """The cross-validated prediction for one case."""

    true_label: str
    predicted: str | None
    status: str
    #: The index of the unit or recording that was held out with the case.
    group: int

    @property
    def score(self) -> int:
        """1 if correct, -1 if incorrect, and 0 if the model gave no confident verdict."""
        return 0 if self.status != "ok" else 1 if self.predicted == self.true_label else -1


@dataclass(frozen=True)
class VersionComparison:
    """Two versions on the cases that both were cross-validated on, with equal true labels."""

    common_count: int
    #: The name, old outcome and new outcome of each case whose score changed.
    improved: list[tuple[str, CaseOutcome, CaseOutcome]]
    worsened: list[tuple[str, CaseOutcome, CaseOutcome]]
    #: The cases that are new, or have a new true label.
    added: list[tuple[str, CaseOutcome]]
    #: Whether the difference is significant, counting each held-out group once.
    is_clear: bool
    #: Whether both versions held out the same kind of group.
    is_same_protocol: bool

    @property
    def direction(self) -> Literal["better", "worse", "equal"]:
        balance = len(self.improved) - len(self.worsened)
        return "better" if balance > 0 else "worse" if balance < 0 else "equal"


def describe_data_changes(project: Project, version: int, until: int | None = None) -> str:
    """Describe how the data changed from `version` to `until` or to now, or return ``""``."""
    old = _read_inputs(project, version)
    new = project.describe_inputs() if until is None else _read_inputs(project, until)
    if old is None or new is None or old == new:
        return ""
    if project.record.table_name:
        return "the table or its columns changed"
    changed = [key for key in old.keys() & new.keys() if old[key] != new[key]]
    relabelled_count = sum(old[key][0] != new[key][0] for key in changed)
    counts = {
        "added": len(new.keys() - old.keys()),
        "removed": len(old.keys() - new.keys()),
        "relabelled": relabelled_count,
        "edited": len(changed) - relabelled_count,
    }
    return ", ".join(
        f"{format_count(count, 'recording')} {verb}" for verb, count in counts.items() if count
    )


def compare_evaluations(old: Evaluation, new: Evaluation) -> VersionComparison:
    """Compare the held-out predictions of two versions, case by case."""
    from scipy.stats import binomtest

    old_cases, new_cases = _index_cases(old), _index_cases(new)
    pairs = [(key[0], old_cases[key], case) for key, case in new_cases.items() if key in old_cases]
    group_changes: Counter[int] = Counter()
    for _, before, after in pairs:
        group_changes[after.group] += after.score - before.score
    signs = [change > 0 for change in group_changes.values() if change]
    return VersionComparison(
        common_count=len(pairs),
        improved=[pair for pair in pairs if pair[2].score > pair[1].score],
        worsened=[pair for pair in pairs if pair[2].score < pair[1].score],
        added=[(key[0], case) for key, case in new_cases.items() if key not in old_cases],
        is_clear=bool(signs) and binomtest(sum(signs), len(signs)).pvalue < _SIGNIFICANCE_LEVEL,
        is_same_protocol=(old.split, old.held_out) == (new.split, new.held_out),
    )


def _index_cases(evaluation: Evaluation) -> dict[tuple[str, str, int], CaseOutcome]:
    """Index by name, true label and occurrence: a file may give several recordings."""
    cases, occurrences = {}, Counter[str]()
    for case in evaluation.cases.to_records():
        occurrences[case["name"]] += 1
        cases[case["name"], case["truth"], occurrences[case["name"]]] = CaseOutcome(
            case["truth"], case["predicted"], case["status"], case["group"]
        )
    return cases


def _read_inputs(project: Project, version: int) -> TrainingInputs | None:
    path = project.get_model_directory(version) / INPUTS_FILENAME
    return json.loads(path.read_bytes()) if path.is_file() else None
