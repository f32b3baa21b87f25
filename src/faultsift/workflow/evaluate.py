"""The ``evaluate`` command: score a saved model on labelled data."""

from typing import Unpack

from numpy.typing import ArrayLike

from faultsift.checks import check_integer
from faultsift.diagnoser.batch import open_batch, resolve_model
from faultsift.diagnoser.diagnoser import Diagnoser
from faultsift.evaluation.result import Evaluation
from faultsift.files import PathLike
from faultsift.io.arrays import convert_array_input
from faultsift.io.inputs import DataInput, DataOptions, parse_read_options
from faultsift.parallel import use_cluster, use_jobs
from faultsift.training.scoring import score_batch


def evaluate(
    model: Diagnoser | PathLike,
    data: DataInput,
    *,
    healthy: str | None = None,
    groups: ArrayLike | None = None,
    seed: int = 0,
    jobs: int | None = None,
    cluster: str | None = None,
    **options: Unpack[DataOptions],
) -> Evaluation:
    """Diagnose labelled `data` and score the verdicts. A refused recording counts as incorrect.

    The result's ``warnings`` name any file that `model` was trained on. The other parameters are
    those of `train`.
    """
    seed = check_integer("seed", seed, 0, 2**31 - 1)
    data, options = convert_array_input(data, groups, options)
    batch = open_batch(resolve_model(model), [data], parse_read_options(options))
    with use_jobs(jobs), use_cluster(cluster):
        return score_batch(batch, healthy=healthy, seed=seed)
