import io
import json
import os
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import faultsift
from faultsift.cli import main
from faultsift.data import Channel, FeatureTable, Recording
from faultsift.datasets.saving import save_recordings

# Seeded and quick. There is no deadline, because a kernel's first call compiles it.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def isolate_feature_cache(tmp_path_factory):
    os.environ["FAULTSIFT_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def real_data():
    """The directory of public recordings, which is not part of the repository."""
    default_directory = Path(__file__).parents[2] / "shared" / "data"
    directory = Path(os.environ.get("FAULTSIFT_DATA", default_directory))
    if not directory.is_dir():
        pytest.skip("the public recordings are absent")
    return directory


@dataclass
class CommandResult:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture(scope="session")
def cli():
    """Run the command line in this process."""

    def run_command(*arguments):
        out, err = io.StringIO(), io.StringIO()
        with redirect_stdout(out), redirect_stderr(err), pytest.raises(SystemExit) as exit_info:
            main([str(argument) for argument in arguments])
        return CommandResult(exit_info.value.code or 0, out.getvalue(), err.getvalue())

    return run_command


@pytest.fixture(scope="session")
def make_tones():
    """Make noisy tones at 2 kHz, whose frequency gives their class. Units differ in gain."""

    def make_recordings(
        n_units=3, n_takes=1, seconds=2.0, rate_hz=2000, seed=0, pitches=(100, 700)
    ):
        rng = np.random.default_rng(seed)
        time = np.arange(round(seconds * rate_hz)) / rate_hz
        recordings = []
        for label, frequency_hz in zip(("low", "high", "other"), pitches, strict=False):
            for unit in range(n_units):
                gain = rng.uniform(0.1, 0.2)
                for recording_index in range(n_takes):
                    tone = np.sin(2 * np.pi * frequency_hz * time + rng.uniform(0, 6))
                    samples = gain * (tone + 0.3 * rng.standard_normal(len(time)))
                    channels = (Channel("x", samples.astype(np.float32), rate_hz),)
                    name = f"{label}-{unit}"
                    recordings.append(Recording(channels, f"{name}-{recording_index}", label, name))
        return recordings

    return make_recordings


@pytest.fixture(scope="session")
def quick_recipe(tmp_path_factory):
    """The path of a recipe that trains quickly."""
    path = tmp_path_factory.mktemp("recipe") / "quick.toml"
    path.write_text(
        "windows = {samples = 256}\nfeatures = "
        '[{kind = "statistics"}, {kind = "packet-energies"}]\n'
        'transforms = [{kind = "z-score"}]\nmodel = {kind = "svm", budget = 16}\n'
    )
    return path


@pytest.fixture(scope="session")
def tone_files(make_tones, tmp_path_factory):
    """A manifest of tones in WAV files. Tests leave them unchanged."""
    return save_recordings(make_tones(), tmp_path_factory.mktemp("tones") / "tones.csv")


@pytest.fixture(scope="session")
def tone_model(tone_files, quick_recipe, tmp_path_factory):
    """The file of a model trained on `tone_files`."""
    path = tmp_path_factory.mktemp("model") / "tones.fsm"
    faultsift.train(tone_files, quick_recipe, out=path)
    return path


@pytest.fixture(scope="session")
def make_feature_table():
    """Build a feature table of independent cases from plain arrays."""

    def build_table(values, labels, units=None):
        n_rows, n_columns = values.shape
        classes, codes = np.unique(labels, return_inverse=True)
        return FeatureTable(
            values=values,
            names=tuple(f"column {column + 1}" for column in range(n_columns)),
            families=("table",) * n_columns,
            classes=tuple(map(str, classes)),
            labels=codes,
            recordings=np.arange(n_rows),
            units=np.full(n_rows, -1) if units is None else units,
            starts=np.zeros(n_rows),
            stops=np.ones(n_rows),
            tabular=True,
        )

    return build_table
