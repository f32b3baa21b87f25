"""The test functions of the valve and grinder papers. Each maps (n_points, n_dims) to scores."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from faultsift.data import Floats

Objective = Callable[[Floats], Floats]


@dataclass(frozen=True)
class Problem:
    """A test function whose coordinates range from ``-bound`` to ``bound``."""

    formula: Objective
    bound: float
    #: Its identifiers: f1 to f12 in the valve paper, F1 to F8 in the grinder paper.
    paper_ids: tuple[str, ...]
    #: Every coordinate of the optimum if that is near the origin; ``None`` disables shifting.
    optimum_coordinate: float | None = 0.0
    #: The number of dimensions, if it is fixed.
    n_dims: int | None = None
    #: The minimum value, divided by the number of dimensions.
    minimum_per_dim: float = 0.0
    #: The score is multiplied by ``1 + noise * |z|``, with z standard normal.
    noise: float = 0.0

    def make_objective(self, n_dims: int, rng: np.random.Generator, *, shifted: bool) -> Objective:
        """Return the objective. If `shifted`, its optimum is uniform in 80% of the bounds."""
        offset = np.zeros(n_dims)
        if shifted and self.optimum_coordinate is not None:
            offset = (
                rng.uniform(-0.8 * self.bound, 0.8 * self.bound, n_dims) - self.optimum_coordinate
            )

        def evaluate(points: Floats) -> Floats:
            scores = self.formula(points - offset)
            if self.noise:
                scores *= 1 + self.noise * np.abs(rng.standard_normal(len(points)))
            return scores

        return evaluate


def _evaluate_sphere(x: Floats) -> Floats:
    return np.vecdot(x, x)


def _evaluate_scaled_sphere(x: Floats) -> Floats:
    return _evaluate_sphere(x) / 4000


def _evaluate_offset_sphere(x: Floats) -> Floats:
    return _evaluate_sphere(x + 0.5)


def _evaluate_schwefel_2_22(x: Floats) -> Floats:
    return np.abs(x).sum(axis=1) + np.abs(x).prod(axis=1)


def _evaluate_schwefel_1_2(x: Floats) -> Floats:
    return _evaluate_sphere(x.cumsum(axis=1))


def _evaluate_schwefel_2_21(x: Floats) -> Floats:
    return np.abs(x).max(axis=1)


def _evaluate_rosenbrock(x: Floats) -> Floats:
    return 100 * _evaluate_sphere(x[:, 1:] - x[:, :-1] ** 2) + _evaluate_sphere(x[:, :-1] - 1)


def _evaluate_schwefel_2_26(x: Floats) -> Floats:
    return -np.vecdot(x, np.sin(np.sqrt(np.abs(x))))


def _evaluate_ackley(x: Floats) -> Floats:
    radius = np.sqrt(_evaluate_sphere(x) / x.shape[1])
    return -20 * np.expm1(-0.2 * radius) - np.e * np.expm1(np.cos(2 * np.pi * x).mean(axis=1) - 1)


def _evaluate_griewank(x: Floats) -> Floats:
    return (
        1
        + _evaluate_scaled_sphere(x)
        - np.cos(x / np.sqrt(np.arange(1, x.shape[1] + 1))).prod(axis=1)
    )


def _evaluate_penalized(x: Floats) -> Floats:
    sine_terms, squares = np.sin(3 * np.pi * x) ** 2, (x - 1) ** 2
    last_term = squares[:, -1] * (1 + np.sin(2 * np.pi * x[:, -1]) ** 2)
    unpenalized = sine_terms[:, 0] + np.vecdot(squares[:, :-1], 1 + sine_terms[:, 1:]) + last_term
    return 0.1 * unpenalized + 100 * _evaluate_sphere(np.maximum(np.abs(x) - 5, 0) ** 2)


_KOWALIK_A = np.array([1957, 1947, 1735, 1600, 844, 627, 456, 342, 323, 235, 246]) / 10_000
_KOWALIK_B = 1 / np.array([0.25, 0.5, 1, 2, 4, 6, 8, 10, 12, 14, 16])


def _evaluate_kowalik(x: Floats) -> Floats:
    (x1, x2, x3, x4), b = x.T[:, :, None], _KOWALIK_B
    with np.errstate(divide="ignore", invalid="ignore"):  # The function has poles in its bounds.
        return _evaluate_sphere(_KOWALIK_A - x1 * (b * b + b * x2) / (b * b + b * x3 + x4))


def _evaluate_camel(x: Floats) -> Floats:
    u, v = x.T
    return 4 * u**2 - 2.1 * u**4 + u**6 / 3 + u * v - 4 * v**2 + 4 * v**4


PROBLEMS = {
    "sphere": Problem(_evaluate_sphere, 100, ("f1", "F1")),
    "schwefel-2.22": Problem(_evaluate_schwefel_2_22, 10, ("f2", "F6")),
    "schwefel-1.2": Problem(_evaluate_schwefel_1_2, 100, ("f3",)),
    "schwefel-2.21": Problem(_evaluate_schwefel_2_21, 100, ("f4", "F7")),
    "rosenbrock": Problem(_evaluate_rosenbrock, 30, ("f5",), optimum_coordinate=1.0),
    "offset-sphere": Problem(_evaluate_offset_sphere, 100, ("f6",), optimum_coordinate=-0.5),
    "schwefel-2.26": Problem(
        _evaluate_schwefel_2_26,
        500,
        ("f7",),
        optimum_coordinate=None,
        minimum_per_dim=-418.9828872724338,
    ),
    "ackley": Problem(_evaluate_ackley, 32, ("f8", "F4")),
    "griewank": Problem(_evaluate_griewank, 600, ("f9",)),
    "penalized": Problem(_evaluate_penalized, 50, ("f10",), optimum_coordinate=1.0),
    "kowalik": Problem(
        _evaluate_kowalik,
        5,
        ("f11",),
        optimum_coordinate=None,
        n_dims=4,
        minimum_per_dim=3.074859878056e-4 / 4,
    ),
    "camel": Problem(
        _evaluate_camel,
        5,
        ("f12",),
        optimum_coordinate=None,
        n_dims=2,
        minimum_per_dim=-1.0316284534898774 / 2,
    ),
    "rosenbrock-wide": Problem(_evaluate_rosenbrock, 100, ("F2",), optimum_coordinate=1.0),
    "schwefel-1.2-noisy": Problem(_evaluate_schwefel_1_2, 32, ("F3",), noise=0.4),
    "scaled-sphere": Problem(_evaluate_scaled_sphere, 100, ("F5",)),
    "griewank-narrow": Problem(_evaluate_griewank, 100, ("F8",)),
}

#: Maps each identifier in the papers, such as ``"f1"``, to its key in `PROBLEMS`.
NAMES_BY_PAPER_ID = {
    paper_id: name for name, problem in PROBLEMS.items() for paper_id in problem.paper_ids
}
