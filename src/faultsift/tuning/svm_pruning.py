"""The objective function of an SVM search: cross-validation with pruning and warm starts."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from faultsift.data import Floats
from faultsift.errors import InputError
from faultsift.models.fitted.kernel import Kernel
from faultsift.parallel import parallel_map
from faultsift.tuning.svm_folds import CrossValidation
from faultsift.tuning.svm_warm_starts import WarmStarts

#: Relative tolerance for ties. Equal error counts can give sums that differ by rounding.
_TIE_TOLERANCE = 1e-12
#: Resolution of ``log2(C * gamma ** degree)`` for a homogeneous polynomial kernel.
_STEPS_PER_OCTAVE = 4

Point = tuple[float, ...]


@dataclass(eq=False, slots=True)
class Trial:
    """One candidate and its cross-validation results."""

    parameters: dict[str, float]
    #: Position in log space, for finding the nearest earlier trial.
    coordinates: Floats
    #: Tie-breaking key: lower means a smoother model.
    roughness: tuple[float, ...]
    #: The summed loss up to and including each fold that was fitted.
    cumulative_losses: list[float] = field(default_factory=list)
    converged: bool = True
    #: Whether every fold was fitted.
    complete: bool = False
    #: The objective value: the error if complete, else an estimate of at least the best error.
    error: float = math.inf

    def is_better_than(self, other: Trial | None) -> bool:
        """Prefer a fit that converged, then the lower error, then the smoother model."""
        if other is None or not self.complete:
            return self.complete
        if self.converged != other.converged:
            return self.converged
        if not math.isclose(self.error, other.error, rel_tol=_TIE_TOLERANCE):
            return self.error < other.error
        return self.roughness < other.roughness


class PruningObjective:
    """Scores batches of candidates, and prunes each as soon as it cannot become the best.

    A candidate's folds are fitted in order. Losses are non-negative, so once their sum exceeds
    the best candidate's total, or equals it for a rougher model, the remaining folds are skipped.
    The objective value is then the best error plus the candidate's mean excess loss on the folds
    that it ran.

    A candidate depends only on earlier batches, so the result is independent of the thread count.

    Parameters
    ----------
    validation : CrossValidation
    kernel : Kernel
        The kernel, of which ``gamma`` and ``mix`` may be among the `names`.
    names : list of str
        The parameter in each column of a batch.
    default_parameters : dict
        A plausible C and gamma. The first batch has no incumbent to prune against, so its
        candidate nearest to these is scored first.
    deadline : float
        The `time.monotonic` value after which no fold is started, once there is an incumbent.
    """

    def __init__(
        self,
        validation: CrossValidation,
        kernel: Kernel,
        names: list[str],
        default_parameters: Mapping[str, float],
        deadline: float = math.inf,
    ) -> None:
        self.best: Trial | None = None
        #: Every evaluation in order, repeats included.
        self.trials: list[Trial] = []
        #: The error of the best candidate after each of them.
        self.history: list[float] = []
        #: The error raised by the last candidate that failed.
        self.failure: InputError | None = None
        self._validation, self._kernel, self._names = validation, kernel, names
        self._default_parameters, self._deadline = default_parameters, deadline
        self._trial_cache: dict[Point, Trial] = {}
        self._canonical_points: dict[Point, Point] = {}
        # For a homogeneous polynomial kernel, the model depends only on C * gamma ** degree.
        self._is_homogeneous = kernel.name == "poly" and not kernel.coef0
        self._n_folds = len(validation.folds.factors)
        self._warm_starts = WarmStarts(self._n_folds, validation.dual.weight_shape, len(names))

    def __call__(self, batch: Floats) -> Floats:
        points = [self._get_canonical_point(tuple(point)) for point in batch.tolist()]
        new_points = [point for point in dict.fromkeys(points) if point not in self._trial_cache]
        initial_point = None
        try:
            if self.best is None and new_points:
                initial_point = min(new_points, key=self._compute_default_distance)
                self._run_trials([initial_point], None)
                new_points.remove(initial_point)
            initial_trial = self._trial_cache.get(initial_point or ())
            self._run_trials(
                new_points, initial_trial if initial_trial and initial_trial.complete else self.best
            )
        except BaseException:
            self._deadline = -math.inf  # Running threads stop before their next fold.
            raise
        finally:
            for trial in filter(None, map(self._trial_cache.get, points)):
                self.best = trial if trial.is_better_than(self.best) else self.best
                self.trials.append(trial)
                self.history.append(self.best.error if self.best else math.inf)
        return np.array(
            [self._get_objective_value(self._trial_cache.get(point)) for point in points]
        )

    def _get_canonical_point(self, point: Point) -> Point:
        """Return the first candidate whose model is approximately equal to that of `point`."""
        if not self._is_homogeneous:
            return point
        coordinates = self._make_trial(dict(zip(self._names, point, strict=True))).coordinates
        return self._canonical_points.setdefault(
            tuple(round(value * _STEPS_PER_OCTAVE) for value in coordinates), point
        )

    def _get_objective_value(self, trial: Trial | None) -> float:
        if trial is None or (not trial.converged and self.best and self.best.converged):
            return math.inf
        return trial.error

    def _compute_default_distance(self, point: Point) -> float:
        parameters = dict(zip(self._names, point, strict=True))
        octaves = {
            name: math.log2(parameters.get(name, default) / default)
            for name, default in self._default_parameters.items()
        }
        return math.hypot(octaves["C"] / 2, octaves["gamma"])

    def _run_trials(self, points: list[Point], incumbent: Trial | None) -> None:
        results = parallel_map(lambda point: self._run_trial(point, incumbent), points)
        # A sigmoid kernel has several optima, so a warm start could change the solution.
        if self._kernel.name != "sigmoid":
            for point, weights in zip(points, results, strict=True):
                if weights is not None:
                    self._warm_starts.add(self._trial_cache[point].coordinates, weights)

    def _make_trial(self, parameters: dict[str, float]) -> Trial:
        coordinates = {
            name: value * 4 if name == "mix" else math.log2(value)
            for name, value in parameters.items()
        }
        gamma, is_polynomial = coordinates.get("gamma", 0.0), self._kernel.name == "poly"
        strength = coordinates["C"] + gamma * (self._kernel.degree if is_polynomial else 1)
        if self._is_homogeneous:
            coordinates |= {"C": strength, "gamma": 0.0}
        roughness = strength, gamma, -coordinates.get("epsilon", 0.0)
        return Trial(parameters, np.array([*coordinates.values()]), roughness)

    def _run_trial(self, point: Point, incumbent: Trial | None) -> Floats | None:
        """Cross-validate `point` while it can beat `incumbent`, and cache the trial.

        Return the weights of the folds that were fitted, or None after a failure or the deadline.
        """
        deadline_applies = incumbent is not None
        if deadline_applies and time.monotonic() >= self._deadline:
            return None
        trial = self._make_trial(dict(zip(self._names, point, strict=True)))
        weights, n_warm_starts = self._warm_starts.find_nearest(trial.coordinates)
        if self._kernel.name == "sigmoid":
            n_warm_starts = self._n_folds  # All are zeros.
        (dual, folds), limits = self._validation, _compute_loss_limits(trial, incumbent)
        try:
            for results in dual.cross_validate(
                self._kernel, trial.parameters, folds, weights, n_warm_starts, limits
            ):
                trial.cumulative_losses, trial.converged = results
                trial.complete = len(trial.cumulative_losses) == self._n_folds
                if not trial.complete and deadline_applies and time.monotonic() >= self._deadline:
                    return None
        except InputError as error:
            self.failure, self._trial_cache[point] = error, trial
            return None
        n_fitted, loss = len(trial.cumulative_losses), trial.cumulative_losses[-1]
        if trial.complete:
            trial.error = loss / n_fitted
        elif incumbent and trial.converged:
            excess_loss = loss - incumbent.cumulative_losses[n_fitted - 1]
            trial.error = incumbent.error + excess_loss / n_fitted
        self._trial_cache[point] = trial
        return weights[:n_fitted]


def _compute_loss_limits(trial: Trial, incumbent: Trial | None) -> tuple[float, float]:
    """Return the summed losses above which to prune `trial`: if it has converged, and if not."""
    if incumbent is None:
        return math.inf, math.inf
    total = incumbent.cumulative_losses[-1]
    # A rougher model loses a tie. On separable data, this prunes it after one fold.
    is_rougher = trial.roughness >= incumbent.roughness
    limit = math.nextafter(total, -math.inf) if is_rougher else total * (1 + 2 * _TIE_TOLERANCE)
    return (limit, -math.inf) if incumbent.converged else (math.inf, limit)
