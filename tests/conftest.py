import subprocess
import sys

import numpy as np
import pytest
from hypothesis import settings

settings.register_profile("sherate", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("sherate")


@pytest.fixture(autouse=True)
def floating_point_faults_are_errors():
    with np.errstate(divide="raise", invalid="raise", over="raise"):
        yield


@pytest.fixture
def cli(tmp_path):
    """Run `sherate ARGUMENTS` in an empty folder, as a user would."""

    def run(*arguments, **options):
        command = [sys.executable, "-m", "sherate", *map(str, arguments)]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False, **options)

    return run
