import os
import tempfile

import pytest

pytest.register_assert_rewrite("tests.reference", "tests.tasks", "tests.cli.commands")


# At import, since a folder's own conftest may load NumPy and JAX before pytest is configured.
os.environ |= {"PJRT_NPROC": "1", "OPENBLAS_NUM_THREADS": "1"}  # Each worker has a core of its own.
# For the tests' own small programs, which run once. The trainer's keep the level that it asks for.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Several processes may share a GPU.
if "PYTEST_XDIST_WORKER" not in os.environ:  # Workers and subprocesses inherit one compilation cache.
    _cache = tempfile.TemporaryDirectory(prefix="offrl-tests-")
    os.environ["JAX_COMPILATION_CACHE_DIR"] = _cache.name
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.2"


def pytest_unconfigure():
    if "PYTEST_XDIST_WORKER" not in os.environ:
        _cache.cleanup()
