import contextlib
import io
import json
import pickle
import pkgutil
import re
import tomllib
import zipfile
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import faultsift as fs
from faultsift.diagnoser.migrations import FORMAT_VERSION
from faultsift.errors import ModelFileError
from faultsift.features.registry import BUILT_IN_STEPS
from faultsift.models import archive, fitted
from faultsift.models.fitted.base import Fitted

from .model_archives import (
    FIXTURE_ROOT,
    STORED_MODELS,
    encode_npy,
    read_expected_verdicts,
    read_header,
    read_members,
    write_members,
)


def format_fixture_id(path):
    return f"{path.parent.name}-{path.stem}"


@pytest.mark.parametrize("path", STORED_MODELS, ids=format_fixture_id)
def test_stored_model_reproduces_its_verdicts(path):
    input_path, expected_verdicts = read_expected_verdicts(path)
    for verdict, expected in zip(fs.diagnose(path, input_path), expected_verdicts, strict=True):
        assert (verdict.status, verdict.label) == (expected["status"], expected["label"])
        assert verdict.probabilities == pytest.approx(expected["probabilities"], abs=0.01)
        assert verdict.novelty == pytest.approx(expected["novelty"], rel=0.02, abs=0.01)


@pytest.mark.parametrize("path", sorted(FIXTURE_ROOT.glob("v*/*.toml")), ids=format_fixture_id)
def test_stored_recipe_keeps_every_setting(path):
    def is_superset(actual, expected):
        if isinstance(expected, dict):
            return all(is_superset(actual[key], value) for key, value in expected.items())
        if isinstance(expected, list):
            return all(is_superset(*pair) for pair in zip(actual, expected, strict=True))
        return actual == expected

    loaded = fs.load_recipe(path).model_dump(mode="json")
    assert is_superset(loaded, tomllib.loads(path.read_text()))


def test_current_format_has_stored_models():
    assert len(list(FIXTURE_ROOT.glob(f"v{FORMAT_VERSION}/*.fsm"))) > 10


def test_every_fitted_kind_has_a_fixture():
    for module in pkgutil.iter_modules(fitted.__path__):
        import_module(f"{fitted.__name__}.{module.name}")
    import_module("faultsift.diagnoser.model_file")
    kinds = {
        kind
        for kind, fitted_class in Fitted.kinds.items()
        if fitted_class.__module__.startswith(("faultsift.models", "faultsift.diagnoser"))
    }
    headers = json.dumps([read_header(path) for path in STORED_MODELS])
    assert kinds == set(re.findall(r'"fitted": "([^"]+)"', headers))


def test_every_built_in_step_version_has_a_fixture():
    stored = {item for path in STORED_MODELS for item in read_header(path)["step_versions"].items()}
    installed = {(step.model_fields["kind"].default, step.version) for step in BUILT_IN_STEPS}
    assert installed - stored == set()


def test_load_and_save_preserve_bytes(tone_model, tmp_path):
    fs.load(tone_model).save(tmp_path / "again.fsm")
    assert (tmp_path / "again.fsm").read_bytes() == tone_model.read_bytes()


@settings(max_examples=150)
@given(st.floats(0, 1, exclude_max=True), st.integers(0, 255))
def test_truncation_or_bit_flip_is_rejected_or_has_no_effect(
    tone_model, tmp_path_factory, relative_offset, xor_mask
):
    content = bytearray(tone_model.read_bytes())
    offset = int(relative_offset * len(content))
    content[offset] ^= xor_mask
    path = tmp_path_factory.getbasetemp() / "corrupt.fsm"
    path.write_bytes(content if xor_mask else content[:offset])
    with contextlib.suppress(ModelFileError):
        fs.load(path).save(path)
        assert path.read_bytes() == tone_model.read_bytes()


def test_load_rejects_checksum_mismatch(tone_model, tmp_path):
    members = read_members(tone_model)
    members["header.json"] = members["header.json"].replace(b'"low"', b'"fine"')
    with pytest.raises(ModelFileError, match="altered"):
        fs.load(write_members(tmp_path / "m.fsm", members, update_checksum=False))


def test_load_rejects_probe_mismatch(tone_model, tmp_path):
    members = read_members(tone_model)
    scaler = read_header(tone_model)["judge"]["fields"]["model"]["fields"]["links"][1]
    name = f"arrays/{scaler['fields']['gain']['array']}.npy"
    members[name] = encode_npy(3 * np.load(io.BytesIO(members[name])))
    with pytest.raises(ModelFileError, match="probe rows"):
        fs.load(write_members(tmp_path / "m.fsm", members))


def test_load_rejects_check_with_wrong_column_count(tmp_path):
    path = FIXTURE_ROOT / "v2" / "cycles.fsm"
    members, checks = read_members(path), read_header(path)["judge"]["fields"]["checks"]
    [check] = [check for check in checks if check["fitted"] == "missing-feature"]
    name = f"arrays/{check['fields']['is_required']['array']}.npy"
    members[name] = encode_npy(np.load(io.BytesIO(members[name]))[:-1])
    with pytest.raises(ModelFileError, match="is_required"):
        fs.load(write_members(tmp_path / "m.fsm", members))


def test_load_rejects_out_of_range_rule_columns(tmp_path):
    path = FIXTURE_ROOT / "v1" / "pattern.fsm"
    members, rule = read_members(path), read_header(path)["judge"]["fields"]["signature"]
    name = f"arrays/{rule['fields']['columns']['array']}.npy"
    members[name] = encode_npy(np.load(io.BytesIO(members[name])) + 1000)
    with pytest.raises(ModelFileError, match=r"signature\.columns"):
        fs.load(write_members(tmp_path / "m.fsm", members))


def test_load_rejects_newer_format(tmp_path):
    header = json.dumps({"format": FORMAT_VERSION + 1}).encode()
    with pytest.raises(ModelFileError, match="newer faultsift"):
        fs.load(write_members(tmp_path / "m.fsm", {"header.json": header}))


def test_load_rejects_oversized_file_before_reading(tone_model, monkeypatch):
    monkeypatch.setattr(archive, "MAX_UNPACKED_BYTES", 1000)
    monkeypatch.setattr(zipfile.ZipFile, "open", None)
    with pytest.raises(ModelFileError, match="larger than any"):
        fs.load(tone_model)


class TouchOnUnpickle:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_load_never_unpickles(tone_model, tmp_path):
    payload = TouchOnUnpickle(tmp_path / "marker")
    (tmp_path / "pickle.fsm").write_bytes(pickle.dumps(payload))
    members = read_members(tone_model) | {"arrays/0.npy": encode_npy(np.array([payload]))}
    for path in (tmp_path / "pickle.fsm", write_members(tmp_path / "object-array.fsm", members)):
        with pytest.raises(ModelFileError):
            fs.load(path)
    assert not payload.path.exists()


def iter_json_slots(node):
    """Yield the container and key of every nested value, up to three for each list."""
    if isinstance(node, dict | list):
        for key, value in node.items() if isinstance(node, dict) else enumerate(node[:3]):
            yield node, key
            yield from iter_json_slots(value)


INVALID_VALUES = [None, -1, 0, 10**12, 1e300, 1e-300, "x", [], {}, True, {"array": 0}]
ARRAY_MUTATIONS = [
    lambda array: array[:-1],
    lambda array: array.ravel(),
    lambda array: array * 0 - 1,
    lambda array: array * 0 + 10**9,
    np.zeros_like,
]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@settings(max_examples=400)
@given(st.sampled_from(STORED_MODELS), st.randoms(use_true_random=False))
def test_mutated_file_is_rejected_or_gives_valid_verdicts(tmp_path_factory, path, random):
    members = read_members(path)
    if random.random() < 0.6:
        header = json.loads(members["header.json"])
        subtree = random.choice([header["judge"], header["diagnoser"]["layout"], header])
        node, key = random.choice(list(iter_json_slots(subtree)))
        node[key] = random.choice(INVALID_VALUES)
        members["header.json"] = json.dumps(header).encode()
    else:
        name = random.choice([name for name in members if name.endswith(".npy")])
        array = np.atleast_1d(np.load(io.BytesIO(members[name])))
        members[name] = encode_npy(random.choice(ARRAY_MUTATIONS)(array))
    input_path, expected = read_expected_verdicts(path)
    mutated_path = write_members(tmp_path_factory.getbasetemp() / "mutated.fsm", members)
    with contextlib.suppress(fs.FaultsiftError):
        verdicts = fs.diagnose(mutated_path, input_path)
        assert len(verdicts) == len(expected)
        assert json.dumps([verdict.to_dict() for verdict in verdicts], allow_nan=False)
