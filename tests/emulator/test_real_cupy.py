"""Real CuPy, on a mock device, takes the calls that the stand-in takes."""

import subprocess
import sys
from pathlib import Path


def test_real_cupy_on_the_mock_device():
    command = [sys.executable, "-m", "tests.emulator.real_cupy"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "check_that_real_cupy_takes_every_call holds" in done.stdout
