import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from faultsift.errors import RecipeError
from faultsift.recipes import load_recipe, read_recipe_text, recipe_names, to_toml


@pytest.mark.parametrize("name", recipe_names())
def test_built_in_recipe_round_trips_through_toml(name, tmp_path):
    recipe = load_recipe(name)
    (tmp_path / "copy.toml").write_text(to_toml(recipe))
    assert recipe.name == name
    assert load_recipe(tmp_path / "copy.toml") == recipe


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("model.budgit=5", "Did you mean 'budget'"),
        ("windws.samples=5", "Did you mean 'windows'"),
        ("features.trails=5", "Did you mean 'trials'"),
        ("model.kind=svn", "Did you mean 'svm'"),
        ("model.optimizer=acdde", "Did you mean 'acd-de'"),
        ("model.budget=true", "model.budget"),
        ("model.budget=0", "model.budget"),
        ("model.C=nan", "model.C"),
        ("model.budget", "key=value"),
        ("name.first=1", "has no keys"),
    ],
)
def test_invalid_change_error_names_the_key(change, message):
    with pytest.raises(RecipeError, match=message):
        load_recipe("valve-leak", [change])


def test_misspelt_recipe_name_gets_a_suggestion():
    with pytest.raises(RecipeError, match="Did you mean 'valve-leak'"):
        load_recipe("valveleak")


def test_load_recipe_accepts_bom_and_crlf(tmp_path):
    text = read_recipe_text("engine").replace("\n", "\r\n")
    (tmp_path / "mine.toml").write_bytes(text.encode("utf-8-sig"))
    assert load_recipe(tmp_path / "mine.toml") == load_recipe("engine")


@pytest.mark.parametrize(
    "text", ["x = " + "[" * 50_000, "#" * 2**21, "a." * 5000 + "b = 1"], ids=len
)
def test_load_recipe_rejects_oversized_or_deeply_nested_file(text, tmp_path):
    (tmp_path / "big.toml").write_text(text)
    with pytest.raises(RecipeError):
        load_recipe(tmp_path / "big.toml")


TOML_VALUES = [
    "0",
    "-1",
    "1e400",
    "9" * 30,
    "nan",
    "true",
    '""',
    "[]",
    "[[1]]",
    "{}",
    "2020-01-01",
    '"\\n"',
]


@settings(max_examples=300)
@given(st.sampled_from(recipe_names()), st.data())
def test_mutated_recipe_loads_or_raises_recipe_error(tmp_path_factory, name, data):
    lines = to_toml(load_recipe(name)).splitlines()
    index = data.draw(st.integers(0, len(lines) - 1))
    key = lines[index].partition("=")[0]
    lines[index] = data.draw(
        st.sampled_from(["", lines[index - 1], *(f"{key} = {value}" for value in TOML_VALUES)])
    )
    (path := tmp_path_factory.getbasetemp() / "mutated.toml").write_text("\n".join(lines))
    with contextlib.suppress(RecipeError):
        recipe = load_recipe(path)
        assert load_recipe(recipe) == recipe


@settings(max_examples=200)
@given(
    st.lists(
        st.sampled_from(["model", "features", "1", "kind", "windows", "samples", ""]), min_size=1
    ),
    st.sampled_from(TOML_VALUES),
)
def test_arbitrary_change_applies_or_raises_recipe_error(keys, value):
    with contextlib.suppress(RecipeError):
        recipe = load_recipe("classic", [f"{'.'.join(keys)}={value}"])
        assert load_recipe(recipe) == recipe


@pytest.mark.parametrize("recipe", [None, 3, {"model": {"kind": "lda"}}, ["auto"], b"auto"])
def test_load_recipe_rejects_other_types(recipe):
    with pytest.raises(RecipeError, match=f"recipe must be .* got {type(recipe).__name__}"):
        load_recipe(recipe)


@pytest.mark.parametrize("changes", [3, [3], {3: 4}, [("model.budget", 5)], {"model": {(1,): 2}}])
def test_load_recipe_rejects_malformed_changes(changes):
    with pytest.raises(RecipeError, match="changes"):
        load_recipe("classic", changes)


def test_load_recipe_accepts_one_change_as_a_string():
    assert load_recipe("classic", "model.budget=7").model.budget == 7
