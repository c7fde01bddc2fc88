import numpy as np
import pytest

from tests import tasks


@pytest.fixture(autouse=True)
def folder_with_logs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("logs.npz", **tasks.logs())
