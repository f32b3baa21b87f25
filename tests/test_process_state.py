"""Importing or calling the library leaves the settings of its process unchanged."""

import subprocess
import sys

SCRIPT = """
import gc, logging, os, pkgutil, sys, warnings
from importlib import import_module

import faultsift as fs

def import_package():
    for module in pkgutil.walk_packages(fs.__path__, "faultsift."):
        if ".migrations." not in module.name:  # Only Alembic can import its scripts.
            import_module(module.name)

def use_package():
    import_package()
    model = fs.train(sys.argv[1], sys.argv[2], out="model.fsm", report="report.html")
    fs.diagnose(model, sys.argv[1])

def get_state():
    import matplotlib, numpy
    loggers = {"": logging.root, **logging.root.manager.loggerDict}
    return {
        "filters": list(warnings.filters),
        "levels": {name: level for name in loggers if (level := logging.getLogger(name).level)},
        "handlers": list(logging.root.handlers),
        "environment": dict(os.environ),
        "gc": gc.get_threshold(),
        "numpy": numpy.geterr(),
        "matplotlib": repr(matplotlib.rcParams),
    }

# Dependencies install filters of their own on import. So run once to import them, then restore
# the defaults and import only faultsift again.
environment = dict(os.environ)
use_package()
warnings.resetwarnings()
for name in logging.root.manager.loggerDict.copy():
    logging.getLogger(name).setLevel(logging.NOTSET)
for name in [name for name in sys.modules if name.partition(".")[0] == "faultsift"]:
    del sys.modules[name]
os.environ.clear()
os.environ.update(environment)
expected = get_state()
fs = import_module("faultsift")
use_package()
changed = [key for key, value in get_state().items() if value != expected[key]]
assert not changed, changed
"""


def test_import_and_training_change_no_process_state(tone_files, quick_recipe, tmp_path):
    command = [sys.executable, "-c", SCRIPT, tone_files, quick_recipe]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
