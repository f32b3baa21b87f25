"""Unification of the spellings of labels and units."""

from collections import Counter
from collections.abc import Iterable

from faultsift.text import clean_text, normalize_label


def unify_labels(labels: Iterable[object]) -> list[str]:
    """Return `labels` as text, each in the most frequent spelling of its class.

    Spellings are compared with `normalize_label`. Ties go to the shortest spelling, then to ASCII.
    ``None`` and NaN become ``""``.

    >>> unify_labels(["Inner", "inner ", "INNER", 1, 1.0, None])
    ['inner', 'inner', 'inner', '1', '1', '']
    """
    texts = ["" if _is_missing(label) else str(label) for label in labels]
    counts = Counter(texts)
    spellings: Counter[str] = Counter()
    for text, count in counts.items():
        spellings[clean_text(text)] += count
    ranked = sorted(
        spellings,
        key=lambda spelling: (spellings[spelling], -len(spelling), spelling.isascii(), spelling),
    )
    preferred = {normalize_label(spelling): spelling for spelling in ranked}
    replacements = {text: preferred[normalize_label(text)] for text in counts}
    return [replacements[text] for text in texts]


def _is_missing(label: object) -> bool:
    return label is None or (not isinstance(label, str) and str(label) in ("nan", "<NA>", "NaT"))
