"""Readers silence their libraries without leaving process-wide state changed."""

import logging
import warnings

import nptdms
import numpy as np
import pytest

from faultsift import read
from faultsift.io.library_output import suppress_warnings


def test_overlapping_warning_suppression_restores_filters():
    warnings.simplefilter("error")
    original_filters = list(warnings.filters)
    first, second = (suppress_warnings(UserWarning, __name__) for _ in range(2))
    first.__enter__()
    with second:
        first.__exit__(None, None, None)  # Blocks on different threads exit in any order.
        warnings.warn("suppressed", stacklevel=1)
    assert warnings.filters == original_filters
    with pytest.raises(UserWarning, match="raised"):
        warnings.warn("raised", stacklevel=1)


@pytest.mark.filterwarnings("error")
def test_read_mixed_type_column_emits_no_warning(tmp_path):
    rows = "0.5,0.25\n0.75,0.5\n" * 150_000
    (path := tmp_path / "a.csv").write_text(f"x,y\n{rows}OVER,1\n0.5,0.25\n")
    assert "'OVER'" in read(path).problems[0]


def test_read_truncated_tdms_leaves_logging_unchanged(tmp_path, caplog):
    with nptdms.TdmsWriter(path := tmp_path / "a.tdms") as writer:
        writer.write_segment([nptdms.ChannelObject("g", "x", np.sin(np.arange(600)))])
    path.write_bytes(path.read_bytes()[:-100])
    assert read(path).problems
    assert not caplog.records
    nptdms.TdmsFile.read(path)
    assert logging.WARNING in {record.levelno for record in caplog.records}
