"""Scoring of a trained model on labelled data."""

from collections.abc import Sequence

from faultsift.diagnoser.batch import Batch
from faultsift.diagnoser.diagnoser import Diagnoser
from faultsift.errors import InputError
from faultsift.evaluation.result import Cases, Evaluation, compute_evaluation
from faultsift.io.digests import compute_file_digest, compute_source_digests
from faultsift.parallel import parallel_map
from faultsift.text import format_list, normalize_label
from faultsift.training.labels import LabelRequirements, encode_labels, encode_units, find_class


def score_batch(batch: Batch, *, healthy: str | None, seed: int) -> Evaluation:
    """Diagnose `batch` and score its labelled cases. A refused case counts as incorrect."""
    model, ground_truth = batch.model, batch.read_ground_truth()
    indices = [index for index, label in enumerate(ground_truth.labels) if label]
    if not indices:
        raise InputError(
            "The data has no labels to score against. Give a manifest with a 'label' column or a "
            "subdirectory for each label, or use 'faultsift diagnose'."
        )

    def select_labelled[T](values: Sequence[T]) -> tuple[T, ...]:
        return tuple(values[index] for index in indices)

    y_true, healthy = _map_labels_to_classes(model, select_labelled(ground_truth.labels), healthy)
    verdicts = select_labelled(batch.diagnose())
    names = tuple(f"row {verdict.row}" if verdict.row else verdict.file for verdict in verdicts)
    unlabelled_count = len(ground_truth.labels) - len(indices)
    problems: dict[str, Sequence[object]] = {
        "The model was trained on these files, so the score is optimistically biased": (
            _find_training_files(batch)
        ),
        "The model does not have these classes, so they count as incorrect": sorted(
            set(y_true) - set(model.classes)
        ),
        "Refused, and counted as incorrect": [
            name
            for name, verdict in zip(names, verdicts, strict=True)
            if verdict.status == "refused"
        ],
        "Cases excluded for having no label": [unlabelled_count] if unlabelled_count else [],
    }
    warnings = [f"{title}: {format_list(items)}." for title, items in problems.items() if items]
    units = tuple(unit or None for unit in select_labelled(ground_truth.units))
    cases = Cases(
        name=names,
        unit=units,
        group=tuple(encode_units(units, [], warnings).tolist() if any(units) else indices),
        truth=y_true,
        predicted=tuple(verdict.label for verdict in verdicts),
        status=tuple(verdict.status for verdict in verdicts),
        probability=tuple(
            max(verdict.probabilities.values(), default=None) for verdict in verdicts
        ),
        healthy_probability=tuple(verdict.probabilities.get(healthy) for verdict in verdicts)
        if healthy
        else (),
        conditions={
            name: select_labelled(values) for name, values in ground_truth.conditions.items()
        },
    )
    split = "unit" if any(units) else ground_truth.split
    return compute_evaluation(
        cases, model.classes, split, healthy=healthy, warnings=warnings, seed=seed
    )


def _map_labels_to_classes(
    model: Diagnoser, labels: Sequence[str], healthy: str | None
) -> tuple[tuple[str, ...], str | None]:
    """Return `labels` and the healthy class as spelled in ``model.classes``."""
    if model.is_healthy_only:
        encoded = encode_labels(labels, LabelRequirements(healthy, healthy_only=True), "The data")
        return tuple(encoded.names[index] for index in encoded.labels), model.healthy
    class_names = {normalize_label(name): name for name in model.classes}
    mapping = {label: class_names.get(normalize_label(label), label) for label in set(labels)}
    healthy = model.healthy if healthy is None else find_class(healthy, model.classes)
    return tuple(mapping[label] for label in labels), healthy


def _find_training_files(batch: Batch) -> list[str]:
    """Return the names of the inputs whose SHA-256 is in the model's provenance."""
    training_digests = set(batch.model.provenance.data_hashes.values())
    source_digests = parallel_map(compute_source_digests, batch.sources)
    return [
        source.name
        for source, digests in zip(batch.sources, source_digests, strict=True)
        if training_digests.intersection(digests)
    ] + [str(path) for path in batch.table_paths if compute_file_digest(path) in training_digests]
