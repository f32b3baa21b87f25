"""Numba kernels of `faultsift.signal`. They check no bounds: callers validate their input."""
