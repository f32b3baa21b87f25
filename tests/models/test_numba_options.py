import numba
import numpy as np
import pytest
from numba.core.errors import NumbaError

from faultsift.jit import NO_ALLOCATION_OPTIONS


def test_no_allocation_options_disable_numba_runtime():
    """Fail if Numba removes or ignores the private option that the SVM solver's speed needs."""
    compile_function = numba.njit(**NO_ALLOCATION_OPTIONS)
    assert compile_function(lambda values: values[1:][0])(np.arange(3.0)) == 1
    with pytest.raises((NumbaError, RuntimeError), match="NRT"):
        compile_function(lambda size: np.zeros(size)[0])(3)
