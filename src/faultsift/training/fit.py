"""Cross-validation and the final fit of one recipe, assembled into a `Diagnoser`."""

import platform
from dataclasses import dataclass
from importlib.metadata import version

from faultsift.diagnoser.diagnoser import Diagnoser, Provenance
from faultsift.errors import InputError
from faultsift.recipes import Recipe, to_toml
from faultsift.training.audit import make_recommendations
from faultsift.training.cross_validation import cross_validate, make_outer_folds
from faultsift.training.dataset import Dataset
from faultsift.version import __version__


@dataclass(frozen=True, eq=False)
class TrainingRun:
    """A model with the recipe and dataset that produced it, for the training report."""

    model: Diagnoser
    recipe: Recipe
    dataset: Dataset


def get_training_run(model: Diagnoser) -> TrainingRun | None:
    """Return the training run of `model`, or ``None`` if it was loaded, unpickled or copied."""
    training_inputs = getattr(model, "training_inputs", None)
    return TrainingRun(model, *training_inputs) if training_inputs else None


def fit_diagnoser(
    dataset: Dataset,
    recipe: Recipe,
    *,
    seed: int,
    hold_out: str | None = None,
    deadline: float | None = None,
    max_escape_rate: float | None = None,
) -> Diagnoser:
    """Cross-validate `recipe`, fit it to all of `dataset`, and drop the unused feature steps."""
    if max_escape_rate and (dataset.healthy is None or len(set(dataset.table.labels)) < 2):
        raise InputError(
            "--max-escape-rate needs examples of faults, and the name of the class that passes. "
            "Give that class with --healthy."
        )
    folds = make_outer_folds(dataset, recipe.validation.folds, seed, hold_out)
    evaluation, (final_fit, *_) = cross_validate(
        dataset, recipe, folds, seed=seed, deadline=deadline, max_escape_rate=max_escape_rate
    )
    assert final_fit.model
    extractor, columns = dataset.extractor.select_columns(final_fit.model.columns)
    model = Diagnoser(
        recipe=recipe.name,
        classes=dataset.table.classes,
        healthy=dataset.healthy,
        layout=extractor,
        judge=final_fit.model.with_column_indices(columns),
        evaluation=evaluation,
        advice=tuple(make_recommendations(dataset, evaluation)),
        notes=tuple(dataset.notes),
        tuning=final_fit.details,
        provenance=Provenance(
            recipe_toml=to_toml(recipe),
            seed=seed,
            versions={
                "faultsift": __version__,
                "python": platform.python_version(),
                **{name: version(name) for name in ("numpy", "scipy", "numba", "scikit-learn")},
            },
            data_hashes=dataset.hashes,
        ),
    ).with_model_id()
    object.__setattr__(model, "training_inputs", (recipe, dataset))  # The model is frozen.
    return model
