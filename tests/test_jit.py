"""The cache of compiled kernels."""

import subprocess
import sys

CALLEE = "from facetrail.jit import kernel\n@kernel\ndef inner(x):\n    return x * {}\n"
CALLER = """from facetrail.jit import kernel
from facetrail_callee import inner
from facetrail_numbers import OFFSET
@kernel
def outer(x):
    return inner(x) + OFFSET
print(outer(1), outer(0.5))
"""


def test_a_kernel_is_compiled_again_only_when_something_that_it_uses_changes(tmp_path):
    (tmp_path / "facetrail_caller.py").write_text(CALLER)

    def run(factor, offset):
        (tmp_path / "facetrail_callee.py").write_text(CALLEE.format(factor))
        (tmp_path / "facetrail_numbers.py").write_text(f"OFFSET = {offset}")
        command = [sys.executable, "-B", "-c", "import facetrail_caller"]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
        return result.stdout.strip(), "Compiling" in result.stderr

    assert run(2, 10) == ("12 11.0", True)
    assert run(2, 10) == ("12 11.0", False)
    assert run(4, 10) == ("14 12.0", True)
    assert run(4, 20) == ("24 22.0", True)
