"""Entry point of ``faultsift`` and ``python -m faultsift``."""

import gc
import sys

from faultsift.cli import main
from faultsift.processes import tune_interpreter

#: These commands run for days, so they keep the default garbage collection threshold.
_LONG_RUNNING_COMMANDS = ("serve", "watch")


def run() -> None:
    """Run the command line, with the interpreter settings that suit it."""
    tune_interpreter(is_long_running=any(name in _LONG_RUNNING_COMMANDS for name in sys.argv[1:2]))
    try:
        main()
    finally:
        gc.freeze()


if __name__ == "__main__":
    run()
