import csv
import shutil
import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import faultsift as fs
from faultsift.cli import COMMANDS
from faultsift.datasets.saving import save_recordings


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help_and_json(cli, command):
    run = cli(command, "--help")
    assert run.status == 0
    assert "--json" in run.out


def test_demo_is_labelled_simulated_and_accurate(cli, tmp_path):
    result = cli("demo", "--out", tmp_path, "--json").json
    assert result["data"] == "simulated"
    assert result["evaluation"]["split"] == "unit"
    assert result["evaluation"]["balanced_accuracy"] > 0.75
    assert "simulated" in (tmp_path / "report.html").read_text()
    assert fs.load(tmp_path / "model.fsm").recipe == "auto"


def test_demo_does_not_overwrite_a_user_model(cli, tmp_path):
    (tmp_path / "model.fsm").write_text("mine")
    assert cli("demo", "--out", tmp_path).status == 2
    assert (tmp_path / "model.fsm").read_text() == "mine"


def test_commands_print_json_and_text(cli, tone_files, quick_recipe, tmp_path):
    model = tmp_path / "m.fsm"
    train = ("train", tone_files, "--recipe", quick_recipe, "--out", model, "--healthy", "LOW")
    scores = cli(*train, "--json").json["evaluation"]
    assert {"split", "balanced_accuracy", "macro_f1", "interval"} < set(scores)
    assert scores["escape_rate"]["total"] == 3
    assert "Split: by unit (6 units)" in cli(*train).out

    labels = [verdict["label"] for verdict in cli("diagnose", model, tone_files, "--json").json]
    assert labels == ["low"] * 3 + ["high"] * 3
    assert "tones/low-0-0.wav: low (" in cli("diagnose", model, tone_files).out

    assert cli("evaluate", model, tone_files, "--json").json["evaluation"]["accuracy"] == 1
    assert "optimistically biased" in cli("evaluate", model, tone_files).out

    features = ("features", tone_files, "--recipe", quick_recipe, "--out", tmp_path / "f.csv")
    assert cli(*features, "--set", "windows.samples=1000", "--json").json["rows"] == 24
    assert "90 rows" in cli(*features).out

    compare = (
        "compare",
        tone_files,
        "--recipes",
        f"{quick_recipe},{quick_recipe}/knn",
        f"{quick_recipe}/lda",
    )
    assert len(cli(*compare, "--budget", 8, "--json").json) == 3
    assert "leader" in cli(*compare, "--budget", 8).out


def test_printed_recipe_is_loadable(cli, tmp_path):
    assert [recipe["name"] for recipe in cli("recipes", "--json").json] == fs.recipe_names()
    (tmp_path / "mine.toml").write_text(cli("recipes", "valve-leak", "--set", "model.budget=7").out)
    assert fs.load_recipe(tmp_path / "mine.toml") == fs.load_recipe(
        "valve-leak", ["model.budget=7"]
    )


def test_train_reads_labels_and_units_from_directories(cli, tone_files, quick_recipe, tmp_path):
    for file in (tone_files.parent / "tones").iterdir():
        label, unit, _ = file.stem.split("-")
        (tmp_path / "data" / label / f"{label}{unit}").mkdir(parents=True)
        shutil.copy(file, tmp_path / "data" / label / f"{label}{unit}")
    run = cli(
        "train", tmp_path / "data", "--recipe", quick_recipe, "--out", tmp_path / "m.fsm", "--json"
    )
    assert (run.json["classes"], run.json["evaluation"]["split"]) == (["high", "low"], "unit")


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        ("missing", "absent.csv"),
        ("listed but missing", "cannot be found"),
        ("unknown rate", "--rate"),
        ("one class", "only one usable class"),
        ("empty directory", "no recordings"),
        ("no labels", "no labels"),
        ("table without label", "--label"),
    ],
)
def test_invalid_input_prints_one_line_and_preserves_the_model(
    cli, make_tones, tmp_path, case, cause
):
    data = tmp_path / "data"
    data.mkdir()
    if case == "missing":
        data = tmp_path / "absent.csv"
    elif case == "listed but missing":
        data = save_recordings(make_tones(), tmp_path / "list.csv")
        (tmp_path / "list" / "low-0-0.wav").unlink()
    elif case == "unknown rate":
        for recording in make_tones():
            (data / recording.label).mkdir(exist_ok=True)
            np.savetxt(
                data / recording.label / f"{recording.name}.csv", recording.channels[0].samples
            )
    elif case == "one class":
        data = save_recordings(make_tones()[:3], tmp_path / "list.csv")
    elif case == "no labels":
        data = save_recordings(
            [replace(recording, label=None) for recording in make_tones()], tmp_path / "list.csv"
        )
    elif case == "table without label":
        (data := tmp_path / "table.csv").write_text("a,b\n1,2.5\n3,4.5\n")
    (model := tmp_path / "m.fsm").write_bytes(b"the earlier model")
    run = cli("train", data, "--out", model, "--json")
    assert (run.status, run.out) == (2, "")
    assert cause in run.err
    assert len(run.err.splitlines()) == 1
    assert model.read_bytes() == b"the earlier model"


def test_outputs_never_overwrite_inputs_or_each_other(cli, make_tones, tone_model, tmp_path):
    manifest = save_recordings(make_tones(), tmp_path / "list.csv")
    wav, model = tmp_path / "list" / "low-0-0.wav", shutil.copy(tone_model, tmp_path / "m.fsm")
    original_contents = [path.read_bytes() for path in (manifest, wav, model)]
    for arguments in (
        ("train", manifest, "--out", manifest),
        ("train", manifest, "--out", tmp_path / "new.fsm", "--report", wav),
        ("train", manifest, "--out", model, "--report", model),
        ("features", manifest, "--out", manifest),
        ("diagnose", model, manifest, "--out", model),
        ("diagnose", model, manifest, "--report", wav),
        ("compare", manifest, "--report", manifest),
    ):
        assert cli(*arguments).status == 2
    assert [path.read_bytes() for path in (manifest, wav, model)] == original_contents


def test_labels_are_escaped_in_terminal_and_csv(cli, make_tones, quick_recipe, tmp_path):
    names = {"low": "=1+1", "high": "[bold]\x1b[2J"}
    recordings = [replace(recording, label=names[recording.label]) for recording in make_tones()]
    manifest = save_recordings(recordings, tmp_path / "list.csv")
    output = cli("train", manifest, "--recipe", quick_recipe, "--out", tmp_path / "m.fsm").out
    assert "[bold]" in output
    assert "\x1b" not in output
    cli("diagnose", tmp_path / "m.fsm", manifest, "--out", tmp_path / "results.csv")
    with (tmp_path / "results.csv").open() as stream:
        assert next(csv.DictReader(stream))["label"] == "'=1+1"


#: Runs the command line, and sends itself SIGKILL when the function named in argv[1] is called.
KILL_SCRIPT = """
import os, signal, sys, zipfile, pathlib
from faultsift.cli import main
owner = {"writestr": zipfile.ZipFile, "fsync": os, "replace": pathlib.Path}[sys.argv[1]]
setattr(owner, sys.argv[1], lambda *_: os.kill(os.getpid(), signal.SIGKILL))
main(sys.argv[2:])
"""


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs POSIX signals")
@pytest.mark.parametrize("function_name", ["writestr", "fsync", "replace"])
def test_sigkill_during_save_preserves_the_previous_model(
    tone_files, tone_model, quick_recipe, tmp_path, monkeypatch, function_name
):
    monkeypatch.setenv("FAULTSIFT_CACHE", "off")
    model = shutil.copy(tone_model, tmp_path / "m.fsm")
    train = [
        "train",
        tone_files,
        "--recipe",
        quick_recipe,
        "--set",
        "model.kind=lda",
        "--out",
        model,
    ]
    process = subprocess.run(
        [sys.executable, "-c", KILL_SCRIPT, function_name, *train], check=False
    )
    assert process.returncode == -signal.SIGKILL
    assert model.read_bytes() == tone_model.read_bytes()


def list_imported_modules(*arguments):
    script = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr));"
    script += "from faultsift.cli import main; main()"
    run = subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, check=True
    )
    return set(run.stderr.decode().split())


def test_help_imports_no_heavy_library():
    assert not list_imported_modules("--help") & {"numpy", "pydantic", "pandas", "numba"}


def test_diagnose_imports_no_tuning_or_plotting(tone_model, tone_files):
    modules = list_imported_modules(
        "diagnose", tone_model, tone_files.parent / "tones" / "low-0-0.wav"
    )
    assert "faultsift.diagnoser.diagnoser" in modules
    heavy = {"sklearn", "matplotlib", "pandas", "scipy.signal", "scipy.stats", "faultsift.tuning"}
    assert not modules & heavy


def test_overlong_file_name_exits_with_status_2(cli, tone_files):
    name = "x" * 500
    assert cli("train", tone_files, "--out", name).status == 2
    assert cli("train", name, "--out", "m.fsm").status == 2
    assert cli("diagnose", name, tone_files).status == 2


def test_version_option_prints_the_version(cli):
    assert cli("--version").out == f"faultsift {fs.__version__}\n"
