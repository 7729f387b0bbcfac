"""How the step's inner code is compiled.

There is no fastmath, so a result is the same however a loop is cut into batches. Compiled code
allocates nothing: its callers lend it every array.
"""

# mypy: allow-untyped-calls
import ast
import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import config, types
from numba.core import caching
from numba.core.registry import CPUDispatcher

Function = TypeVar("Function", bound=Callable[..., Any])

# Without the runtime numba counts no references, which would cost more than the arithmetic.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_OPTIONS |= {"nopython": True, "forceinline": True}
_INNER_OPTIONS = _OPTIONS | {"no_cpython_wrapper": True}

_ROOT = Path(__file__).parent.parent
# Parsing only these statements, and not whole files, keeps a start quick.
_IMPORTS = re.compile(rf"^(?:from|import) {__package__}\b(?:[^(\n]*\([^)]*\)|.*)", re.MULTILINE)


def entry_point(function: Function) -> Function:
    """Compile a function that Python calls, and keep the machine code on disk."""
    dispatcher = _Dispatcher(function, targetoptions=_OPTIONS | {"nogil": True})
    with suppress(RuntimeError):  # no folder is writable or has it, so every start compiles
        dispatcher._cache = _Cache(function)  # type: ignore[attr-defined]
    return cast(Function, dispatcher)


def compiled(function: Function) -> Function:
    """Compile a function for compiled code to call. Called from Python, it runs as Python."""
    return cast(Function, _Inner(function, targetoptions=_INNER_OPTIONS))


def subroutine(function: Function) -> Function:
    """As `compiled`, for one too large to be copied into each of its callers."""
    return cast(Function, _Inner(function, targetoptions=_INNER_OPTIONS | {"forceinline": False}))


class _Dispatcher(CPUDispatcher):
    """numba's own would compile a function again for each constant that it is given."""

    def get_call_template(self, args: Any, kws: Any) -> Any:
        return super().get_call_template(tuple(map(types.unliteral, args)), kws)


class _Inner(_Dispatcher):
    """It has no wrapper for Python to call, which spares the compiler half its work."""

    def __call__(self, *arguments: object) -> Any:
        return self.py_func(*arguments)


class _ShippedLocator(caching.InTreeCacheLocator):
    """For machine code that came beside the package, as in the image, which may be read-only."""

    def ensure_cache_path(self) -> None:
        if not any(Path(self.get_cache_path()).glob("*.nbi")):
            raise FileNotFoundError


class _Locators(caching.CompileResultCacheImpl):
    _locator_classes = [  # noqa: RUF012
        caching.UserProvidedCacheLocator,
        caching.InTreeCacheLocator,
        _ShippedLocator,
        caching.UserWideCacheLocator,
    ]


class _Cache(caching.FunctionCache):
    """Machine code, valid while no module that its function can reach has changed.

    numba's own cache looks only at the function's file. Yet the code holds functions, constants
    and layouts from other files, and bounds checks if NUMBA_BOUNDSCHECK was set.
    """

    _impl_class = _Locators

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._sources = _digest_with_imports(Path(function.__code__.co_filename))

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except (AttributeError, ImportError):  # an earlier release left it, and a type is now gone
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # the next start compiles it again
            super().save_overload(sig, data)

    def _index_key(self, sig: Any, codegen: Any) -> tuple[Any, ...]:
        checks_bounds = bool(config.BOUNDSCHECK)  # type: ignore[attr-defined]
        return *super()._index_key(sig, codegen), self._sources, checks_bounds


def _digest_with_imports(file: Path) -> tuple[bytes, ...]:
    """Returns the digests of a file and of the package's files that it imports, at any depth."""
    files = [file]
    for each in files:
        files.extend(imported for imported in _scan(each)[1] if imported not in files)
    return tuple(_scan(each)[0] for each in files)


@cache
def _scan(file: Path) -> tuple[bytes, list[Path]]:
    """Returns a file's digest, and the package's files that it imports."""
    source = file.read_bytes()
    names = []
    for node in ast.parse("\n".join(_IMPORTS.findall(source.decode()))).body:
        if isinstance(node, ast.ImportFrom):  # what it takes may be a module too
            names += [str(node.module), *(f"{node.module}.{each.name}" for each in node.names)]
        elif isinstance(node, ast.Import):
            names += [each.name for each in node.names]
    stems = (_ROOT.joinpath(*name.split(".")) for name in names)
    paths = (path for stem in stems for path in (stem.with_suffix(".py"), stem / "__init__.py"))
    return hashlib.sha256(source).digest(), [path for path in paths if path.is_file()]
