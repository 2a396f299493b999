"""Runs the recipes of docs/studies.md, as they are written there, on the clips that they name.

python -m benchmarks.studies
"""

import contextlib
import re
import shlex
import tempfile
from pathlib import Path

from benchmarks.commands import facetrail
from benchmarks.data import DATA, ROOT


def run_recipes(clips=DATA / "clips"):
    """Each recipe's `result`."""
    results = []
    page = (ROOT / "docs/studies.md").read_text("utf-8")
    for command, code in re.findall(r"```sh\n(.*?)```.*?```py\n(.*?)```", page, re.DOTALL):
        print(f"\n$ {command}", end="")
        _, verb, clip, *options = shlex.split(command)
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            Path(clip).symlink_to(clips / clip)
            facetrail(verb, clip, *options)
            exec(code, names := {})
        results.append(names["result"])
    return results


if __name__ == "__main__":
    run_recipes()
