"""The decorator of the numba kernels."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from numba import njit

_Function = TypeVar("_Function", bound=Callable[..., Any])


def compile_kernel(function: _Function) -> _Function:
    """Compile a function on its first call, with a disk cache if one is writable."""
    compile_function: Any = partial(njit, function, nogil=True, error_model="numpy")
    try:
        return compile_function(cache=True)
    except RuntimeError:  # both the installation and the home directory are read-only
        return compile_function()
