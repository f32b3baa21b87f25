"""Data classes for what a report plots but models and verdicts do not store."""

from dataclasses import dataclass, field

import numpy as np

from faultsift.data import FaultOrders, Floats

#: Maps each class label to its rows of selected feature columns.
RowsByClass = dict[str, Floats]


@dataclass(frozen=True, eq=False)
class SignalExcerpt:
    """A segment of one channel of a recording, with its spectra."""

    recording: str
    channel: str
    #: The offset of `samples` in the recording, in seconds.
    start: float
    #: The plotted waveform. The spectra may be computed from a longer segment.
    samples: Floats
    rate_hz: float
    physical_unit: str | None
    rpm: float | None
    orders: FaultOrders | None
    #: (frequencies_hz, amplitudes). Both spectra are ``None`` for a slow channel.
    spectrum: tuple[Floats, Floats] | None
    envelope: tuple[Floats, Floats] | None


@dataclass(frozen=True, eq=False)
class Decomposition:
    """The modes of one window, with its residue last."""

    recording: str
    label: str
    method: str
    modes: Floats
    correlations: Floats
    n_kept: int
    rate_hz: float


@dataclass(frozen=True, eq=False)
class AnomalyScores:
    """A healthy-only model's score for each training row, and the row's true fault flag."""

    scores: Floats
    is_faulty: np.ndarray


@dataclass(frozen=True, eq=False)
class TrainingReportData:
    """Report data derived from the training set, which a loaded model lacks."""

    #: By class label.
    typical_excerpts: dict[str, SignalExcerpt] = field(default_factory=dict)
    #: By case index.
    misclassified_excerpts: dict[int, SignalExcerpt] = field(default_factory=dict)
    #: Between-class fraction of variance by feature name, in descending order.
    separations: dict[str, float] = field(default_factory=dict)
    #: Values of the highest-ranked features, by feature name.
    top_features: dict[str, RowsByClass] = field(default_factory=dict)
    decomposition: Decomposition | None = None
    #: By figure title.
    entropies: dict[str, RowsByClass] = field(default_factory=dict)
    #: (band energies, rate_hz) by channel name.
    bands: dict[str, tuple[RowsByClass, float]] = field(default_factory=dict)
    #: (Spearman matrix, feature names).
    correlations: tuple[Floats, list[str]] | None = None
    #: 2-D embeddings of the rows before and after kernel PCA.
    embeddings: tuple[RowsByClass, RowsByClass] | None = None
    anomaly_scores: AnomalyScores | None = None
