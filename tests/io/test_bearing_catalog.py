import numpy as np
import pytest

import faultsift as fs
from faultsift.data import parse_orders
from faultsift.errors import ReadError
from faultsift.io.inputs import list_sources, parse_read_options

CATALOG = """\
Designation;Balls;Ball (mm);Pitch (mm);BPFO;BPFI
22210;n/a;;;7,7;10,3
NU 205;12;7,5;39;;
6205;10;7;39;;
"""


@pytest.fixture
def catalog(tmp_path):
    np.save(tmp_path / "a.npy", np.random.default_rng(0).standard_normal(1000))
    (tmp_path / "catalog.csv").write_text(CATALOG)
    return tmp_path / "catalog.csv"


def read_orders(path, **options):
    sources = list_sources(path, parse_read_options({"rate": 1000, **options}))
    return sources[0].read().orders


@pytest.mark.parametrize(
    ("bearing", "expected"),
    [
        ("SKF 22210 E", "bpfo=7.7;bpfi=10.3"),
        ("nu205;teeth=23", "balls=12;ball=7.5;pitch=39;teeth=23"),
        ("6205", "balls=10;ball=7;pitch=39"),
        ("6203", "6203"),
    ],
)
def test_catalog_applies_to_option_and_manifest(catalog, bearing, expected):
    manifest = catalog.with_name("manifest.csv")
    manifest.write_text(f"file,bearing\na.npy,{bearing}\n")
    from_option = read_orders(catalog.with_name("a.npy"), bearing=bearing, bearing_catalog=catalog)
    assert from_option == read_orders(manifest, bearing_catalog=catalog) == parse_orders(expected)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("bearing,bpfo,bpfi\nx1,107.55,162.45\n", "bearing 'x1'.*not frequencies in Hz"),
        ("bearing,bpfo,bpfi\nx1,3,5\nX1,4,6\n", "twice"),
        ("part,size\nx1,3\n", "needs the column 'bearing'"),
    ],
)
def test_invalid_catalog_names_its_cause(catalog, text, cause):
    catalog.write_text(text)
    with pytest.raises(ReadError, match=cause):
        fs.analyze(catalog.with_name("a.npy"), rate=1000, bearing="x1", bearing_catalog=catalog)
