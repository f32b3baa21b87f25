"""Stored RUL models. The files in ``v1`` are format 1, and must never be regenerated."""

import json
import zipfile
from pathlib import Path

import pytest

import faultsift as fs
from faultsift.datasets import simulate_run_to_failure
from faultsift.errors import ModelFileError
from faultsift.models.fitted.base import Fitted
from faultsift.prognostics.model_file import save_rul_model

FIXTURES = Path(__file__).parent / "v1"
METHODS = ["age", "life-fraction", "network"]


@pytest.mark.parametrize("method", METHODS)
def test_stored_model_gives_stored_estimates(method):
    expected = json.loads((FIXTURES / "expected.json").read_text())[method]
    estimates = fs.predict_rul(FIXTURES / f"{method}.fsm", FIXTURES / "histories.csv")
    for estimate, values in zip(estimates, expected, strict=True):
        assert [estimate.rul, estimate.lower, estimate.upper] == pytest.approx(values)


def test_every_kind_has_a_stored_model():
    fs.load_rul_model(FIXTURES / "age.fsm")
    headers = "".join(
        zipfile.Path(FIXTURES / f"{m}.fsm", "header.json").read_text() for m in METHODS
    )
    kinds = [kind for kind, cls in Fitted.kinds.items() if ".prognostics." in cls.__module__]
    assert kinds
    assert [kind for kind in kinds if f'"{kind}"' not in headers] == []


def test_model_file_round_trip_preserves_bytes(model, model_path, tmp_path):
    save_rul_model(model, tmp_path / "copy.fsm")
    assert (tmp_path / "copy.fsm").read_bytes() == model_path.read_bytes()


def test_model_file_is_independent_of_job_count(tmp_path):
    for jobs in (1, 2):
        fs.train_rul(simulate_run_to_failure(3), out=tmp_path / f"{jobs}.fsm", jobs=jobs)
    assert (tmp_path / "1.fsm").read_bytes() == (tmp_path / "2.fsm").read_bytes()


def test_load_rul_model_rejects_truncated_file(model_path, tmp_path):
    (tmp_path / "part.fsm").write_bytes(model_path.read_bytes()[:-100])
    with pytest.raises(ModelFileError, match="truncated"):
        fs.load_rul_model(tmp_path / "part.fsm")


def test_loaders_name_the_other_type_of_model():
    with pytest.raises(ModelFileError, match="faultsift rul predict"):
        fs.load(FIXTURES / "age.fsm")
    with pytest.raises(ModelFileError, match="faultsift diagnose"):
        fs.load_rul_model(FIXTURES.parents[1] / "diagnoser" / "v1" / "lda.fsm")
