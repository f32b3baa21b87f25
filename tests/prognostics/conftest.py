import pytest

import faultsift as fs
from faultsift.datasets import simulate_run_to_failure


@pytest.fixture(scope="package")
def training_table():
    return simulate_run_to_failure(12)


@pytest.fixture(scope="package")
def model_path(training_table, tmp_path_factory):
    path = tmp_path_factory.mktemp("rul") / "pumps.fsm"
    fs.train_rul(training_table, horizon=50, out=path, jobs=1)
    return path


@pytest.fixture(scope="package")
def model(model_path):
    return fs.load_rul_model(model_path)


@pytest.fixture
def history():
    """A new unit, 20 cycles before its failure."""
    return simulate_run_to_failure(1, seed=5).iloc[:-20].copy()
