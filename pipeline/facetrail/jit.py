"""How kernels are compiled: once, and cached on disk.

numba's cache needs help in two ways. It misses a change in another module, so the cache's folder is named by a hash of
the sources. It numbers its files in an index, so processes must take turns to save, or they get each other's code.
"""

import hashlib
import logging
import os
import re
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
from numba.core import event

# Sums may be reordered so that they vectorise, but NaN keeps its meaning.
OPTIONS: dict[str, Any] = {
    "no_cfunc_wrapper": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "arcp", "nsz"},
}
OUR_IMPORT = re.compile(r"^from (facetrail\S*) import (\([^)]*|.*)", re.MULTILINE)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` on its first call. It checks no bounds: its callers must."""
    return cast(Function, _compiled(function, nogil=False))


def long_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A kernel during which other threads run. Handing over the GIL would cost a short one more than its work."""
    return cast(Function, _compiled(function, nogil=True))


def _compiled(function: Callable[..., Any], nogil: bool) -> Any:
    """Cached in the first folder that can be written, or else not at all."""
    config: Any = numba.config
    settings = config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES
    users_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111 (Path's may raise)
    try:
        config.CACHE_LOCATOR_CLASSES = "UserProvidedCacheLocator"
        for root in filter(None, [config.CACHE_DIR, Path(__file__).with_name("__pycache__"), users_cache]):
            config.CACHE_DIR = str(Path(root, "facetrail", _source_hash(function.__module__)))
            with suppress(RuntimeError):
                return numba.njit(function, cache=True, nogil=nogil, **OPTIONS)
        return numba.njit(function, nogil=nogil, **OPTIONS)
    finally:  # the settings are shared with other libraries' kernels
        config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES = settings


@cache
def _source_hash(module: str) -> str:
    """A hash of the module's source, and likewise of each of our modules that it imports."""
    source = Path(sys.modules[module].__file__ or "").read_text("utf-8")
    imported = [
        f"{parent}.{name}" if f"{parent}.{name}" in sys.modules else parent
        for parent, names in OUR_IMPORT.findall(source)
        for name in re.findall(r"\w+", names)
    ]
    return hashlib.sha256(" ".join([numba.__version__, source, *map(_source_hash, imported)]).encode()).hexdigest()[:12]


class _CompileListener(event.Listener):
    """Says once that kernels are being compiled, and locks a kernel's folder while numba saves it.

    numba does that between the end of the compilation and the release of its compiler's lock.
    """

    def __init__(self) -> None:
        self.announced = False
        self.held: dict[int, Any] = {}  # by thread

    def on_start(self, event: Any) -> None:
        if not self.announced and self._is_ours(event):
            self.announced = True
            logging.getLogger("facetrail").warning("Compiling for this processor; later runs will start at once.")

    def on_end(self, event: Any) -> None:
        if event.kind == "numba:compiler_lock":
            if lock := self.held.pop(threading.get_ident(), None):
                lock.release()
        elif self._is_ours(event) and (folder := event.data["dispatcher"].stats.cache_path):
            from filelock import FileLock  # a start that compiles nothing need not wait for this import

            lock = self.held[threading.get_ident()] = FileLock(Path(folder, "lock"))
            lock.acquire()

    @staticmethod
    def _is_ours(event: Any) -> bool:
        return event.kind == "numba:compile" and event.data["dispatcher"].py_func.__module__.startswith("facetrail")


_listener = _CompileListener()
event.register("numba:compile", _listener)
event.register("numba:compiler_lock", _listener)
