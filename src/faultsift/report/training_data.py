"""Collection of `TrainingReportData`. Nothing here affects the model or its score."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from faultsift.data import FeatureTable, Floats, Indices
from faultsift.diagnoser.decision import DecisionModel
from faultsift.diagnoser.diagnoser import Diagnoser
from faultsift.errors import InputError
from faultsift.evaluation.aggregation import aggregate_scores
from faultsift.features.extractor import SignalFeatureExtractor
from faultsift.features.steps.entropy import Entropy
from faultsift.features.steps.modes import ModeEntropy
from faultsift.features.steps.statistics import PacketEnergies
from faultsift.features.windows import compute_window_size, extract_windows, resample_windows
from faultsift.models.scaling import fit_mean_imputer, fit_standard_scaler
from faultsift.recipes import Recipe
from faultsift.report.breakdown import rank_misclassifications
from faultsift.report.data import (
    AnomalyScores,
    Decomposition,
    RowsByClass,
    SignalExcerpt,
    TrainingReportData,
)
from faultsift.report.formatting import truncate_middle
from faultsift.report.signal_excerpt import extract_excerpt
from faultsift.training.dataset import Dataset
from faultsift.tuning.transforms import KernelPca, fit_transforms

#: Approximate sizes of the class-balanced samples for statistics and for embeddings.
_SAMPLE_ROWS, _EMBEDDING_ROWS = 4000, 600
#: Maximum number of classes with signal panels, and of classes that share one plot.
_MAX_PLOTTED_CLASSES, _MAX_OVERLAID_CLASSES = 24, 12
_MAX_RANKED_FEATURES = 10
_MAX_DISTRIBUTIONS = 3
_MAX_MISCLASSIFIED = 2
_MAX_CORRELATION_COLUMNS = 60
_MAX_CHANNELS = 2


def collect_report_data(model: Diagnoser, recipe: Recipe, dataset: Dataset) -> TrainingReportData:
    """Return the report data for `dataset`. Recordings that cannot be read again are skipped."""
    table, extractor = dataset.table, dataset.extractor
    model_columns = _find_model_columns(model, dataset)
    rows = _sample_balanced_rows(table.labels, _SAMPLE_ROWS)
    sample = table.take_rows(rows)
    imputed = fit_mean_imputer(sample.values).apply(sample.values)
    ranks = _compute_ranks(imputed[:, model_columns])
    separations = compute_separations(ranks, sample.labels)
    order = [
        index for index in np.argsort(-separations, kind="stable") if separations[index] > 1e-9
    ]
    ranked = order[:_MAX_RANKED_FEATURES]
    top_columns = model_columns[_drop_correlated_columns(ranks, ranked)[:_MAX_DISTRIBUTIONS]]
    fields: dict[str, Any] = {
        "separations": {table.names[model_columns[index]]: separations[index] for index in ranked},
        "top_features": {
            table.names[column]: _split_by_class(
                sample, sample.values[:, column], _MAX_PLOTTED_CLASSES
            )
            for column in top_columns
        },
    }
    has_kernel_pca = any(isinstance(transform, KernelPca) for transform in recipe.transforms)
    if (has_kernel_pca or table.tabular) and len(model_columns) > 1:
        selected = np.sort(np.argsort(-separations, kind="stable")[:_MAX_CORRELATION_COLUMNS])
        names = [table.names[column] for column in model_columns[selected]]
        fields["correlations"] = ranks[:, selected].T @ ranks[:, selected], names
    if has_kernel_pca:
        fields["embeddings"] = _compute_embeddings(table, recipe, model.provenance.seed)
    if model.is_healthy_only:
        detector = model.judge.with_column_indices(model_columns)
        fields["anomaly_scores"] = _compute_anomaly_scores(detector, table)
    if isinstance(extractor, SignalFeatureExtractor):
        channel_index = _select_plot_channel(
            extractor, model_columns[order] if order else model_columns
        )
        typical = _find_typical_rows(ranks, sample.labels, dataset.items[rows])
        typical_rows = {table.classes[label]: int(rows[index]) for label, index in typical.items()}
        fields |= _collect_excerpts(model, dataset, channel_index, typical_rows)
        fields |= _collect_step_data(
            dataset, extractor, sample, model_columns, list(typical_rows.values())[-1]
        )
    return TrainingReportData(**fields)


def compute_separations(ranks: Floats, labels: Indices) -> Floats:
    """Return the between-class fraction of each column's variance.

    On `ranks`, this is the Kruskal-Wallis statistic divided by ``n_rows - 1``.
    """
    labels = np.unique(labels, return_inverse=True)[1]
    return np.bincount(labels) @ aggregate_scores(ranks, labels) ** 2


def _compute_ranks(values: Floats) -> Floats:
    """Return average ranks, centred and of unit norm: dot products are Spearman correlations."""
    ranks = np.empty(values.shape)
    for index, column in enumerate(values.T):  # scipy.stats.rankdata takes 0.5 s to import.
        _, inverse, counts = np.unique(column, return_inverse=True, return_counts=True)
        ranks[:, index] = (np.cumsum(counts) - (counts + len(column)) / 2)[inverse]
    return ranks / np.maximum(np.linalg.norm(ranks, axis=0), 1e-300)


def _drop_correlated_columns(ranks: Floats, columns: Sequence[int]) -> list[int]:
    """Drop `columns` whose absolute correlation with an earlier one is 0.95 or more."""
    selected: list[int] = []
    for column in columns:
        if (np.abs(ranks[:, column] @ ranks[:, selected]) < 0.95).all():
            selected.append(column)
    return selected


def _find_model_columns(model: Diagnoser, dataset: Dataset) -> Indices:
    """Return the model's column indices in `dataset.table`, which includes unselected steps."""
    model_names = model.layout.names()
    index_by_name = {name: index for index, name in enumerate(dataset.table.names)}
    return np.array([index_by_name[model_names[column]] for column in model.judge.columns])


def _sample_balanced_rows(labels: Indices, size: int) -> Indices:
    """Return about `size` evenly spaced row indices, with the same quota for each class."""
    class_rows = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    quota = max(size // len(class_rows), 5)
    return np.concatenate(
        [
            rows[np.linspace(0, len(rows) - 1, min(quota, len(rows))).astype(int)]
            for rows in class_rows
        ]
    )


def _split_by_class(
    table: FeatureTable, values: Floats, max_classes: int = _MAX_OVERLAID_CLASSES
) -> RowsByClass:
    return {
        table.classes[index]: values[table.labels == index]
        for index in np.unique(table.labels)[:max_classes]
    }


def _find_typical_rows(ranks: Floats, labels: Indices, items: Indices) -> dict[int, int]:
    """Return, for each class, the row nearest to its median in the item nearest to its median."""
    typical_rows = {}
    for label in np.unique(labels)[:_MAX_PLOTTED_CLASSES].tolist():
        rows = np.flatnonzero(labels == label)
        distances = np.abs(ranks[rows] - np.median(ranks[rows], axis=0)).sum(axis=1)
        item_ids = np.unique(items[rows], return_inverse=True)[1]
        in_typical_item = item_ids == aggregate_scores(distances[:, None], item_ids).argmin()
        typical_rows[label] = int(rows[in_typical_item][distances[in_typical_item].argmin()])
    return typical_rows


def _select_plot_channel(extractor: SignalFeatureExtractor, columns: Indices) -> int:
    """Return the channel of the first of `columns` from a fast channel, else from a slow one."""
    inputs = [
        (index, step.is_for_slow_channels)
        for index, step, _ in extractor.iter_steps()
        for _ in step.get_feature_names()
    ]
    return min((inputs[column] for column in columns), key=lambda pair: pair[1])[0]


def _collect_excerpts(
    model: Diagnoser, dataset: Dataset, channel_index: int, typical_rows: dict[str, int]
) -> dict[str, Any]:
    table, cases = dataset.table, model.evaluation.cases

    def extract_excerpts(rows: dict[Any, int]) -> dict[Any, SignalExcerpt]:
        excerpts = {}
        for key, row in rows.items():
            center_seconds = (table.starts[row] + table.stops[row]) / 2
            with suppress(InputError):
                recording = dataset.read_recording(int(dataset.items[row]))
                if excerpt := extract_excerpt(recording, channel_index, center_seconds):
                    excerpts[key] = excerpt
        return excerpts

    # Cases are identified by name, and in-memory recordings may have duplicate names.
    counts, misclassified_rows = Counter(dataset.names), {}
    worst_by_label_pair: dict[object, int] = {}
    for index in (
        index for index in rank_misclassifications(cases) if counts[cases.name[index]] == 1
    ):
        worst_by_label_pair.setdefault((cases.truth[index], cases.predicted[index]), index)
    for index in list(worst_by_label_pair.values())[:_MAX_MISCLASSIFIED]:
        item_rows = np.flatnonzero(dataset.items == dataset.names.index(cases.name[index]))
        misclassified_rows[index] = int(item_rows[len(item_rows) // 2])
    return {
        "typical_excerpts": extract_excerpts(typical_rows),
        "misclassified_excerpts": extract_excerpts(misclassified_rows),
    }


def _collect_step_data(
    dataset: Dataset,
    extractor: SignalFeatureExtractor,
    sample: FeatureTable,
    model_columns: Indices,
    row: int,
) -> dict[str, Any]:
    """Return the `TrainingReportData` fields for the feature steps in `model_columns`."""
    entropies: dict[str, RowsByClass] = {}
    bands: dict[str, tuple[RowsByClass, float]] = {}
    decomposition = None
    for channel_index, step, block in extractor.iter_steps():
        if not ((model_columns >= block.start) & (model_columns < block.stop)).any():
            continue
        source, by_class = (
            extractor.inputs[channel_index],
            _split_by_class(sample, sample.values[:, block]),
        )
        if isinstance(step, Entropy) and step.scales > 1 and len(entropies) < _MAX_CHANNELS:
            suffix = f" of {truncate_middle(source.name, 40)}" * (len(extractor.inputs) > 1)
            entropies[f"{step.measure.replace('-', ' ').capitalize()} entropy{suffix}"] = by_class
        elif isinstance(step, PacketEnergies) and len(bands) < _MAX_CHANNELS:
            bands[source.name] = by_class, source.rate_hz
        elif isinstance(step, ModeEntropy) and decomposition is None:
            with suppress(InputError):
                decomposition = _decompose_window(dataset, extractor, channel_index, step, row)
    return {"entropies": entropies, "bands": bands, "decomposition": decomposition}


def _decompose_window(
    dataset: Dataset,
    extractor: SignalFeatureExtractor,
    channel_index: int,
    step: ModeEntropy,
    row: int,
) -> Decomposition:
    from faultsift.signal import mode_correlations

    table, recording = dataset.table, dataset.read_recording(int(dataset.items[row]))
    channel, rate_hz = recording.channels[channel_index], extractor.inputs[channel_index].rate_hz
    window = extract_windows(
        channel, table.starts[[row]], compute_window_size(extractor.seconds, channel.rate_hz or 1)
    )
    if window.shape[1] != (size := compute_window_size(extractor.seconds, rate_hz)):
        window = resample_windows(window, size)
    [modes] = step.decompose(window, extractor.seed)
    return Decomposition(
        recording=recording.name,
        label=table.classes[table.labels[row]],
        method=step.method,
        modes=modes,
        correlations=mode_correlations(window[0], modes),
        n_kept=step.modes,
        rate_hz=rate_hz,
    )


def _compute_embeddings(
    table: FeatureTable, recipe: Recipe, seed: int
) -> tuple[RowsByClass, RowsByClass]:
    from faultsift.models.largevis import LargeVis

    sample = table.take_rows(_sample_balanced_rows(table.labels, _EMBEDDING_ROWS))
    imputed = fit_mean_imputer(sample.values).apply(sample.values)
    last_index = max(
        index
        for index, transform in enumerate(recipe.transforms)
        if isinstance(transform, KernelPca)
    )
    _, reduced = fit_transforms(recipe.transforms[: last_index + 1], sample.values)
    embedder = LargeVis(n_neighbors=30, perplexity=10, samples_per_row=1000, random_state=seed)
    before, after = (
        _split_by_class(sample, embedder.fit_transform(values))
        for values in (fit_standard_scaler(imputed).apply(imputed), reduced)
    )
    return before, after


def _compute_anomaly_scores(detector: DecisionModel, table: FeatureTable) -> AnomalyScores:
    """Score each log separately, because a monitor's score depends on the preceding rows."""
    sequences = detector.split_sequences(table, np.arange(len(table.labels)))
    scores = np.concatenate([detector.apply(table.values[rows])[:, 0] for rows in sequences])
    return AnomalyScores(scores, table.labels > 0)
