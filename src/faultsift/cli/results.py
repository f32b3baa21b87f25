"""Human-readable output of evaluations, models and verdicts."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from faultsift.cli.output import print_list, print_table, print_text

if TYPE_CHECKING:
    from faultsift.diagnoser.diagnoser import Diagnoser
    from faultsift.diagnoser.verdict import Verdict
    from faultsift.evaluation.result import Evaluation

_MAX_CONFUSION_CLASSES = 12
_MAX_TIMELINE_SEGMENTS = 20
_GROUP_NOUNS = {"unit": "units", "recording": "recordings", "time": "time blocks", "row": "rows"}


def print_model(model: Diagnoser) -> None:
    """Print the evaluation, notes and recommendations of a trained model."""
    print_text(f"Recipe: {model.recipe}")
    print_evaluation(model.evaluation)
    notes = list(model.notes)
    if model.healthy is None:
        notes.append("Verdicts have no pass or fail decision. Name a class with --healthy for one.")
    print_list("Notes", notes)
    print_list("Next", model.advice)


def print_evaluation(evaluation: Evaluation) -> None:
    """Print the scores, each class's results and the warnings."""
    groups = f"{evaluation.n_groups} {_GROUP_NOUNS[evaluation.split]}"
    held_out = f", holding out each {evaluation.held_out} in turn" if evaluation.held_out else ""
    print_text(f"Split: by {evaluation.split} ({groups}){held_out}\n")
    if evaluation.balanced_accuracy is not None and any(evaluation.cases.probability):
        right, unknown, wrong = evaluation.round_shares()
        print_text(f"Verdicts: {right}% right, {unknown}% unknown, {wrong}% wrong\n")
    shuffled = evaluation.shuffled_balanced_accuracy
    if evaluation.split == "row" and shuffled == evaluation.balanced_accuracy:
        shuffled = None
    rows: list[tuple[str, float | None, str | None]] = [
        ("Balanced accuracy", evaluation.balanced_accuracy, format_interval(evaluation.interval)),
        ("Shuffled-window balanced accuracy", shuffled, "leaks: for comparison only"),
        ("Macro precision", evaluation.macro_precision, None),
        ("Macro recall", evaluation.macro_recall, None),
        ("Macro F1", evaluation.macro_f1, None),
    ]
    if evaluation.balanced_accuracy is None:
        rows.append(("False alarms", 1 - evaluation.accuracy, None))
    for name, proportion in (
        ("Escape rate", evaluation.escape_rate),
        ("False-reject rate", evaluation.false_reject_rate),
    ):
        if proportion:
            title = f"{name} ({proportion.count} of {proportion.total})"
            rows.append((title, proportion.rate, format_interval(proportion.interval)))
    print_table(
        ("Score", "Value", "95% interval"),
        [(name, f"{value:.3f}", note or "") for name, value, note in rows if value is not None],
    )
    if evaluation.balanced_accuracy is not None:
        _print_classes(evaluation)
    print_list("Warnings", evaluation.warnings)


def print_verdicts(verdicts: Sequence[Verdict]) -> None:
    """Print each verdict with its reason, and the timeline of a single recording."""
    from faultsift.diagnoser.verdict import describe_details, group_verdict_runs

    for location, verdict in group_verdict_runs(verdicts):
        print_text(f"{location}: {_format_outcome(verdict)}\n    {verdict.reason}")
        if details := describe_details(verdict):
            print_text(f"    {details}")
    if verdicts and (model_id := verdicts[0].model_id):
        counts = Counter(verdict.decision for verdict in verdicts if verdict.decision)
        totals = "".join(f", {count} {decision}" for decision, count in sorted(counts.items()))
        print_text(f"\nModel {model_id}{totals}")
    print_text()
    if len(verdicts) == 1 and len(timeline := verdicts[0].timeline) > 1:
        segments = timeline[:_MAX_TIMELINE_SEGMENTS]
        title = "Timeline"
        if len(segments) < len(timeline):
            title += f" (the first {len(segments)} of {len(timeline)} segments; --json has all)"
        print_table(
            ("From (s)", "To (s)", "Label"),
            [(segment.start, segment.stop, segment.label) for segment in segments],
            title=title,
        )


def _format_outcome(verdict: Verdict) -> str:
    if verdict.status == "refused":
        return "REFUSED"
    if not verdict.probabilities:  # A healthy-only model.
        return str(verdict.label) if verdict.status == "ok" else "UNKNOWN, anomalous"
    label = f"{verdict.label} ({max(verdict.probabilities.values()):.0%})"
    return label if verdict.status == "ok" else f"UNKNOWN, nearest to {label}"


def format_interval(interval: tuple[float, float] | None) -> str | None:
    """Format `interval` as ``0.80 to 0.95``, or return ``None`` if there is none."""
    return f"{interval[0]:.2f} to {interval[1]:.2f}" if interval else None


def _print_classes(evaluation: Evaluation) -> None:
    predicted_classes = (
        evaluation.classes if len(evaluation.classes) <= _MAX_CONFUSION_CLASSES else ()
    )
    counts = dict(zip(evaluation.classes, evaluation.confusion, strict=True))
    print_table(
        ("True class", "Precision", "Recall", "F1", *(f"as {name}" for name in predicted_classes)),
        [
            (
                class_score.label,
                *(
                    f"{score:.2f}"
                    for score in (class_score.precision, class_score.recall, class_score.f1)
                ),
                *counts[class_score.label][: len(predicted_classes)],
            )
            for class_score in evaluation.per_class
        ],
    )
