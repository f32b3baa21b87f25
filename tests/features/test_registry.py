"""Tests of third-party steps, registered directly or through an entry point."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Literal

import numpy as np
import pytest

import faultsift as fs
from faultsift.errors import ModelFileError, RecipeError
from faultsift.features import registry

PLUGIN_DIRECTORY = Path(__file__).parent / "plugin"


@pytest.fixture(autouse=True)
def isolate_registry(monkeypatch):
    monkeypatch.setattr(registry, "_step_classes", dict(registry.get_step_classes()))


class Roughness(fs.Step):
    kind: Literal["roughness"] = "roughness"
    lag: int = 1

    def get_feature_names(self):
        return ["roughness"]

    def compute(self, batch, context):
        differences = batch.samples[:, self.lag :] - batch.samples[:, : -self.lag]
        return (differences.std(axis=1) / batch.samples.std(axis=1))[:, None]


def make_changes(kind, **parameters):
    return {"features": [{"kind": kind, **parameters}]}


@pytest.mark.parametrize("recipe", ["auto", "healthy-only"])
def test_registered_step_trains_saves_and_loads(make_tones, tmp_path, recipe):
    assert fs.register_step(Roughness) is Roughness
    recordings, path = make_tones(seconds=20), tmp_path / "model.fsm"
    changes = make_changes("roughness", lag=2)
    model = fs.train(recordings, recipe, changes=changes, healthy="low", out=path)
    loaded = fs.load(path)
    assert loaded.layout.inputs[0].steps == (Roughness(lag=2),)
    assert loaded.diagnose(recordings[-1]) == model.diagnose(recordings[-1])
    assert loaded.diagnose(recordings[-1]).label in {"high", "anomaly"}


def test_entry_point_step_trains_saves_and_loads(tone_files, tmp_path, monkeypatch):
    path = tmp_path / "model.fsm"
    with monkeypatch.context() as patch:
        patch.syspath_prepend(PLUGIN_DIRECTORY)
        patch.setattr(registry, "_step_classes", dict(registry.get_step_classes()))
        model = fs.train(
            tone_files, changes=make_changes("zero-crossings", thresholds=[0, 0.05]), out=path
        )
    assert model.evaluation.balanced_accuracy == 1

    search_path = os.pathsep.join([str(PLUGIN_DIRECTORY), os.environ.get("PYTHONPATH", "")])
    code = (
        "import json, sys, faultsift as fs;"
        "print(json.dumps([verdict.label for verdict in fs.diagnose(*sys.argv[1:])]))"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", code, path, tone_files], env=os.environ | {"PYTHONPATH": search_path}
    )
    assert json.loads(output) == ["low"] * 3 + ["high"] * 3

    with pytest.raises(ModelFileError, match="zero-crossings"):  # The plugin is absent here.
        fs.load(path)


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        ("broken", "cannot be loaded"),
        ("misnamed", "has the kind 'zero-crossings'"),
        ("zero-crosings", "Did you mean 'zero-crossings'"),
    ],
)
def test_entry_point_errors_name_the_cause(monkeypatch, kind, message):
    monkeypatch.syspath_prepend(PLUGIN_DIRECTORY)
    with pytest.raises(RecipeError, match=message):
        fs.load_recipe("auto", make_changes(kind))


def test_registered_step_parameters_are_validated():
    fs.register_step(Roughness)
    with pytest.raises(RecipeError, match="Did you mean 'lag'"):
        fs.load_recipe("auto", make_changes("roughness", lags=2))


def test_register_step_rejects_invalid_classes():
    class Duplicate(Roughness):
        kind: Literal["statistics"] = "statistics"

    class Untyped(Roughness):
        kind: str = "untyped"

    class Incomplete(fs.Step):
        kind: Literal["incomplete"] = "incomplete"

    for step_class, message in [
        (Roughness(), "subclass of faultsift.Step"),
        (Duplicate, "already used"),
        (Untyped, "must declare its kind"),
        (Incomplete, "must implement get_feature_names"),
    ]:
        with pytest.raises(RecipeError, match=message):
            fs.register_step(step_class)


def test_step_output_shape_is_checked(make_tones, monkeypatch):
    fs.register_step(Roughness)
    monkeypatch.setattr(Roughness, "compute", lambda self, batch, context: np.zeros(7))
    with pytest.raises(RecipeError, match=r"'roughness' returned an array of shape \(7,\)"):
        fs.extract_features(make_tones(), changes=make_changes("roughness"))


def test_edited_step_is_not_served_from_cache(make_tones, monkeypatch):
    fs.register_step(Roughness)
    recordings, changes = make_tones(), make_changes("roughness")
    assert fs.extract_features(recordings, changes=changes)["roughness"].all()
    monkeypatch.setattr(Roughness, "compute", lambda self, batch, _: 0 * batch.samples[:, :1])
    assert not fs.extract_features(recordings, changes=changes)["roughness"].any()
