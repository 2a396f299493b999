"""Signals that arrive at a bad moment."""

import subprocess
import sys

IN_A_CALLBACK = """
import ctypes, signal, sys, time
from facetrail.signals import stop_on_sigterm

stop_on_sigterm(lambda *_: sys.exit(7))
ctypes.CFUNCTYPE(None)(lambda: signal.raise_signal(signal.SIGTERM))()
for _ in range(200):
    time.sleep(0.1)
"""


def test_a_signal_within_a_callback_from_c_still_stops_the_process_quietly():
    result = subprocess.run([sys.executable, "-c", IN_A_CALLBACK], capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr) == (7, "")
