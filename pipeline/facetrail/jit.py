"""How kernels are compiled: once, and cached on disk."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

import numba
from numba.core import event

from facetrail.kernel_cache import KernelCache

# Sums may be reordered so that they vectorise, but NaN keeps its meaning.
OPTIONS: dict[str, Any] = {
    "no_cfunc_wrapper": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "arcp", "nsz"},
}


def _compiled[Function: Callable[..., Any]](function: Function, nogil: bool) -> Function:
    compiled: Any = numba.njit(function, nogil=nogil, **OPTIONS)
    with suppress(RuntimeError):  # neither the installation nor the user's cache folder can be written
        compiled._cache = KernelCache(function)
    return cast(Function, compiled)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` on its first call. It checks no bounds: its callers must."""
    return _compiled(function, nogil=False)


def long_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A kernel during which other threads run. Handing over the GIL would cost a short one more than its work."""
    return _compiled(function, nogil=True)


class _CompileNotice(event.Listener):
    given = False

    def on_start(self, event: Any) -> None:
        if not self.given and event.data["dispatcher"].py_func.__module__.startswith("facetrail"):
            self.given = True
            logging.getLogger("facetrail").warning("Compiling for this processor; later runs will start at once.")

    def on_end(self, event: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
