"""Every command through the library, the command line and HTTP, and the pages of the app.

    python benchmarks/commands.py [--only REGEX] [--inputs DIRECTORY]

Each job runs on simulated inputs of a usual size and of ten times that, with the feature cache off
and the kernels compiled. The library and the server are warm. The command line starts a new
process each time. With ``--tiny``, it runs in this process, and stands for the library too.
"""

import argparse
import io
import os
import re
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

import httpx2
from command_inputs import BEARING, RECIPE, RPM, UNIT, Inputs
from common import TINY, measure_time, print_table, run_python
from serving import run_server

import faultsift as fs
from faultsift import cli

SCALES = (1,) if TINY else (1, 10)
#: A job is repeated up to `MAX_REPEATS` times within `REPEAT_SECONDS`, and its best time counts.
MAX_REPEATS, REPEAT_SECONDS = (1 if TINY else 3), 1.0


@dataclass
class Job:
    """A command with its library function, which takes the same arguments and options."""

    command: str
    function: Callable | None
    arguments: tuple = ()
    options: dict = field(default_factory=dict)
    #: Does the same through an HTTP client. It has `model` as the server's default model.
    request: Callable | None = None
    model: Path | None = None
    #: Whether it changes the copy of the fleet database, which is then restored for each run.
    changes_database: bool = False

    def call_library(self):
        result = self.function(*self.arguments, **self.options)
        return list(result) if isinstance(result, Iterator) else result

    def list_arguments(self):
        arguments = self.command.split()
        for argument in self.arguments:
            arguments += argument if isinstance(argument, list) else [argument]
        for name, value in self.options.items():
            option = f"--{'no-' * (value is False)}{name.replace('_', '-')}"
            value = ",".join(value) if isinstance(value, list) else value
            arguments += [option] if isinstance(value, bool) else [option, value]
        return list(map(str, arguments))


def get(path, **query):
    return lambda client: client.get(path, params=query)


def post(path, **body):
    return lambda client: client.post(path, json=body)


def upload(path, file, **fields):
    """Return a request that sends `file` and, if it is a manifest, its recordings."""

    def send_files(client):
        paths = [file, *sorted(file.with_suffix("").glob("*.wav"))]
        files = [
            ("file", (str(item.relative_to(file.parent)), item.read_bytes())) for item in paths
        ]
        return client.post(path, files=files, data=fields)

    return send_files


def create_project(client, file):
    return upload("/projects/import", file, name="benchmark")(client).json()["next"].split("?")[0]


def train_project(file, client):
    project = create_project(client, file)
    client.post(f"{project}/train", json={"recipe": RECIPE})
    while client.get(f"{project}/progress").json()["state"] in ("waiting", "running"):
        time.sleep(0.05)
    client.get(project.replace("projects", "models"))  # Raises if there is no model.


def define_jobs(data):
    """Return the function that defines each job, by the job's title."""
    output, usual = data.output_directory, data.usual
    database, report = output / "fleet.db", {"report": output / "report.html"}
    machine = {"rpm": RPM, "bearing": BEARING}
    recipes = {"recipes": ["classic"] if TINY else ["auto", "classic"], "budget": 2 if TINY else 20}
    recipes["baselines"] = False
    backlog = {"once": True, "settle": 0, "out": output / "verdicts.csv", "bearing": BEARING}

    def analyze(file, **options):
        request = None if "report" in options else upload("/api/analyze", file, **options)
        return Job("analyze", fs.analyze, (file,), options, request)

    def diagnose(model, file, **options):
        request = None if "report" in options else upload("/api/diagnose", file, **options)
        return Job("diagnose", fs.diagnose, (model, file), options, request, model)

    def train(file, **options):
        request = partial(train_project, file) if options and not TINY else None
        options |= {"recipe": RECIPE, "out": output / "model.fsm"}
        return Job("train", fs.train, (file,), options, request)

    def add(query="", **options):
        request = upload(f"/api/fleet/measurements{query}", data.weekly)
        return Job("fleet add", fs.add_to_fleet, (database, data.weekly), options, request)

    def watch(**options):
        directory = data.weekly.with_suffix("")
        return Job("watch", fs.watch, (usual.model, directory), backlog | {"rpm": RPM} | options)

    def query_fleet(name, function, *arguments, request=None, **options):
        return Job(f"fleet {name}", function, (data.database, *arguments), options, request)

    def change_fleet(name, function, *arguments, request=None, **options):
        arguments = (database, *arguments)
        return Job(f"fleet {name}", function, arguments, options, request, changes_database=True)

    def forecast(**options):
        return Job("forecast", fs.forecast, (data.readings,), {"limit": 4} | options)

    fixed_size_jobs = {
        "`--help`": lambda: Job("--help", None),
        "`recipes`": lambda: Job("recipes", fs.recipe_names),
        "`optimizers --runs 1`": lambda: Job(
            "optimizers", fs.compare_optimizers, (), {"runs": 1} | ({"budget": 60} if TINY else {})
        ),
        "`demo`": lambda: Job("demo", fs.demo, (), {"out": output}),
    }
    return (fixed_size_jobs if data.scale == 1 else {}) | {
        "`inspect` 10 s": lambda: Job("inspect", fs.inspect, (data.recording,)),
        "`inspect` 24 files": lambda: Job("inspect", fs.inspect, (data.labelled,)),
        "`analyze` 10 s": lambda: analyze(data.recording, **machine),
        "`analyze --report` 10 s": lambda: analyze(data.recording, **machine, **report),
        "`analyze` 24 files": lambda: analyze(data.labelled),
        "`analyze --report` 24 files": lambda: analyze(data.labelled, **report),
        "`features` 24 files": lambda: Job(
            "features", fs.extract_features, (data.labelled,), {"out": output / "features.csv"}
        ),
        "`train --report` 24 files": lambda: train(data.labelled, **report),
        "`train` 200 rows": lambda: train(data.table),
        "`evaluate` 24 files": lambda: Job("evaluate", fs.evaluate, (usual.model, data.labelled)),
        "`diagnose` 10 s": lambda: diagnose(usual.model, data.recording, **machine),
        "`diagnose` 10 s, `classic`": lambda: diagnose(
            usual.model if TINY else usual.classic_model, data.recording, **machine
        ),
        "`diagnose` 24 files": lambda: diagnose(usual.model, data.labelled),
        "`diagnose --report` 24 files": lambda: diagnose(usual.model, data.labelled, **report),
        "`diagnose` 200 rows": lambda: diagnose(usual.table_model, data.table),
        "`compare --no-baselines` 200 rows": lambda: Job(
            "compare", fs.compare, (data.table,), recipes
        ),
        "`forecast` 200 rows": forecast,
        "`forecast --report` 200 rows": lambda: forecast(**report),
        "`watch --once` 25 files": watch,
        "`watch --once --fleet` 25 files": lambda: watch(fleet=database, unit="new"),
        "`fleet add` 25 files": add,
        "`fleet add --model` 25 files": lambda: add("?model=default", model=usual.model),
        "`fleet status` 20 units": lambda: query_fleet(
            "status", fs.get_fleet_status, request=get("/api/fleet/status")
        ),
        "`fleet status --report` 20 units": lambda: query_fleet(
            "status", fs.get_fleet_status, **report
        ),
        "`fleet alarms` 20 units": lambda: query_fleet(
            "alarms", fs.get_fleet_alarms, request=get("/api/fleet/alarms", open_only=True)
        ),
        "`fleet units` 20 units": lambda: query_fleet(
            "units", fs.get_fleet_units, request=get("/api/fleet/units")
        ),
        "`fleet history` 200 entries": lambda: query_fleet(
            "history", fs.get_fleet_history, UNIT, request=get("/api/fleet/history", unit=UNIT)
        ),
        "`fleet set` 200 entries": lambda: change_fleet(
            "set",
            fs.set_unit_facts,
            UNIT,
            rpm=RPM,
            request=post("/api/fleet/units", unit=UNIT, rpm=RPM),
        ),
        "`fleet limit` 200 entries": lambda: change_fleet(
            "limit",
            fs.set_unit_limit,
            *(UNIT, "rms"),
            alarm=1,
            request=post("/api/fleet/limits", unit=UNIT, indicator="rms", alarm=1),
        ),
        "`fleet acknowledge` 200 entries": lambda: change_fleet(
            "acknowledge",
            fs.acknowledge_alarms,
            UNIT,
            request=post("/api/fleet/acknowledgements", unit=UNIT),
        ),
        "`fleet correct` 200 entries": lambda: change_fleet(
            "correct",
            fs.record_correction,
            *(1, "healthy"),
            request=post("/api/fleet/measurements/1/correction", label="healthy"),
        ),
        "`fleet repair` 200 entries": lambda: change_fleet(
            "repair", fs.record_repair, UNIT, request=post("/api/fleet/repairs", unit=UNIT)
        ),
        "`fleet remove` 200 entries": lambda: change_fleet("remove", fs.remove_measurements, [1]),
        "`rul train` 20 lives": lambda: Job(
            "rul train", fs.train_rul, (data.lives,), {"out": output / "rul.fsm"}
        ),
        "`rul predict` 20 lives": lambda: Job(
            "rul predict", fs.predict_rul, (usual.rul_model, data.lives)
        ),
    }


def define_pages(data, client):
    """Return the function that gives the path of each page, by the page's title."""
    get_project = cache(partial(create_project, client, data.labelled))
    get_batch = cache(lambda: upload("/analyze", data.labelled)(client).json()["next"])
    get_result = cache(
        lambda: upload("/analyze", data.recording, rpm=RPM, force=1)(client).json()["next"]
    )
    return {
        "App: home, 20 units": lambda: "/",
        "App: fleet, 20 units": lambda: "/fleet",
        "App: history, 20 units": lambda: "/history",
        "App: unit, 200 entries": lambda: f"/fleet/unit?name={UNIT}",
        "App: trends, 200 entries": lambda: f"/fleet/unit/trends?name={UNIT}",
        "App: waterfall, 200 entries": lambda: f"/fleet/unit/waterfall?name={UNIT}&kind=spectrum",
        "App: project, 24 files": get_project,
        "App: results, 24 files": get_batch,
        "App: report of results, 24 files": lambda: f"{get_batch()}/report.html",
        "App: plots, 10 s": lambda: f"{get_result()}/plots",
    }


@contextmanager
def connect_to_server(data, model):
    """Yield a client of a new server, which has a copy of the fleet database."""

    def check_response(response):
        assert response.is_success, response.read()

    with tempfile.TemporaryDirectory() as directory:
        shutil.copy(data.database, directory)
        with (
            run_server(model, directory) as (_, connect),
            connect() as connection,
            httpx2.Client(
                base_url=f"http://{connection.host}:{connection.port}",
                timeout=600,
                event_hooks={"response": [check_response]},
            ) as client,
        ):
            yield client


def measure_best(measure, reset=lambda: None):
    """Return the least result of `measure`, which returns a tuple that starts with seconds."""
    results = []
    while len(results) < MAX_REPEATS and sum(result[0] for result in results) < REPEAT_SECONDS:
        reset()
        results.append(measure())
    return min(results, key=lambda result: result[0])


def run_in_process(arguments):
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as errors:
        try:
            cli.main(arguments)
        except SystemExit as exit_request:
            assert not exit_request.code, errors.getvalue()  # noqa: PT017


def check_not_refused(result):
    """A refusal skips most of the work, so its time would mislead."""
    for item in result if isinstance(result, list) else ():
        check_not_refused(item)
    assert getattr(result, "status", None) != "refused", result


def measure_job(job, data, get_client):
    """Return the seconds of the library, the command line and HTTP, and the command's peak MiB."""
    reset = partial(data.reset_outputs, job.changes_database)
    library = http = None
    if job.function and (not TINY or job.command in ("inspect", "watch")):
        if data.scale == 1 and not TINY:
            reset()
            job.call_library()
        library, result = measure_best(partial(measure_time, job.call_library), reset)
        check_not_refused(result)
    arguments = job.list_arguments()
    if TINY:
        seconds, memory = measure_best(partial(measure_time, run_in_process, arguments), reset)
    else:
        seconds, memory, _ = measure_best(partial(run_python, "-m", "faultsift", *arguments), reset)
    if job.request:
        client = get_client(data, job.model or data.usual.model)
        request = partial(measure_time, job.request, client)
        # A repeated change would find nothing to do.
        is_repeatable = not (job.changes_database or job.command == "fleet add")
        http, _ = measure_best(request) if is_repeatable else request()
    return library, seconds, http, memory


def format_cell(values):
    """Join the values at the usual size and at ten times it."""
    numbers = (value for value in values if value is not None)
    return "; ".join(f"{value:.0f}" if value >= 10 else f"{value:.2g}" for value in numbers)


def iter_rows(root, pattern):
    sizes = [Inputs(root, scale) for scale in SCALES]
    with ExitStack() as stack:
        get_client = cache(lambda data, model: stack.enter_context(connect_to_server(data, model)))
        jobs = [define_jobs(data) for data in sizes]
        for title in filter(pattern.search, jobs[0]):
            results = [
                measure_job(scaled_jobs[title](), data, get_client)
                for data, scaled_jobs in zip(sizes, jobs, strict=True)
                if title in scaled_jobs
            ]
            yield title, *map(format_cell, zip(*results, strict=True))
        if titles := list(filter(pattern.search, define_pages(sizes[0], None))):
            clients = [
                stack.enter_context(connect_to_server(data, data.usual.model)) for data in sizes
            ]
            pages = list(map(define_pages, sizes, clients, strict=True))
        for title in titles:
            seconds = (
                measure_best(partial(measure_time, client.get, scaled_pages[title]()))[0]
                for client, scaled_pages in zip(clients, pages, strict=True)
            )
            yield title, "", "", format_cell(seconds), ""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only",
        type=re.compile,
        default="^(?!.*(report|demo))" if TINY else "",  # No input makes these quick.
        help="Selects rows by their title.",
    )
    parser.add_argument("--inputs", type=Path, help="Keeps the inputs here, for later runs.")
    arguments = parser.parse_args()
    os.environ["FAULTSIFT_CACHE"] = "off"
    header = ("Library, s", "Command line, s", "HTTP, s", "Command line, peak MiB")
    with tempfile.TemporaryDirectory() as directory:
        rows = iter_rows(arguments.inputs or Path(directory), arguments.only)
        print_table(("Job at the usual size; at ten times it", *header), rows)


if __name__ == "__main__":
    main()
