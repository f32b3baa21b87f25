"""The search loop of every optimiser: budget, bounds, failures, history and stopping."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from faultsift import progress
from faultsift.checks import check_choice, check_integer, check_positive
from faultsift.data import Floats
from faultsift.errors import FaultsiftError, InputError, SearchError
from faultsift.optimize.rules import METHODS, load_rule
from faultsift.optimize.search_state import CandidateGenerator, SearchState
from faultsift.optimize.space import Bounds, Space

StopReason = Literal["budget", "time", "interrupt"]

_MAX_EVALUATIONS = 10**12
_MAX_COORDINATES = 5_000_000


class Failure(NamedTuple):
    """An evaluation that gave no finite score: its 0-based index and the reason."""

    evaluation: int
    reason: str


@dataclass(frozen=True, eq=False)
class SearchResult:
    """The result of `minimize`."""

    #: The best point, as the objective received it. On a tie, the first one evaluated.
    x: np.ndarray
    #: The score of `x`.
    fun: float
    #: The number of evaluations, failed ones included.
    nfev: int
    #: The best score so far after each evaluation; infinite until one has succeeded.
    history: Floats = field(repr=False)
    failures: tuple[Failure, ...] = field(repr=False)
    #: The stop reason: ``"budget"``, ``"time"`` or ``"interrupt"`` (Ctrl-C).
    stopped: StopReason


def minimize(
    f: Callable[[np.ndarray], Any],
    bounds: Bounds,
    method: str = "acd-de",
    budget: int = 2000,
    seed: int = 0,
    *,
    population: int | None = None,
    batch: bool = False,
    time_limit: float | None = None,
    stage: str | None = None,
) -> SearchResult:
    """Minimise `f` within `bounds`, without gradients.

    Parameters
    ----------
    f : callable
        Maps a point of shape (n_dims,) to a score. The point is an array of floats, or of objects
        if any dimension is `Integer` or `Categorical`. An exception, NaN or infinity is recorded
        as a failure and the search continues. A `FaultsiftError` propagates immediately.
    bounds : iterable
        A ``(low, high)`` pair, `Linear`, `Log`, `Integer` or `Categorical` for each dimension.
    method : str
        One of `METHODS`.
    budget : int
        The exact number of evaluations.
    seed : int
        Seed of the random generator. Equal seeds give identical searches.
    population : int, optional
        The population size, at least 4. Default: ``0.4 * sqrt(budget)``, clipped to 10 to 100.
    batch : bool
        Call `f` with all pending points, shape (n_points, n_dims), and expect one score per point.
        `f` may evaluate them in parallel. If it raises, every point of the batch has failed.
    time_limit : float, optional
        Seconds after which `f` is not called again.
    stage : str, optional
        The stage name under which each batch is reported to the progress listener.

    Returns
    -------
    SearchResult
        Also returned after Ctrl-C, with ``stopped="interrupt"``, if any score was finite.

    Raises
    ------
    SearchError
        If every evaluation failed.

    Examples
    --------
    >>> result = minimize(lambda x: (x[0] - 3) ** 2 + (x[1] + 1) ** 2, [(-5, 5), (-5, 5)])
    >>> result.x.round(3).tolist(), result.nfev, result.stopped
    ([3.0, -1.0], 2000, 'budget')
    """
    if not callable(f):
        raise InputError(f"f must be a function that scores a point, got {f!r}.")
    rule = load_rule(check_choice("method", method, METHODS))
    space = Space(bounds)
    budget = check_integer("budget", budget, 1, _MAX_EVALUATIONS)
    if population is None:
        population = min(max(round(0.4 * math.sqrt(budget)), 10), 100)
    population_size = check_integer("population", population, 4, _MAX_COORDINATES // len(space.low))
    rng = np.random.default_rng(check_integer("seed", seed, 0))
    timeout_seconds = math.inf if time_limit is None else check_positive("time_limit", time_limit)

    state = SearchState(space.low, space.high, population_size, budget, rng)
    search = _Search(f, space, state, batch, time.monotonic() + timeout_seconds)
    try:
        stopped = search.run(rule(state), stage)
    except KeyboardInterrupt:
        if state.best_score == math.inf:
            raise
        stopped = "interrupt"
    return search.build_result(stopped)


@dataclass(eq=False)
class _Search:
    f: Callable[[np.ndarray], Any]
    space: Space
    state: SearchState
    batch: bool
    deadline: float
    n_evaluations: int = 0
    scores: list[Floats] = field(default_factory=list)
    errors: dict[int, str] = field(default_factory=dict)
    first_error: Exception | None = None

    def run(self, candidates: CandidateGenerator, stage: str | None) -> StopReason:
        state = self.state
        evaluate = self._evaluate_batch if self.batch else self._evaluate_sequentially
        points = next(candidates)
        while True:
            # Unlike clip, fmax and fmin also replace a NaN by a bound.
            np.fmin(np.fmax(points, state.low, out=points), state.high, out=points)
            scores = evaluate(points[: state.budget - self.n_evaluations])
            if stage:
                progress.report_progress(stage, self.n_evaluations, state.budget)
            if self.n_evaluations == state.budget:
                return "budget"
            if time.monotonic() >= self.deadline:
                return "time"
            points = candidates.send(scores)

    def _evaluate_batch(self, points: Floats) -> Floats:
        try:
            output = self.f(self.space.to_values(points))
        except Exception as error:
            self._record_failure(error, self.n_evaluations, len(points))
            output = np.full(len(points), np.nan)
        scores = np.asarray(output)
        if scores.shape != (len(points),) or scores.dtype.kind not in "biuf":
            raise InputError(
                f"With batch=True, f must return one number for each of its {len(points)} points, "
                f"but returned {scores.dtype} of shape {scores.shape}."
            )
        return self._record_scores(points, scores.astype(float))

    def _evaluate_sequentially(self, points: Floats) -> Floats:
        scores: list[float] = []
        try:
            for values in self.space.to_values(points):
                try:
                    output = self.f(values)
                    scores.append(float(output.item() if type(output) is np.ndarray else output))
                except Exception as error:
                    self._record_failure(error, self.n_evaluations + len(scores), 1)
                    scores.append(math.nan)
                if time.monotonic() >= self.deadline:
                    break
        except KeyboardInterrupt:
            if scores:
                self._record_scores(points, np.array(scores))
            raise
        return self._record_scores(points, np.array(scores))

    def _record_failure(self, error: Exception, first_index: int, count: int) -> None:
        if isinstance(error, FaultsiftError):
            raise error
        self.first_error = self.first_error or error
        reason = f"{type(error).__name__}: {error}"
        self.errors.update(dict.fromkeys(range(first_index, first_index + count), reason))

    def _record_scores(self, points: Floats, scores: Floats) -> Floats:
        """Record `scores` and update the best point. Return them with failures as infinity."""
        comparable_scores = np.where(np.isfinite(scores), scores, np.inf)
        best_index = comparable_scores.argmin()
        self.scores.append(scores)
        self.n_evaluations += len(scores)
        if comparable_scores[best_index] < self.state.best_score:
            self.state.best_point, self.state.best_score = (
                points[best_index].copy(),
                float(comparable_scores[best_index]),
            )
        return comparable_scores

    def build_result(self, stopped: StopReason) -> SearchResult:
        scores = np.concatenate(self.scores)
        failed_indices = np.flatnonzero(~np.isfinite(scores))
        failures = tuple(
            Failure(index, self.errors.get(index) or f"the score was {scores[index]}")
            for index in failed_indices.tolist()
        )
        if len(failures) == len(scores):
            raise SearchError(
                f"All {len(scores)} candidates of the search failed. First failure: "
                f"{failures[0].reason.rstrip('.')}. Check the objective and its bounds."
            ) from self.first_error
        scores[failed_indices] = np.inf
        return SearchResult(
            x=self.space.to_values(self.state.best_point[None])[0],
            fun=self.state.best_score,
            nfev=len(scores),
            history=np.minimum.accumulate(scores),
            failures=failures,
            stopped=stopped,
        )
