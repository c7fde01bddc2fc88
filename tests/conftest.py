import os
import tempfile

import pytest

pytest.register_assert_rewrite("tests.reference", "tests.tasks", "tests.cli.commands")


def pytest_configure(config):
    """Give the suite one temporary compilation cache. Workers and subprocesses inherit it."""
    if hasattr(config, "workerinput"):
        return
    folder = tempfile.TemporaryDirectory(prefix="offrl-tests-")
    config.add_cleanup(folder.cleanup)
    os.environ["JAX_COMPILATION_CACHE_DIR"] = folder.name
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.2"
    os.environ |= {"PJRT_NPROC": "1", "OPENBLAS_NUM_THREADS": "1"}  # Each worker has a core of its own.
    # For the tests' own small programs, which run once. The trainer's keep the level that it asks for.
    os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Several processes may share a GPU.
