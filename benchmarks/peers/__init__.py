"""The programs that facetrail is compared with. They run in an environment of their own: `make peers`."""

import json
import subprocess
from pathlib import Path

HERE = Path(__file__).parent
PYTHON = HERE.parent.parent / ".venv-peers" / "bin" / "python"


def command(script, *arguments):
    return [str(part) for part in (PYTHON, HERE / f"{script}.py", *arguments)]


def run(script, *arguments):
    """What the script prints, as JSON."""
    return json.loads(subprocess.run(command(script, *arguments), stdout=subprocess.PIPE, check=True).stdout)
