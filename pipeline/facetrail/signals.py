"""Stopping on a signal, whatever the process is doing."""

import signal
import sys
import threading
from collections.abc import Callable
from types import FrameType


def stop_on_sigterm(stop: Callable[[int, FrameType | None], object]) -> None:
    """`stop` raises KeyboardInterrupt or SystemExit. While numba compiles, that can happen in a callback from LLVM,
    where Python would print it and go on. It is then raised again a moment later, and so is Ctrl-C's.
    """
    report = sys.unraisablehook

    def try_again(swallowed: sys.UnraisableHookArgs) -> None:
        if issubclass(swallowed.exc_type, KeyboardInterrupt | SystemExit):
            signal.signal(signal.SIGTERM, stop)
            threading.Timer(0.05, signal.raise_signal, [signal.SIGTERM]).start()
        else:
            report(swallowed)

    signal.signal(signal.SIGTERM, stop)
    sys.unraisablehook = try_again
