"""Cross-validation of several recipes on the same folds, with paired significance tests."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import count
from typing import Any

import numpy as np

from faultsift.data import Indices
from faultsift.errors import InputError, RecipeError
from faultsift.evaluation.metrics import compute_permutation_p_value
from faultsift.evaluation.splits import Folds
from faultsift.io.names import natural_sort_key
from faultsift.progress import report_progress
from faultsift.recipes import Recipe
from faultsift.training.baselines import Candidate
from faultsift.training.comparison_result import RecipeResult, group_sweep_series, list_swept_keys
from faultsift.training.cross_validation import cross_validate, make_outer_folds
from faultsift.training.dataset import Dataset
from faultsift.training.sweep import format_settings

_MAX_SUBSETS = 100


@dataclass(frozen=True)
class Protocol:
    """The settings that all recipes of a comparison share."""

    seed: int
    hold_out: str | None = None
    repeats: int = 1
    #: The conditions whose combinations of values are each compared separately.
    per: Sequence[str] = ()

    @property
    def seeds(self) -> list[int]:
        """The seed of the folds and the models in each repeat."""
        return [(self.seed + repeat) % 2**31 for repeat in range(self.repeats)]


@dataclass(frozen=True, eq=False)
class _PreparedGroup:
    """The candidates that read one dataset, by unique name."""

    dataset: Dataset
    extraction_seconds: float
    candidates: dict[str, Candidate] = field(default_factory=dict)


def compare_recipes(
    candidate_groups: Sequence[Sequence[Candidate]],
    prepare_dataset: Callable[[Recipe], Dataset],
    protocol: Protocol,
    *,
    skip_inapplicable: bool,
) -> list[RecipeResult]:
    """Cross-validate every candidate, and return the results of each subset best first.

    The candidates of a group share the dataset that `prepare_dataset` returns for the first one.
    With `skip_inapplicable`, a `RecipeError` for any group but the first becomes a warning.
    """
    warnings: list[str] = []
    groups = _prepare_groups(candidate_groups, prepare_dataset, skip_inapplicable, warnings)
    n_folds = candidate_groups[0][0].recipe.validation.folds
    # Folds depend only on the items and the seed, so common items give identical folds.
    common_items = reduce(np.intersect1d, (np.unique(group.dataset.items) for group in groups))
    subsets = _split_by_conditions(groups[0].dataset, common_items, protocol.per, warnings)
    step_count = len(subsets) * protocol.repeats * sum(len(group.candidates) for group in groups)
    steps = count()
    results: list[RecipeResult] = []
    errors = []
    for conditions, items in subsets:
        try:
            subset_results = [
                replace(result, conditions=conditions)
                for group in groups
                for result in _cross_validate_group(
                    replace(group, dataset=group.dataset.select_items(items)),
                    n_folds,
                    protocol,
                    lambda: report_progress("Comparing", next(steps), step_count),
                )
            ]
        except InputError as error:
            if not conditions:
                raise
            errors.append(f"{format_settings(conditions)} could not be scored. {error}")
        else:
            results += _rank_results(subset_results, protocol.seed)
    if not results:
        raise InputError(f"--per: no value has enough data. {errors[0]}")
    warnings += [*errors, *_warn_ineffective_keys(results)]
    return [_add_warnings(result, warnings) for result in results]


def _prepare_groups(
    candidate_groups: Sequence[Sequence[Candidate]],
    prepare_dataset: Callable[[Recipe], Dataset],
    skip_inapplicable: bool,
    warnings: list[str],
) -> list[_PreparedGroup]:
    """Prepare each distinct dataset once, and assign each distinct candidate to one of them."""
    groups: dict[str, _PreparedGroup] = {}
    named: dict[str, Candidate] = {}
    for candidates in candidate_groups:
        recipe = candidates[0].recipe
        if (key := _get_dataset_key(recipe)) not in groups:
            start_time = time.perf_counter()
            try:
                dataset = prepare_dataset(recipe)
            except RecipeError as error:
                if not (skip_inapplicable and groups):
                    raise
                warnings.append(f"Recipe {recipe.name!r} was skipped. {error}")
                continue
            groups[key] = _PreparedGroup(dataset, time.perf_counter() - start_time)
        for candidate in candidates:
            if candidate not in named.values():
                name = next(name for name in _iter_names(candidate) if name not in named)
                named[name] = groups[key].candidates[name] = candidate
    return list(groups.values())


def _get_dataset_key(recipe: Recipe) -> str:
    """Return the settings that determine the dataset of `recipe`."""
    settings = recipe.model_dump_json(include={"windows", "features", "matrix", "symptoms"})
    return f"{settings} {recipe.selects_features}"


def _iter_names(candidate: Candidate) -> Iterator[str]:
    suffix = f" [{format_settings(candidate.sweep)}]" if candidate.sweep else ""
    yield candidate.recipe.name + suffix
    yield from (f"{candidate.recipe.name} ({number}){suffix}" for number in count(2))


def _split_by_conditions(
    dataset: Dataset, items: Indices, names: Sequence[str], warnings: list[str]
) -> list[tuple[dict[str, str], Indices]]:
    """Return each combination of values of the conditions `names`, with its `items`."""
    columns = [dataset.find_condition(name, "--per") for name in names]
    subsets = defaultdict(list)
    for item in items.tolist():
        subsets[tuple(column[item] for column in columns)].append(item)
    complete = sorted(filter(all, subsets), key=lambda values: list(map(natural_sort_key, values)))
    if not 1 <= len(complete) <= _MAX_SUBSETS:
        raise InputError(
            f"--per {', '.join(names)}: it has {len(complete)} distinct values, and each gets its "
            f"own model. Choose a condition with 1 to {_MAX_SUBSETS} values."
        )
    if excluded_count := len(items) - sum(len(subsets[values]) for values in complete):
        warnings.append(
            f"Excluded, having no value of {' or '.join(names)}: {excluded_count} of "
            f"{len(items)} {dataset.table.item_kind}s."
        )
    return [
        (dict(zip(names, values, strict=True)), np.array(subsets[values])) for values in complete
    ]


def _cross_validate_group(
    group: _PreparedGroup, n_folds: int, protocol: Protocol, report_step: Callable[[], None]
) -> Iterator[RecipeResult]:
    """Yield one result for each candidate of `group`."""
    dataset = group.dataset
    if len(np.unique(dataset.table.labels)) < 2:
        raise InputError("The data has only one class, and a comparison needs two or more.")
    folds_by_seed: dict[int, Folds] = {
        seed: make_outer_folds(dataset, n_folds, seed, protocol.hold_out) for seed in protocol.seeds
    }
    for name, candidate in group.candidates.items():
        evaluations, details, durations = [], [], []
        for seed, folds in folds_by_seed.items():
            report_step()
            start_time = time.perf_counter()
            evaluation, fits = cross_validate(
                dataset, candidate.recipe, folds, seed=seed, final=False
            )
            durations.append(time.perf_counter() - start_time)
            evaluations.append(evaluation)
            details += [fit.details for fit in fits]
        # The first repeat of the first candidate also imports and compiles the model's code.
        seconds = group.extraction_seconds + min(durations)
        convergence = _average_convergence(details)
        yield RecipeResult(
            name, tuple(evaluations), seconds, sweep=candidate.sweep, convergence=convergence
        )


def _average_convergence(details: Sequence[Mapping[str, Any]]) -> dict[str, list[float]] | None:
    """Return the mean curve of the searches in the tuning `details` of several fits."""
    searches = (search for fit in details for search in fit.get("classes", {"": fit}).values())
    curves = [curve for search in searches if (curve := search.get("convergence", {})).get("error")]
    if not curves:
        return None
    steps = max((curve["evaluations"] for curve in curves), key=len)
    errors = [np.interp(steps, curve["evaluations"], curve["error"]) for curve in curves]
    return {"evaluations": steps, "error": np.mean(errors, axis=0).tolist()}


def _rank_results(results: Sequence[RecipeResult], seed: int) -> list[RecipeResult]:
    best, *others = sorted(results, key=lambda result: -result.mean)
    return [best, *(replace(item, p_value=_compute_p_value(best, item, seed)) for item in others)]


def _compute_p_value(best: RecipeResult, other: RecipeResult, seed: int) -> float:
    """Run a paired permutation test on the cases that both results contain.

    Repeats test the same cases again, so they are averaged for each case, not counted as new ones.
    """
    best_outcomes, other_outcomes = _collect_outcomes(best), _collect_outcomes(other)
    if not (keys := [key for key in best_outcomes if key in other_outcomes]):
        return 1.0
    groups, best_rates = np.array([np.mean(best_outcomes[key], axis=0) for key in keys]).T
    return compute_permutation_p_value(
        np.unique([true_label for _, true_label, _ in keys], return_inverse=True)[1],
        best_rates,
        np.array([np.mean(other_outcomes[key], axis=0)[1] for key in keys]),
        np.unique(groups, return_inverse=True)[1],
        seed,
    )


def _collect_outcomes(result: RecipeResult) -> dict[tuple[str, str, int], list[tuple[int, bool]]]:
    """Return (group, is correct) in each repeat, by (name, true label, occurrence) of the case."""
    outcomes = defaultdict(list)
    for evaluation in result.evaluations:
        cases, occurrences = evaluation.cases, Counter[tuple[str, str]]()
        for name, true_label, group, is_correct in zip(
            cases.name, cases.truth, cases.group, cases.is_correct().tolist(), strict=True
        ):
            occurrences[name, true_label] += 1
            outcomes[name, true_label, occurrences[name, true_label]].append((group, is_correct))
    return outcomes


def _warn_ineffective_keys(results: Sequence[RecipeResult]) -> Iterator[str]:
    """Yield a warning for each swept key whose values all give the same predictions."""
    for key in list_swept_keys(results):
        series = group_sweep_series(results, key).values()
        varied = [[item.evaluation.cases for item in items] for items in series if len(items) > 1]
        if varied and all(item == cases[0] for cases in varied for item in cases):
            yield (
                f"Every value of {key} gave identical predictions. The setting may not apply: for "
                "example, a search overrides model.C, and only a polynomial kernel has a degree."
            )


def _add_warnings(result: RecipeResult, warnings: Sequence[str]) -> RecipeResult:
    evaluations = tuple(
        item.model_copy(update={"warnings": (*item.warnings, *warnings)})
        for item in result.evaluations
    )
    return replace(result, evaluations=evaluations)
