"""How long work reports on itself."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]  # step, done, total; raises Cancelled to stop the work


class Cancelled(Exception):
    pass
