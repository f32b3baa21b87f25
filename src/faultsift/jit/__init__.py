"""Decorators for Numba kernels and the routines that they call."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

import numba
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.extending import register_jitable

from faultsift.progress import report_compilation

#: The fastmath flags that keep NaN and infinity meaningful.
SAFE_FASTMATH = {"reassoc", "contract", "arcp", "nsz"}
#: Options for compiled code that allocates nothing: they disable reference counting, which costs
#: as much as a short loop. ``_nrt`` is a private Numba option, so it appears only here.
NO_ALLOCATION_OPTIONS: dict[str, Any] = {"_nrt": False, "no_cfunc_wrapper": True}


class _CompileListener(event.Listener):
    def on_start(self, event: event.Event) -> None:
        report_compilation()

    def on_end(self, event: event.Event) -> None:
        pass


event.register("numba:compile", _CompileListener())


class _KernelCache(FunctionCache):
    """Numba's disk cache, which loads a kernel without importing the compiler's registries.

    Those take 0.2 s, and compiled code needs only the runtime. This overrides a private class:
    ``tests/signal/test_kernel_compilation.py`` pins its behaviour.
    """

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, target_context)


def jit_kernel[Function: Callable[..., Any]](**options: Any) -> Callable[[Function], Function]:
    """Compile a function with Numba: serial, without the GIL, and cached on disk.

    Parallelise with `parallel_map`, because ``parallel=True`` breaks forked workers.
    Keep kernels that call each other in one file: the cache misses edits to a callee elsewhere.
    """
    options = {"nogil": True, "error_model": "numpy", **options}

    def compile_function(function: Function) -> Function:
        kernel: Any = numba.njit(**options)(function)
        # The error means that no cache directory is writable.
        with suppress(RuntimeError):
            kernel._cache = _KernelCache(function)
        return cast(Function, kernel)

    return compile_function


def jit_routine[Function: Callable[..., Any]](
    *, inline: bool = False
) -> Callable[[Function], Function]:
    """Compile a function into the kernels that call it, which compiles faster than a kernel.

    It cannot allocate, and so spends no time on counting references to the arrays it is passed.
    """
    options = {"error_model": "numpy", "forceinline": inline, **NO_ALLOCATION_OPTIONS}
    return cast(Callable[[Function], Function], register_jitable(**options))
