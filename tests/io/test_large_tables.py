"""Large tables, which must parse identically on one thread and on several."""

import numpy as np
import pandas as pd
import pytest

from faultsift.errors import ReadError
from faultsift.io import read_table
from faultsift.parallel import use_jobs

VALUES = np.random.default_rng(0).normal(size=(1000, 6)).round(9)
BLOCK = "".join(",".join(map(str, row)) + "\n" for row in VALUES)
HALF, HEADER = BLOCK * 40, "a,b,c,d,e,f\n"
FILES = {
    "clean": HEADER + HALF * 2,
    "no header, a byte-order mark": "\ufeff" + HALF * 2,
    "a title": "\ufeffPump 3\nSite: Süd\n" + HEADER + HALF * 2,
    "blank lines above": "\nPump 3\n\n" + HEADER + HALF * 2,
    "an open quote above": '"Pump 3\n' + HEADER + HALF * 2,
    "Windows line ends": (HEADER + HALF * 2).replace("\n", "\r\n"),
    "old Mac line ends": (HEADER + HALF * 2).replace("\n", "\r"),
    "spaces": (HEADER + HALF * 2).replace(",", "  "),
    "padded": (HEADER + HALF * 2).replace(",", ", "),
    "decimal commas": (HEADER + HALF * 2).replace(",", ";").replace(".", ","),
    "empty rows": HEADER + HALF + ",,,,,\n\n" + HALF,
    "a padded empty row": HEADER + HALF + " , , , , , \n" + HALF,
    "the header again": HEADER + HALF + HEADER + HALF,
    "a footer": HEADER + HALF * 2 + "End of record\n",
}


@pytest.mark.parametrize("jobs", [1, 2])
@pytest.mark.parametrize("name", FILES)
def test_read_table_returns_every_row(tmp_path, name, jobs):
    (path := tmp_path / "long.csv").write_bytes(FILES[name].encode())
    with use_jobs(jobs):
        frame = read_table(path).frame
    np.testing.assert_allclose(frame, np.tile(VALUES, (80, 1)), rtol=1e-12)


def test_read_table_parses_numeric_file_once_by_path(tmp_path, monkeypatch):
    (path := tmp_path / "long.csv").write_text(FILES["clean"])
    sources, parse = [], pd.read_csv
    monkeypatch.setattr(
        pd, "read_csv", lambda source, **options: sources.append(source) or parse(source, **options)
    )
    with use_jobs(2):
        read_table(path)
    assert sources == [path]


def test_read_table_parses_file_with_footer_once(tmp_path, monkeypatch):
    (path := tmp_path / "long.csv").write_text(FILES["a footer"])
    sources, parse = [], pd.read_csv
    monkeypatch.setattr(
        pd, "read_csv", lambda source, **options: sources.append(source) or parse(source, **options)
    )
    read_table(path)
    assert len(sources) == 1


def test_read_table_reports_line_with_too_many_cells(tmp_path):
    (path := tmp_path / "long.csv").write_text(HEADER + HALF + "1,2,3,4,5,6,7\n" + HALF)
    with use_jobs(2), pytest.raises(ReadError, match="line 40002 has more cells"):
        read_table(path)
