"""Construction of a dataset from recordings."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from faultsift.data import FeatureTable, Recording
from faultsift.data.duplicates import find_duplicates
from faultsift.diagnoser.measurement import find_unit_conflict, split_tacho
from faultsift.errors import InputError, RecipeError
from faultsift.evaluation.splits import can_hold_out
from faultsift.features.cache import FeatureCache
from faultsift.features.extractor import ChannelSpec
from faultsift.features.metadata import RecordingMetadata
from faultsift.features.planner import RecordingInfo
from faultsift.features.planning import ExtractionPlan, plan_extraction
from faultsift.io import unify_labels
from faultsift.io.inputs import RecordingSource
from faultsift.parallel import parallel_map
from faultsift.recipes import Recipe
from faultsift.text import format_list
from faultsift.training.conditions import collect_conditions
from faultsift.training.dataset import Dataset
from faultsift.training.extraction import (
    RecordingReader,
    ScanResult,
    batch_tasks,
    extract_batch_features,
    scan_recording,
)
from faultsift.training.labels import LabelRequirements, encode_labels, encode_units, merge_groups
from faultsift.tuning.learners import Auto

#: Up to this many bytes of samples stay in memory between the scan and feature extraction.
_MAX_RETAINED_BYTES = 2**29


def build_recording_dataset(
    sources: Sequence[RecordingSource],
    recipe: Recipe,
    requirements: LabelRequirements,
    seed: int,
    data_name: str,
) -> Dataset:
    """Scan `sources`, adapt the recipe's windows and steps to them, and compute the features."""
    if not recipe.features:
        raise RecipeError(
            f"The recipe {recipe.name!r} has no [[features]], so it cannot read recordings. "
            "Give it a table, or use another recipe such as 'auto'."
        )
    warnings: list[str] = []
    sources = _drop_unlabelled(sources, requirements, data_name, warnings)
    labels = unify_labels(source.label for source in sources)
    encode_labels(labels, requirements, data_name)  # Rejects invalid labels before reading files.
    readers, scans = _scan_sources(sources, recipe.windows.skip_seconds)
    all_metadata = [scan.metadata for scan in scans]
    names = [source.name for source in sources]
    if problems := [
        f"{name} ({' '.join(metadata.problems)})"
        for name, metadata in zip(names, all_metadata, strict=True)
        if metadata.problems
    ]:
        warnings.append(f"Some files have problems: {format_list(problems, 4)}.")

    duplicates, offsets_s = find_duplicates(
        [metadata.fingerprint for metadata in all_metadata],
        lambda index: split_tacho(readers[index].read())[0],
    )
    warnings += _make_duplicate_warnings(duplicates, names, labels)
    recordings = merge_groups(range(len(sources)), duplicates)
    units = [unit or None for unit in unify_labels(source.unit for source in sources)]
    can_hold_out_recordings = can_hold_out(
        recordings, encode_labels(labels, requirements, data_name).labels
    )
    plan = plan_extraction(
        list(map(RecordingInfo, names, labels, all_metadata, strict=True)),
        recipe.windows,
        recipe.features,
        seed=seed,
        optional_steps=recipe.selects_features,
        time_blocks=requirements.training and not can_hold_out_recordings,
    )
    inference_fields = {
        "selections": _collect_channel_selections(sources),
        "elastic": isinstance(recipe.model, Auto),
        "inputs": _unify_physical_units(plan, names, all_metadata),
    }
    extractor = plan.extractor.model_copy(update=inference_fields)
    usable = list(plan.channel_indices)
    classes = encode_labels([labels[index] for index in usable], requirements, data_name)

    max_windows = recipe.windows.get_max_windows(len(usable)) if requirements.training else None
    tasks = [(readers[index], scans[index], plan.channel_indices[index]) for index in usable]
    batches = parallel_map(
        partial(extract_batch_features, extractor, max_windows),
        batch_tasks(tasks),
        stage="Features",
        picklable=True,
    )
    measured = [result for batch in batches for result in batch]
    FeatureCache.from_environment().evict_entries()
    parts = [windows for windows, _ in measured]
    counts = [len(part.starts) for part in parts]
    items = np.repeat(usable, counts)
    table = FeatureTable(
        values=np.vstack([part.values for part in parts]),
        names=extractor.names(),
        families=extractor.get_families(),
        classes=classes.names,
        labels=np.repeat(classes.labels, counts),
        recordings=recordings[items],
        units=encode_units(units, duplicates, warnings)[items],
        starts=np.concatenate([part.starts for part in parts]),
        stops=np.concatenate([part.starts + part.seconds for part in parts]),
        offsets=offsets_s[items],
    )
    conditions, measured_conditions = collect_conditions(sources, all_metadata)
    return Dataset(
        table=table,
        extractor=extractor,
        items=items,
        names=names,
        units=units,
        conditions=conditions,
        measured_conditions=measured_conditions,
        skipped_steps=plan.skipped_steps,
        healthy=classes.healthy,
        evidence={
            int(recordings[index]): evidence
            for index, (_, evidence) in zip(usable, measured, strict=True)
            if evidence
        },
        hashes={
            name: digest
            for source, scan in zip(sources, scans, strict=True)
            for name, digest in zip(_list_file_names(source), scan.digests, strict=True)
        },
        warnings=warnings + plan.warnings,
        notes=plan.notes,
        sources={
            index: (sources[index], channel_indices)
            for index, channel_indices in plan.channel_indices.items()
        },
    )


def _scan_sources(
    sources: Sequence[RecordingSource], skip_seconds: float
) -> tuple[list[RecordingReader], list[ScanResult]]:
    """Scan `sources`. Each may retain a share of the memory budget in proportion to its size."""
    sizes = [sum(size for size, _ in RecordingReader(source).stat_files()) for source in sources]
    budget_ratio = _MAX_RETAINED_BYTES / max(sum(sizes), 1)
    readers = list(map(RecordingReader, sources, np.multiply(sizes, budget_ratio), strict=True))
    scan_source = partial(scan_recording, skip_seconds=skip_seconds)
    scans = parallel_map(scan_source, readers, stage="Reading", picklable=True)
    return [
        replace(reader, retained_recording=scan.retained_recording)
        for reader, scan in zip(readers, scans, strict=True)
    ], scans


def _unify_physical_units(
    plan: ExtractionPlan, names: Sequence[str], all_metadata: Sequence[RecordingMetadata]
) -> tuple[ChannelSpec, ...]:
    """Return the inputs of `plan`, each with its most common unit, to which the others convert."""
    specs = []
    for input_index, spec in enumerate(plan.extractor.inputs):
        units = {
            index: all_metadata[index].channels[channel_indices[input_index]].physical_unit
            for index, channel_indices in plan.channel_indices.items()
        }
        counts = Counter(filter(None, units.values()))
        physical_unit = max(counts, key=counts.__getitem__, default=None)
        specs.append(spec.model_copy(update={"physical_unit": physical_unit}))
        for index, unit in units.items():
            if conflict := find_unit_conflict(unit, specs[-1]):
                raise InputError(f"{names[index]}: channel {spec.name!r}: {conflict}")
    return tuple(specs)


def _drop_unlabelled(
    sources: Sequence[RecordingSource],
    requirements: LabelRequirements,
    data_name: str,
    warnings: list[str],
) -> Sequence[RecordingSource]:
    labels = unify_labels(source.label for source in sources)
    if not any(labels) and requirements.needs_labels:
        raise InputError(
            f"{data_name} has no labels. Put the recordings in one subdirectory for each label, or "
            "list them in a manifest with 'file' and 'label' columns. For logs with a label "
            "column, name it with --label. With healthy data alone, "
            "use --recipe healthy-only."
        )
    if all(labels) or not any(labels) or not requirements.training:
        return sources
    unlabelled = (source.name for source, label in zip(sources, labels, strict=True) if not label)
    warnings.append(f"Excluded from training, having no label: {format_list(unlabelled)}.")
    return [source for source, label in zip(sources, labels, strict=True) if label]


def _make_duplicate_warnings(
    duplicates: list[list[int]], names: list[str], labels: list[str]
) -> list[str]:
    def format_groups(groups: list[list[int]]) -> str:
        equations = (" = ".join(names[index] for index in group[:5]) for group in groups)
        return format_list(equations, 10)

    messages = []
    if duplicates:
        messages.append(
            "Duplicates: the same recording, or overlapping slices of it, appears under several "
            "names: "
            f"{format_groups(duplicates)}. Each set counts once, and stays on one side of every "
            "split together with its units."
        )
    if conflicts := [group for group in duplicates if len({labels[index] for index in group}) > 1]:
        messages.append(
            f"Duplicates with different labels, so one is wrong: {format_groups(conflicts)}."
        )
    return messages


def _collect_channel_selections(sources: Sequence[RecordingSource]) -> tuple[str, ...]:
    selections = {source.options.channel for source in sources if not isinstance(source, Recording)}
    return tuple(sorted(filter(None, selections)))


def _list_file_names(source: RecordingSource) -> list[str]:
    extra_parts = () if isinstance(source, Recording) else source.extra_parts
    return [source.name, *(part.name for part in extra_parts)]
