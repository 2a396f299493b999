"""Where compiled kernels are kept. This leans on numba's internals, which is why its version is capped."""

import hashlib
import inspect
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core import serialize
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

from facetrail.atomic import replacing
from facetrail.errors import FacetrailError


class KernelCache(FunctionCache):
    """A file for each signature and processor, in the folder that numba chooses.

    numba's own cache numbers its files in an index, so processes that compile at once can get each other's code.
    It also misses a change in another module, and sets up the whole compiler just to load a kernel.
    """

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with suppress(OSError), self._path(signature, context.codegen()).open("rb") as file:
            if file.read(hashlib.sha256().digest_size) == _fingerprint(self._py_func):
                return self._impl.rebuild(context, pickle.load(file))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if self._impl.check_cachable(result):
            with suppress(FacetrailError), replacing(self._path(signature, result.codegen)) as partial:
                partial.write_bytes(_fingerprint(self._py_func) + serialize.dumps(self._impl.reduce(result)))

    def _path(self, signature: Any, codegen: Any) -> Path:
        key = repr((numba.__version__, sys.implementation.cache_tag, signature, codegen.magic_tuple()))
        function = self._py_func
        name = f"{function.__module__}.{function.__name__}.{hashlib.sha256(key.encode()).hexdigest()[:16]}.nbc"
        return Path(self.cache_path, name)


def _fingerprint(function: Callable[..., Any]) -> bytes:
    """A hash of the function's file, of the numbers that it imports, and likewise of our functions that it calls."""
    digest = hashlib.sha256(Path(inspect.getfile(function)).read_bytes())
    for used in map(function.__globals__.get, function.__code__.co_names):
        if isinstance(used, int | float | tuple):
            digest.update(repr(used).encode())
        elif inspect.isfunction(callee := inspect.unwrap(used)) and callee is not function:  # type: ignore[arg-type]
            digest.update(_fingerprint(callee) if callee.__module__.startswith("facetrail") else b"")
    return digest.digest()
