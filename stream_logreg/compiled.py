"""How the step's inner code is compiled.

There is no fastmath, so a result is the same however a loop is cut into batches. Compiled code
allocates nothing: its callers lend it every array.
"""

import hashlib
import inspect
from collections.abc import Callable
from types import ModuleType
from typing import Any, TypeVar, cast

from numba import njit

Function = TypeVar("Function", bound=Callable[..., Any])

# Without the runtime numba counts no references, which would cost more than the arithmetic.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_OPTIONS["forceinline"] = True


def entry_point(function: Function) -> Function:
    """Compile a function that Python calls, and keep the machine code on disk."""
    try:
        return cast(Function, njit(cache=True, nogil=True, **_OPTIONS)(function))
    except RuntimeError:  # no folder is writable, so every start compiles
        return cast(Function, njit(nogil=True, **_OPTIONS)(function))


def sources_of(*modules: ModuleType) -> str:
    """numba's cache notices a change in an entry point's own file or in its closure, but none in
    the modules that it calls. So an entry point that calls any is a closure over this."""
    return hashlib.sha256("".join(map(inspect.getsource, modules)).encode()).hexdigest()


def compiled(function: Function) -> Function:
    """Compile a function that only compiled code calls. From Python, use its `py_func`."""
    return cast(Function, njit(**_OPTIONS)(function))
