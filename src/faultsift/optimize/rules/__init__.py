"""The update rules: one module per method, which defines ``generate_candidates(state)``."""

from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from faultsift.optimize.search_state import CandidateGenerator, SearchState

METHODS = (
    "random",
    "ga",
    "pso",
    "gwo",
    "woa",
    "ssa",
    "clssa",
    "hlo",
    "ho",
    "iho",
    "de",
    "jde",
    "sade",
    "acd-de",
)


def load_rule(method: str) -> Callable[[SearchState], CandidateGenerator]:
    """Return the update rule of one of `METHODS`."""
    return import_module(f"{__name__}.{method.replace('-', '_')}").generate_candidates
