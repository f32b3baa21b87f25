"""The reason for the verdict on a recording: its evidence, and what was and was not checked."""

from collections.abc import Sequence

from faultsift.analysis import Analysis
from faultsift.analysis.measurement import STATED_SPEED_TOLERANCE
from faultsift.data import Floats, Recording
from faultsift.features.extractor import SignalFeatureExtractor
from faultsift.features.steps.base import StepContext
from faultsift.text import format_list

#: The checks of an analysis that look for faults.
_FAULT_CHECKS = ("bearing", "shaft", "gear")
_SPEED_SOURCES = {"tacho": "measured by the tacho", "vibration": "measured from the vibration"}

#: The context of each input of an extractor, or ``None`` for an input without steps.
type ChannelContexts = tuple[StepContext | None, ...]


def describe_features(extractor: SignalFeatureExtractor, contexts: ChannelContexts) -> list[str]:
    """Return the name of each feature column of `extractor`, with its frequencies in Hz."""
    names = []
    for channel_index, step, _ in extractor.iter_steps():
        prefix = f"{extractor.inputs[channel_index].name}: " if len(extractor.inputs) > 1 else ""
        context = contexts[channel_index]
        assert context
        names += [prefix + name for name in step.describe_features(context)]
    return names


def describe_step_findings(
    extractor: SignalFeatureExtractor, recording: Recording, values: Floats
) -> str:
    """Return a sentence with the result of each step's ``explain``, or "" if there is none."""
    findings = []
    for channel_index, step, columns in extractor.iter_steps():
        context = extractor.make_context(recording, channel_index)
        if finding := step.explain(values[:, columns], context):
            channel_name = recording.channels[channel_index].name
            findings.append(finding + (f" on {channel_name}" if len(extractor.inputs) > 1 else ""))
    text = "; ".join(findings)
    return text and f"{text[0].upper()}{text[1:]}."


def describe_coverage(analysis: Analysis) -> str:
    """Return which kinds of fault `analysis` looked for, and which it could not."""
    skipped = {item.check for item in analysis.skipped_checks}
    checked = [check for check in _FAULT_CHECKS if check not in skipped]
    unchecked = [check for check in _FAULT_CHECKS if check in skipped and check != "gear"]
    unchecked += ["gear mesh"] * ("gear" in skipped) + ["velocity"] * ("velocity" in skipped)
    sentences = [f"No fault stands out. Checked: {format_list(checked)}."] if checked else []
    if unchecked:
        sentences.append(f"Not checked: {format_list(unchecked)}.")
    return " ".join(sentences)


def describe_speed(analysis: Analysis, stated_rpm: float | None) -> str:
    """Return a sentence with the speed and its source, or "" if it is unknown."""
    if (speed := analysis.speed) is None:
        return ""
    value = f"{speed.rpm:.0f} rpm"
    if speed.max_rpm - speed.min_rpm > 0.01 * speed.rpm:
        value = f"{speed.min_rpm:.0f} to {speed.max_rpm:.0f} rpm"
    source = _SPEED_SOURCES.get(speed.source, "as stated")
    if stated_rpm and abs(speed.rpm / stated_rpm - 1) > STATED_SPEED_TOLERANCE:
        source += f", not the stated {stated_rpm:g}"
    return f"Speed: {value}, {source}."


def describe_classes(classes: Sequence[str]) -> str:
    """Return the limit of a model in which every class is a fault."""
    return f"The model knows only {format_list(classes)}: it has no healthy class."
