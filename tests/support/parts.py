"""What to do when a test needs something that this machine lacks."""

import pytest


def missing(part):
    """Skip the test. In CI, conftest.py turns every skip into a failure."""
    pytest.skip(f"needs {part}")
