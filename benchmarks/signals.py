"""The signal functions compared with their fastest peers: speed, threads, memory and agreement.

Each job runs on several unlike signals. A row gives the range, and names the worst signal.
`--full` adds long CEEMDAN against pyemd-rs and a 1,000,000-point CEEMDAN. `--only TEXT` keeps the
rows of the first table whose name contains TEXT. `--tiny` is a smoke test on short
signals, without the peers from the `bench` extra.
"""

import argparse
import itertools
import time
import timeit
import tracemalloc
from dataclasses import dataclass, replace
from functools import partial

import antropy
import numpy as np
import pywt
from common import DATA, TINY, print_table, run_python
from PyEMD import EMD
from scipy.io import loadmat
from threadpoolctl import threadpool_limits

from faultsift import signal

if not TINY:
    import neurokit2
    import pyemd_rs

#: The peers that `--tiny` skips.
BENCH_EXTRA_PEERS = ("NeuroKit2", "pyemd-rs")
TINY_SAMPLES = 200
SEEDS = itertools.count()
#: These options make pyemd-rs sift exactly ten times.
TEN_SIFTS = {"max_iteration": 11, "svar_thresh": 0, "energy_ratio_thresh": 0, "std_thresh": 0}


def make_synthetic_windows(count, n):
    """Return `count` windows of `n` samples: two sinusoids in white noise."""
    t = np.arange(n)
    noise = np.random.default_rng(0).standard_normal((count, n))
    return np.sin(0.3 * t) + 0.5 * np.sin(0.037 * t) + 0.5 * noise


def make_smooth_windows(count, n):
    """Return oversampled vibration: two slow sinusoids with little noise."""
    t = np.arange(n)
    noise = np.random.default_rng(0).standard_normal((count, n))
    return np.sin(0.02 * t) + 0.4 * np.sin(0.053 * t) + 0.01 * noise


def make_impact_windows(count, n):
    """Return decaying impacts with little noise between them, where most templates match."""
    t = np.arange(n)
    noise = np.random.default_rng(0).standard_normal((count, n))
    return np.exp(-(t % 400) / 40) * np.sin(0.2 * t) + 0.01 * noise


def make_quantised_windows(count, n):
    """Return noise on a few levels, as from a converter with too little gain."""
    return np.random.default_rng(0).normal(0, 2, (count, n)).round()


def load_cwru_windows(count, n):
    """Return `count` evenly spaced windows of a recording with an inner-race fault."""
    record = loadmat(DATA / "cwru" / "105.mat")["X105_DE_time"].ravel()
    return np.stack(
        [record[start : start + n] for start in np.linspace(0, len(record) - n, count, dtype=int)]
    )


def run_with_new_noise(decompose, x, **options):
    """Use another seed in each call, so that cached noise modes do not shorten the time."""
    return decompose(x, seed=next(SEEDS), **options)


def run_peer_emd(x):
    return pyemd_rs.emd(x, **TEN_SIFTS)[0]


def run_peer_ceemdan(x, **options):
    return pyemd_rs.ceemdan(x, trials=100, epsilon=0.2, seed=1, parallel=False, **options)[0]


def compute_peer_fuzzy_entropy(x, m=2):
    return neurokit2.entropy_fuzzy(x, dimension=m, tolerance=0.2 * x.std())[0]


def compute_peer_multiscale_entropy(x, m=4):
    """Use antropy's unweighted permutation entropy, as it has no weighted variant."""
    means = (
        x[..., : x.shape[-1] // s * s].reshape(*x.shape[:-1], -1, s).mean(-1) for s in range(1, 21)
    )
    return np.stack([antropy.perm_entropy(mean, order=m, normalize=True) for mean in means], -1)


def compute_peer_statistics(windows):
    """Compute the statistics and packet energies with NumPy and PyWavelets, in 64-row chunks."""
    parts = []
    for start in range(0, len(windows), 64):
        x = windows[start : start + 64]
        size, square, n = np.abs(x), x * x, x.shape[1]
        peak, root, power, std = size.max(1), np.sqrt(size).mean(1) ** 2, square.mean(1), x.std(1)
        rms, kurtosis = np.sqrt(power), np.einsum("ij,ij->i", square, square) / n / power**2
        levels = [x.mean(1), root, std**2 * n / (n - 1), rms, std]
        shapes = [peak / rms, peak / size.mean(1), peak / root, kurtosis]
        bands = [x]
        for _ in range(3):
            bands = [half for band in bands for half in pywt.dwt(band, "db3")]
        energies = np.array([np.einsum("ij,ij->i", band, band) for band in bands])
        parts.append(np.vstack([levels, shapes, 100 * energies / energies.sum(0)]).T)
    return np.concatenate(parts)


def compute_statistics(x, jobs):
    return np.hstack([signal.time_statistics(x, jobs=jobs), signal.packet_energies(x, jobs=jobs)])


@dataclass
class Case:
    name: str
    function: object
    peer_name: str
    peer_function: object
    n_samples: int
    n_windows: int
    #: The number of windows that the peer is timed on, one per call. None passes the entire batch.
    n_peer_windows: int | None = 1


def generate_cases(full):
    ten_sifts = partial(run_with_new_noise, signal.ceemdan, sifts=10)
    peer_ten_sifts = partial(run_peer_ceemdan, **TEN_SIFTS)
    for count in 8, 1:
        yield Case("CEEMDAN, 10 sifts", ten_sifts, "pyemd-rs", peer_ten_sifts, 2048, count)
    for count in 8, 1:
        name = "CEEMDAN, default stopping"
        yield Case(
            name,
            partial(run_with_new_noise, signal.ceemdan),
            "pyemd-rs",
            run_peer_ceemdan,
            2048,
            count,
        )
    if full:
        yield Case("CEEMDAN, 10 sifts", ten_sifts, "pyemd-rs", peer_ten_sifts, 20_480, 1)
    function = partial(signal.emd, sifts=10)
    for n, count in (2048, 1), (2048, 256), (65_536, 1), (65_536, 8):
        yield Case("EMD, 10 sifts", function, "pyemd-rs", run_peer_emd, n, count)
    peer = compute_peer_fuzzy_entropy
    for count in 1, 32:
        yield Case("Fuzzy entropy", signal.fuzzy_entropy, "NeuroKit2", peer, 2048, count)
    name = "Fuzzy entropy, m=7, exponent 1.5"
    function = partial(signal.fuzzy_entropy, m=7, exponent=1.5)
    yield Case(name, function, "NeuroKit2", partial(peer, m=7), 2048, 8)
    peer = antropy.sample_entropy
    for n, count in (1280, 1), (1280, 256), (4096, 1), (20_000, 1):
        yield Case("Sample entropy", signal.sample_entropy, "antropy", peer, n, count)
    function = partial(signal.sample_entropy, m=5)
    yield Case("Sample entropy, m=5", function, "antropy", partial(peer, order=5), 4096, 16)
    peer = compute_peer_multiscale_entropy
    for kind in "permutation", "weighted-permutation":
        name = f"{kind.capitalize()}, 20 scales"
        function = partial(signal.multiscale_entropy, kind=kind)
        yield Case(name, function, "antropy", peer, 1280, 1024, 16)
        yield Case(name, function, "antropy, batched", peer, 1280, 256, None)
    function = partial(signal.multiscale_entropy, kind="permutation", m=7)
    yield Case("Permutation, m=7, 20 scales", function, "antropy", partial(peer, m=7), 1280, 256)
    name, peer = "Statistics and packet energies", compute_peer_statistics
    yield Case(name, compute_statistics, "NumPy, PyWavelets", peer, 1024, 10_000, None)


def shrink_case(case):
    """Return `case` at the size of `--tiny`, without a peer from the `bench` extra."""
    case = replace(case, n_samples=TINY_SAMPLES, n_windows=2)
    if case.peer_name in BENCH_EXTRA_PEERS:
        return replace(case, peer_name="skipped", peer_function=None)
    return case


def measure_seconds(*functions):
    """Return the best time of each warm function, over at least two rounds that call all in turn.

    Alternating them keeps a change in the machine's speed from distorting their ratios.
    """
    best_seconds, deadline = [np.inf] * len(functions), time.monotonic() + (0 if TINY else 0.5)
    n_rounds = 0
    while (n_rounds := n_rounds + 1) <= 2 or time.monotonic() < deadline:
        for index, function in enumerate(functions):
            n_calls = 1 + int(0.01 / best_seconds[index])
            seconds = timeit.repeat(function, number=1, repeat=n_calls)
            best_seconds[index] = min(best_seconds[index], *seconds)
    return best_seconds


def measure_peak_mib(function):
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 2**20


def count_modes(modes):
    """Return the mean number of modes, excluding the residue and zero padding."""
    return modes[..., :-1, :].any(axis=-1).sum(axis=-1).mean()


def measure_signal(case, x):
    """Return the seconds per window with one thread and with two, the peer's, and mode counts."""
    result = case.function(x, jobs=1)
    inputs = [x] if case.n_peer_windows is None else x[: case.n_peer_windows]
    peer_function = case.peer_function or (lambda window: [])
    peer_result = peer_function(inputs[0])
    one_thread, two_threads, peer_seconds = np.divide(
        measure_seconds(
            *(partial(case.function, x, jobs=jobs) for jobs in (1, 2)),
            lambda: list(map(peer_function, inputs)),
        ),
        [case.n_windows, case.n_windows, case.n_peer_windows or case.n_windows],
    )
    mode_counts = (count_modes(result), len(peer_result)) if result.ndim == 3 else (0, 0)
    return one_thread, two_threads, peer_seconds, *mode_counts


def format_range(values, suffix=""):
    return f"{min(values):.3g} to {max(values):.3g}{suffix}"


def measure_case(case, sources):
    """Return the table row of `case`, over the windows from each of `sources`."""
    batches = [make_windows(case.n_windows, case.n_samples) for make_windows in sources.values()]
    results = np.transpose([measure_signal(case, x) for x in batches])
    one_thread, two_threads, peer_seconds, *mode_counts = results
    return (
        case.name,
        f"{case.n_windows} × {case.n_samples}",
        format_range(one_thread * 1e3),
        case.peer_name,
        format_range(peer_seconds / one_thread, "×"),
        list(sources)[np.argmin(peer_seconds / one_thread)],
        format_range(one_thread / two_threads, "×"),
        f"{measure_peak_mib(partial(case.function, batches[0], jobs=1)):.2f}",
        ", ".join(f"{counts.mean():.3g}" for counts in mode_counts if counts.any()),
    )


def measure_scaling():
    """Yield the time and memory ratios for a signal ten times as long."""
    functions = {
        "EMD, 10 sifts": (partial(signal.emd, sifts=10), (2048, 65_536)),
        "CEEMDAN, 10 sifts": (partial(run_with_new_noise, signal.ceemdan, sifts=10), (2048,)),
        "ICEEMDAN, 10 sifts": (partial(run_with_new_noise, signal.iceemdan, sifts=10), (2048,)),
        "Fuzzy entropy": (signal.fuzzy_entropy, (2048,)),
        "Sample entropy": (signal.sample_entropy, (20_000,)),
        "Permutation, 20 scales": (
            partial(signal.multiscale_entropy, kind="permutation"),
            (20_000,),
        ),
        "Statistics and packet energies": (compute_statistics, (20_000,)),
    }
    for name, (function, lengths) in functions.items():
        for n in [TINY_SAMPLES] if TINY else lengths:
            calls = [
                partial(function, make_synthetic_windows(1, length), jobs=1)
                for length in (n, 10 * n)
            ]
            results = [call() for call in calls]
            (short, long), (small, large) = (
                measure_seconds(*calls),
                map(measure_peak_mib, calls),
            )
            modes = ""
            if results[0].ndim == 3:
                short_modes, long_modes = (result.shape[1] - 1 for result in results)
                ratio = long / long_modes / (short / short_modes)
                modes = f"{short_modes} to {long_modes}: {ratio:.1f}× per mode"
            yield name, n, short * 1e3, f"{long / short:.1f}×", f"{large / small:.1f}×", modes


def measure_agreement():
    """Yield the correlation of each leading mode with PyEMD's, on one window of each recording."""
    correlations = []
    for path in sorted((DATA / "cwru").glob("*.mat"))[: 1 if TINY else None]:
        record = next(value for name, value in loadmat(path).items() if name.endswith("_time"))
        x = record.ravel()[:2048].astype(float)
        pairs = zip(signal.emd(x, 10)[:4], EMD(FIXE=10)(x, max_imf=4), strict=False)
        correlations.append([np.corrcoef(actual, expected)[0, 1] for actual, expected in pairs])
    for number, values in enumerate(np.transpose(correlations), 1):
        yield number, len(values), f"{np.median(values):.4f}", f"{values.min():.4f}"


def measure_long_ceemdan():
    n = TINY_SAMPLES if TINY else 10**6
    for sifts in [10] if TINY else [10, None]:
        elapsed, peak, output = run_python(
            "-c",
            "import numpy as np; from faultsift.signal import ceemdan;"
            f"x = np.sin(0.3 * np.arange({n})) + np.random.default_rng(0).standard_normal({n});"
            f"modes = ceemdan(x, sifts={sifts});"
            "print(len(modes) - 1, f'{abs(modes.sum(0) - x).max() / np.ptp(x):.0e}')",
        )
        yield sifts or "default", f"{elapsed:.0f}", f"{peak:.0f}", *output.split()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true")
    parser.add_argument("--only", default="", type=str.lower)
    options = parser.parse_args()
    sources = {
        "tones in noise": make_synthetic_windows,
        "smooth": make_smooth_windows,
        "impacts": make_impact_windows,
        "quantised": make_quantised_windows,
    }
    if (DATA / "cwru").is_dir():
        sources["cwru"] = load_cwru_windows
    cases = [case for case in generate_cases(options.full) if options.only in case.name.lower()]
    if TINY:
        cases = list(map(shrink_case, cases))
    print_table(
        [
            "Job",
            "Batch",
            "ms per window",
            "Peer",
            "Speed-up",
            "Worst signal",
            "Two threads",
            "Peak MiB",
            "Modes: faultsift, peer",
        ],
        (measure_case(case, sources) for case in cases),
    )
    if options.only:
        return
    print_table(
        ["Job", "Samples", "ms", "Time at 10× the length", "Memory", "Modes"], measure_scaling()
    )
    if "cwru" in sources:
        print_table(
            ["EMD mode", "CWRU windows", "Median correlation with PyEMD", "Lowest"],
            measure_agreement(),
        )
    if options.full or TINY:
        print_table(
            [
                "CEEMDAN of 1,000,000 points, sifts",
                "Seconds",
                "Peak MiB",
                "Modes",
                "Error of the sum",
            ],
            measure_long_ceemdan(),
        )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
