import sys
from typing import ClassVar, Literal

import numpy as np
import pytest

import faultsift as fs
from faultsift.diagnoser import migrations
from faultsift.errors import ModelFileError
from faultsift.features import registry
from faultsift.features.steps.bands import BandSpectrum
from faultsift.features.steps.base import Step

from .model_archives import (
    FIXTURE_ROOT,
    STORED_MODELS,
    copy_with_header,
    read_expected_verdicts,
    read_header,
)

BAND_MODEL = FIXTURE_ROOT / "v1" / "band-spectrum.fsm"
BAND_INPUT, _ = read_expected_verdicts(BAND_MODEL)
BAND_VERSION = read_header(BAND_MODEL)["step_versions"]["band-spectrum"]


@pytest.fixture
def step_classes(monkeypatch):
    """A copy of the step registry that a test may modify."""
    monkeypatch.setattr(registry, "_step_classes", dict(registry._step_classes))
    return registry._step_classes


def test_every_earlier_format_has_a_migration():
    assert set(migrations.FORMAT_MIGRATIONS) == set(range(1, migrations.FORMAT_VERSION))


@pytest.mark.parametrize("step_class", registry.BUILT_IN_STEPS)
def test_every_released_step_version_has_a_migration(step_class):
    kind = step_class.model_fields["kind"].default
    stored_versions = [read_header(path)["step_versions"] for path in STORED_MODELS]
    first_version = min(versions[kind] for versions in stored_versions if kind in versions)
    assert set(step_class.migrations) == set(range(first_version, step_class.version))


def test_format_migrations_apply_in_order_from_the_stored_version(monkeypatch, tmp_path):
    def append_note(header, arrays):
        header["diagnoser"]["notes"].append(f"from format {header['format']}")

    monkeypatch.setattr(migrations, "FORMAT_VERSION", 2)
    monkeypatch.setattr(migrations, "FORMAT_MIGRATIONS", {1: append_note, 2: append_note})
    fs.load(BAND_MODEL).save(tmp_path / "format-2.fsm")
    assert read_header(tmp_path / "format-2.fsm")["format"] == 2

    monkeypatch.setattr(migrations, "FORMAT_VERSION", 3)
    expected = (*read_header(BAND_MODEL)["diagnoser"]["notes"], "from format 1", "from format 2")
    assert fs.load(BAND_MODEL).notes == expected
    assert fs.load(tmp_path / "format-2.fsm").notes == expected


def test_probe_rejects_a_format_migration_that_changes_outputs(monkeypatch):
    def corrupt_novelty_scale(header, arrays):
        scale = header["judge"]["fields"]["novelty"]["fields"]["links"][-1]["fields"]["weights"]
        arrays[scale["array"]] = 2 * arrays[scale["array"]]

    monkeypatch.setattr(migrations, "FORMAT_VERSION", 2)
    monkeypatch.setattr(migrations, "FORMAT_MIGRATIONS", {1: corrupt_novelty_scale})
    with pytest.raises(ModelFileError, match="probe"):
        fs.load(BAND_MODEL)


def test_step_migrations_preserve_verdicts_after_version_increments(step_classes, tmp_path):
    class SignedBandSpectrum(BandSpectrum):
        version: ClassVar[int] = BAND_VERSION + 2
        migrations: ClassVar = {
            BAND_VERSION: lambda parameters: parameters | {"is_negated": False},
            BAND_VERSION + 1: lambda parameters: (
                {"sign": -1 if parameters.pop("is_negated") else 1} | parameters
            ),
        }
        sign: int = -1

        def compute(self, batch, context):
            return self.sign * super().compute(batch, context)

    expected = fs.diagnose(BAND_MODEL, BAND_INPUT)
    step_classes["band-spectrum"] = SignedBandSpectrum
    assert fs.diagnose(BAND_MODEL, BAND_INPUT) == expected
    fs.load(BAND_MODEL).save(tmp_path / "saved.fsm")
    assert read_header(tmp_path / "saved.fsm")["step_versions"] == {
        "band-spectrum": BAND_VERSION + 2
    }
    assert fs.diagnose(tmp_path / "saved.fsm", BAND_INPUT) == expected


def test_step_migration_can_change_the_kind(step_classes):
    class LegacyBands(BandSpectrum):
        kind: Literal["legacy-bands"] = "legacy-bands"
        version: ClassVar[int] = 1

    class NegatedBandSpectrum(BandSpectrum):
        version: ClassVar[int] = BAND_VERSION + 1
        migrations: ClassVar = {
            BAND_VERSION: lambda parameters: parameters | {"kind": "legacy-bands"}
        }

        def compute(self, batch, context):
            return -super().compute(batch, context)

    expected = fs.diagnose(BAND_MODEL, BAND_INPUT)
    step_classes |= {"band-spectrum": NegatedBandSpectrum, "legacy-bands": LegacyBands}
    assert fs.diagnose(BAND_MODEL, BAND_INPUT) == expected


def test_load_rejects_an_earlier_step_version_without_migration(monkeypatch):
    monkeypatch.setattr(BandSpectrum, "version", BAND_VERSION + 1)
    with pytest.raises(ModelFileError, match=r"'band-spectrum'.*no migration from \d+. Train"):
        fs.load(BAND_MODEL)


def test_load_rejects_a_newer_step_version(tmp_path):
    header = read_header(BAND_MODEL) | {"step_versions": {"band-spectrum": 99}}
    with pytest.raises(ModelFileError, match=r"version 99 of the feature step.*Upgrade"):
        fs.load(copy_with_header(BAND_MODEL, tmp_path / "m.fsm", header))


def test_load_requires_a_custom_step_to_be_registered(step_classes, make_tones, tmp_path):
    class MeanSlope(Step):
        kind: Literal["mean-slope"] = "mean-slope"

        def get_feature_names(self):
            return ["mean slope"]

        def compute(self, batch, context):
            return np.abs(np.diff(batch.samples)).mean(axis=1, keepdims=True)

    fs.register_step(MeanSlope)
    recipe = fs.Recipe(name="custom", features=[{"kind": "mean-slope"}], model={"kind": "lda"})
    fs.train(make_tones(), recipe, out=tmp_path / "m.fsm")
    assert "MeanSlope" not in str(read_header(tmp_path / "m.fsm"))

    del step_classes["mean-slope"]
    with pytest.raises(ModelFileError, match=r"'mean-slope', which is not registered"):
        fs.load(tmp_path / "m.fsm")
    fs.register_step(MeanSlope)
    assert fs.load(tmp_path / "m.fsm").layout.names() == ("mean slope",)


@pytest.mark.parametrize("kind", ["unimported_module", "unimported_module:Step"])
def test_load_never_imports_a_module_named_by_the_file(tmp_path, monkeypatch, kind):
    (tmp_path / "unimported_module.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    step_header, fitted_header = read_header(BAND_MODEL), read_header(BAND_MODEL)
    step_header["diagnoser"]["layout"]["inputs"][0]["steps"][0]["kind"] = kind
    step_header["step_versions"] = {kind: 1}
    fitted_header["judge"]["fitted"] = kind
    for header in (step_header, fitted_header):
        with pytest.raises(ModelFileError, match=f"'{kind}', which"):
            fs.load(copy_with_header(BAND_MODEL, tmp_path / "m.fsm", header))
    assert "unimported_module" not in sys.modules
