"""Categories in feature columns are compared as labels are."""

import unicodedata

import pandas as pd

from faultsift.features.tabular.extractor import normalize_categories

CELLS = pd.Series(["Süd", unicodedata.normalize("NFD", "süd"), "SÜD.", "nord", None])


def test_spellings_are_one_category():
    assert normalize_categories(CELLS).tolist() == ["süd", "süd", "süd", "nord", ""]


def test_stored_categories_keep_their_spelling():
    assert normalize_categories(CELLS, ("süd.",)).tolist()[:3] == ["süd."] * 3
    assert normalize_categories(CELLS, ("süd", "süd.")).tolist()[:3] == ["süd", "süd", "süd."]
