import os
import subprocess
import sys

import pytest
from handmade import write_model
from hypothesis import settings
from parts import write_parts

settings.register_profile("quick", max_examples=60, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture
def model_path(tmp_path):
    """The hand-built brightness model of handmade.py."""
    return write_model(tmp_path / "handmade.onnx")


@pytest.fixture
def cli(tmp_path):
    """Run the real command in the test's folder, and check that it shows no traceback."""

    def run(*words, env=None):
        done = subprocess.run(
            [sys.executable, "-m", "linelens", *map(str, words)],
            cwd=tmp_path,
            env=os.environ | (env or {}),
            capture_output=True,
            encoding="utf-8",
            timeout=600,
        )
        assert "Traceback" not in done.stderr, done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def parts(tmp_path_factory):
    """The labelled discs of parts.py."""
    return write_parts(tmp_path_factory.mktemp("discs") / "parts", 120)
