"""Saving and loading a `RulModel`, in the container of `faultsift.models.archive`."""

import numpy as np

# Importing the regressors registers their kinds, which decoding requires.
import faultsift.prognostics.regressors  # noqa: F401
from faultsift.data import Floats
from faultsift.files import PathLike
from faultsift.models.archive import FormatMigration, open_archive, write_archive
from faultsift.models.serialization import decode_model, encode_model
from faultsift.prognostics.model import RulModel

FORMAT_VERSION = 1
#: ``FORMAT_MIGRATIONS[n]`` converts format ``n`` to ``n + 1``.
FORMAT_MIGRATIONS: dict[int, FormatMigration] = {}
_PROBE_ROW_COUNT = 8


def save_rul_model(model: RulModel, path: PathLike) -> None:
    """Write `model` to `path` atomically. The same model always gives the same bytes."""
    arrays: list[np.ndarray] = []
    probe = _make_probe_history(model)
    header = {
        "format": FORMAT_VERSION,
        "rul": model.model_dump(mode="json"),
        "predictor": encode_model(model.predictor, arrays),
        "probe": encode_model((probe, model.predictor.apply(probe)), arrays),
    }
    write_archive(path, header, arrays)


def load_rul_model(path: PathLike) -> RulModel:
    """Read a model file that `train_rul` wrote.

    Raises
    ------
    ModelFileError
        If the file is missing, truncated, modified, oversized, from a newer release, or a
        diagnosis model.
    """
    with open_archive(path, "rul", FORMAT_VERSION, FORMAT_MIGRATIONS) as (header, arrays):
        model = RulModel(**header["rul"], predictor=decode_model(header["predictor"], arrays))
        probe, expected = decode_model(header["probe"], arrays)
        if probe.shape != (_PROBE_ROW_COUNT, 1 + len(model.columns)):
            raise ValueError(f"its probe has the wrong shape, {probe.shape}")
        with np.errstate(all="ignore"):
            if not np.allclose(model.predictor.apply(probe), expected, rtol=1e-4, atol=0):
                raise ValueError("it does not reproduce the stored outputs for its probe history")
    return model


def _make_probe_history(model: RulModel) -> Floats:
    """Return a synthetic history in the first regime that drifts by one standard deviation."""
    normalizer = model.predictor.normalizer
    fractions = np.linspace(0, 1, _PROBE_ROW_COUNT)[:, None]
    gains = normalizer.gains[0]
    drift = np.sin(np.arange(len(gains)) + 1) / np.where(gains > 0, gains, np.inf)
    drift[normalizer.regime_columns] = 0
    values = normalizer.means[0] + fractions * drift
    np.exp(values, out=values, where=normalizer.is_log.astype(bool))
    return np.hstack([fractions * model.predictor.typical_life, values])
