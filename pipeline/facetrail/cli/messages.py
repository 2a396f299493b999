"""Lines for the person at the terminal. They go to standard error, since standard output is for data."""

import sys


def printable(text: str) -> str:
    """Spell out control characters, so that a file's name can neither break the line nor steer the terminal."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def say(line: str) -> None:
    print(printable(line), file=sys.stderr, flush=True)
