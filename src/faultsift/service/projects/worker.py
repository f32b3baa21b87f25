"""The subprocess that trains one project. It reports progress as JSON lines on stdout."""

import json
import os
import sys
import threading
from pathlib import Path

from faultsift import progress
from faultsift.errors import FaultsiftError


def main(directory: Path) -> None:
    """Train the project in `directory`. The first line of stdin holds the options as JSON."""
    options = json.loads(sys.stdin.buffer.readline() or sys.exit(1))
    threading.Thread(target=_exit_on_stdin_close, daemon=True).start()
    if hasattr(os, "nice"):
        os.nice(5)  # Diagnosis requests have priority.
    from faultsift.service.projects.data import load_training_data
    from faultsift.service.projects.store import MODEL_FILENAME, REPORT_FILENAME, Project
    from faultsift.workflow.train import train

    project = Project(directory)
    # Relative file names keep server paths out of the model and its report.
    os.chdir(project.files_directory)
    try:
        data = load_training_data(Path(), project.record, options.pop("excluded_keys"))
        with progress.listen(_send_message):
            train(
                data,
                out=project.staging_directory / MODEL_FILENAME,
                report=project.staging_directory / REPORT_FILENAME,
                **options,
            )
    except (FaultsiftError, OSError) as error:
        _send_message(str(error))
        sys.exit(2)


def _send_message(*fields: object) -> None:
    sys.stdout.write(json.dumps(fields) + "\n")
    sys.stdout.flush()


def _exit_on_stdin_close() -> None:
    """Exit when stdin closes, which happens however the server process ends."""
    os.read(0, 1)
    os._exit(1)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
