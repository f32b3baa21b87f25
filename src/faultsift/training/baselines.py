"""Expansion of the `recipes` and `baselines` arguments of `compare` into recipes."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, get_args

from faultsift.errors import InputError
from faultsift.models.fitted.kernel import KERNELS
from faultsift.optimize import METHODS
from faultsift.recipes import Changes, Recipe, RecipeLike, load_recipe
from faultsift.recipes.loading import parse_changes
from faultsift.tuning.learners import BaselineName, TunedLearner

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

#: An optimiser, a model kind, a kernel or ``no-kpca``, several of these joined by ``+``, or a
#: scikit-learn classifier.
type Baseline = str | BaseEstimator

#: The recipe whose features a baseline reads if no other is named.
DEFAULT_BASE_RECIPE = "classic"
_MODEL_KINDS = ("svm", "elm", "twin-elm", *get_args(BaselineName))
_OPTIMIZERS = (*METHODS, "none")
_NO_KPCA = "no-kpca"


def to_entry_list(entries: Any) -> list[Any]:
    """Return a list of the recipes or baselines in `entries`, which may be one or ``None``."""
    if entries is None:
        return []
    # A Recipe and an ensemble estimator are iterable, but each is one entry.
    is_single = isinstance(entries, str | Recipe) or hasattr(entries, "fit")
    return [entries] if is_single or not isinstance(entries, Iterable) else list(entries)


@dataclass(frozen=True)
class Candidate:
    """A recipe to compare, and the swept settings that it was given."""

    recipe: Recipe
    sweep: dict[str, Any]


def expand_baselines(
    entry: RecipeLike | Baseline,
    changes: Changes,
    budget: int,
    baselines: bool | list[Baseline],
    sweep: dict[str, Any],
) -> list[Candidate]:
    """Return the recipe `entry` followed by its baselines, or the one baseline that it names.

    All have the same windows and feature steps. The ``model`` keys of `sweep` apply to `entry`
    alone, and its other keys to the baselines too. `changes` and `sweep` override `budget`.
    """
    base, baseline = _split_entry(entry)
    model_sweep = {key: value for key, value in sweep.items() if key.split(".")[0] == "model"}
    shared_sweep = {key: value for key, value in sweep.items() if key not in model_sweep}
    recipe = load_recipe(base, changes)
    if shared_sweep:
        recipe = load_recipe(recipe, shared_sweep)
    _check_has_classes(recipe)
    budget = dict(parse_changes(changes)).get("model.budget", budget)
    recipe = _set_budget(recipe, budget)
    primary = recipe if baseline is None else _make_baseline(recipe, baseline)
    if model_sweep:
        if not isinstance(baseline, str | None):
            raise InputError(
                f"--sweep {next(iter(model_sweep))} does not apply to a scikit-learn classifier. "
                "List one classifier for each value instead."
            )
        # A change of kind resets the other keys, so it is applied first.
        keys = sorted(model_sweep, key=lambda key: key not in ("model", "model.kind"))
        primary = load_recipe(primary, {key: model_sweep[key] for key in keys})
        _check_has_classes(primary)
    candidates = [Candidate(_set_budget(primary, sweep.get("model.budget", budget)), sweep)]
    if isinstance(baselines, bool):
        baselines = list(recipe.baselines) if baselines else []
    for listed in baselines if baseline is None else ():
        candidates.append(
            Candidate(_set_budget(_make_baseline(recipe, listed), budget), shared_sweep)
        )
    return candidates


def _check_has_classes(recipe: Recipe) -> None:
    if recipe.is_healthy_only:
        raise InputError(
            f"Recipe {recipe.name!r} has no fault classes, so it cannot be compared. Use train."
        )


def _set_budget(recipe: Recipe, budget: int) -> Recipe:
    is_tuned = isinstance(recipe.model, TunedLearner)
    return load_recipe(recipe, {"model.budget": budget}) if is_tuned else recipe


def _split_entry(entry: RecipeLike | Baseline) -> tuple[RecipeLike, Baseline | None]:
    """Return the base recipe and the baseline, if any, of an entry such as ``valve-leak/pso``."""
    if isinstance(entry, str):
        base, _, name = entry.rpartition("/")
        is_baseline = set(name.split("+")) <= {*_MODEL_KINDS, *_OPTIMIZERS, *KERNELS, _NO_KPCA}
        return (base or DEFAULT_BASE_RECIPE, name) if is_baseline else (entry, None)
    return (DEFAULT_BASE_RECIPE, entry) if hasattr(entry, "fit") else (entry, None)


def _make_baseline(recipe: Recipe, baseline: Baseline) -> Recipe:
    """Apply each part of a `baseline` such as ``hlo+mix``. ``svm`` gives an untuned SVM."""
    if not isinstance(baseline, str):
        from faultsift.training.estimator_baseline import EstimatorLearner, check_classifier

        check_classifier(baseline)
        name = f"{recipe.name}/{type(baseline).__name__}"
        # model_copy skips validation: the schema admits only models that a file can store.
        return recipe.model_copy(
            update={"name": name, "model": EstimatorLearner(estimator=baseline)}
        )
    result = load_recipe(recipe, {"name": f"{recipe.name}/{baseline}"})
    # A model kind replaces all model settings, so it is applied first.
    for part in sorted(baseline.split("+"), key=lambda part: part not in _MODEL_KINDS):
        changes: dict[str, Any]
        if part in _OPTIMIZERS:
            changes = {"model.optimizer": part}
        elif part in KERNELS:
            changes = {"model.kernel": part}
        elif part == _NO_KPCA:
            kept = [item.model_dump() for item in recipe.transforms if item.kind != "kernel-pca"]
            changes = {"transforms": kept}
        else:
            changes = {"model": {"kind": part} | ({"optimizer": "none"} if part == "svm" else {})}
        result = load_recipe(result, changes)
    return result
