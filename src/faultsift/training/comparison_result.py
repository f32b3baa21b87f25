"""The result of one recipe in a comparison, and the grouping of such results."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np

from faultsift.evaluation.result import Evaluation
from faultsift.training.sweep import format_settings

#: A difference from the best score is statistically significant below this p-value.
SIGNIFICANCE_LEVEL = 0.05

_AVERAGED_SCORES = ("balanced_accuracy", "interval", "macro_precision", "macro_recall", "macro_f1")


@dataclass(frozen=True)
class RecipeResult:
    """The cross-validated result of one recipe or baseline, at one point of a sweep."""

    #: A baseline is named after the recipe whose features it reads, as in ``valve-leak/pso``.
    #: Different recipes with the same name get the suffixes `` (2)``, `` (3)`` and so on.
    #: Swept settings follow in brackets.
    recipe: str
    #: One for each repeat.
    evaluations: tuple[Evaluation, ...]
    #: The duration of feature extraction, which may have been cached, and of the fastest repeat.
    seconds: float
    #: The p-value of the difference from the best recipe. ``None`` for the best recipe.
    p_value: float | None = None
    #: The value of each swept key.
    sweep: dict[str, Any] = field(default_factory=dict)
    #: The value of each condition in `per`. Results are ranked within equal conditions.
    conditions: dict[str, str] = field(default_factory=dict)
    #: The best inner ``error`` after each number of ``evaluations``, averaged over all searches.
    convergence: dict[str, list[float]] | None = field(default=None, repr=False)

    @property
    def evaluation(self) -> Evaluation:
        """The evaluation of the first repeat."""
        return self.evaluations[0]

    @property
    def scores(self) -> list[float]:
        """The balanced accuracy of each repeat."""
        return [evaluation.balanced_accuracy or 0.0 for evaluation in self.evaluations]

    @property
    def mean(self) -> float:
        """The mean of `scores`, by which results are ranked."""
        return float(np.mean(self.scores))

    @property
    def std(self) -> float | None:
        """The sample standard deviation of `scores`, or ``None`` for one repeat."""
        return float(np.std(self.scores, ddof=1)) if len(self.evaluations) > 1 else None

    @property
    def behind_leader(self) -> bool:
        """Whether the difference from the best recipe is statistically significant."""
        return self.p_value is not None and self.p_value < SIGNIFICANCE_LEVEL

    @property
    def edge(self) -> str:
        """The significance of the difference from the best recipe, as text."""
        if self.p_value is None:
            return "leader"
        significance = "significant" if self.behind_leader else "not significant"
        return f"{significance} (p = {self.p_value:.2g})"

    def average_repeats(self) -> Evaluation:
        """Return `evaluation` with its macro scores and interval averaged over the repeats."""
        columns = {
            name: [getattr(item, name) for item in self.evaluations] for name in _AVERAGED_SCORES
        }
        means = {
            name: np.mean(column, axis=0).tolist()
            for name, column in columns.items()
            if None not in column
        }
        return self.evaluation.model_copy(update=means)

    def to_dict(self) -> dict[str, Any]:
        """Return JSON-serialisable values, with the evaluation of the first repeat only."""
        names = ("recipe", "sweep", "conditions", "scores", "mean", "std", "seconds", "p_value")
        return {name: getattr(self, name) for name in (*names, "behind_leader", "convergence")} | {
            "evaluation": self.evaluation.to_dict()
        }


def group_by_conditions(results: Sequence[RecipeResult]) -> dict[str, list[RecipeResult]]:
    """Return `results` by their formatted conditions. The key is ``""`` without `per`."""
    groups = defaultdict(list)
    for result in results:
        groups[format_settings(result.conditions)].append(result)
    return dict(groups)


def collect_warnings(results: Sequence[RecipeResult]) -> list[str]:
    """Return the distinct warnings, with a prefix for those that not all conditions share."""
    by_conditions = {
        name: dict.fromkeys(
            text for result in group for item in result.evaluations for text in item.warnings
        )
        for name, group in group_by_conditions(results).items()
    }
    counts = Counter(chain.from_iterable(by_conditions.values()))
    messages = (
        text if counts[text] == len(by_conditions) else f"{name}: {text}"
        for name, texts in by_conditions.items()
        for text in texts
    )
    return list(dict.fromkeys(messages))


def list_swept_keys(results: Sequence[RecipeResult]) -> list[str]:
    """Return the distinct swept keys of `results`."""
    return list(dict.fromkeys(key for result in results for key in result.sweep))


def group_sweep_series(results: Sequence[RecipeResult], key: str) -> dict[str, list[RecipeResult]]:
    """Return the results that have the swept `key`, grouped by all their other settings."""
    series = defaultdict(list)
    for result in results:
        if key in result.sweep:
            series[_get_series_name(result, key)].append(result)
    return dict(series)


def _get_series_name(result: RecipeResult, key: str) -> str:
    """Return the name that the results which differ only in the swept `key` share."""
    name = result.recipe.removesuffix(f" [{format_settings(result.sweep)}]")
    others = {other: value for other, value in result.sweep.items() if other != key}
    return ", ".join(filter(None, [name, format_settings(others | result.conditions)]))
