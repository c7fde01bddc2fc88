"""Six steps of CartPole, as each format version wrote them, stay in `files` for good."""

from pathlib import Path

import pytest

import offrl
from offrl.spec import Discrete

STORED = sorted(Path(__file__).with_name("files").glob("*/*"))


@pytest.mark.parametrize("path", STORED, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_stored_dataset_keeps_its_fingerprint(path):
    logs = offrl.load(path)
    assert logs.fingerprint == "79a4d10ccfa6a60bd17e3744e6db1be843e43bd97acf96c32271bec07e54b5e5"
    assert (type(logs.spec.action), logs.spec.action.size, logs.returns.tolist()) == (Discrete, 2, [6])
