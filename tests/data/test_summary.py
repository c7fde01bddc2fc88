import json
from pathlib import Path

import numpy as np
import pytest

from offrl.data import Dataset, load, summarise
from tests.data.logs import steps


def test_the_summary_accounts_for_every_row():
    dataset = load(steps(6, terminals=[1], timeouts=[5], rewards=[1, 1, 1, 1, 2, 2]), obs=["temp", "level"])
    summary = json.loads(json.dumps(summarise(dataset), allow_nan=False))
    columns = summary.pop("columns")
    assert summary == {
        "rows": 6,
        "episodes": 2,
        "transitions": 5,
        "terminals": 1,
        "dropped": {"no next observation": 1},
        "mean_return": 4,
        "min_return": 2,
        "max_return": 6,
        "std_return": 2,
        "min_length": 2,
        "median_length": 2.5,
        "max_length": 3,
        "discrete": False,
        "warnings": [],
        "fingerprint": dataset.fingerprint,
    }
    assert [column["name"] for column in columns] == ["temp", "level", "action", "reward"]
    assert columns[0] == pytest.approx(
        {"name": "temp", "role": "observation", "min": 0, "max": 4, "mean": 2, "std": 2**0.5}
    )


def test_an_image_is_one_column_and_choices_keep_their_numbers():
    images = np.uint8([0, 200]).repeat(16).reshape(2, 4, 4)
    image, action, _ = summarise(load(steps(2, terminals=[1], observations=images, actions=[-1, 1])))[
        "columns"
    ]
    assert image == {
        "name": "observation",
        "role": "observation",
        "min": 0,
        "max": 200,
        "mean": 100,
        "std": 100,
    }
    assert (action["min"], action["max"]) == (-1, 1)


def test_all_that_a_dataset_shows_is_documented():
    dataset, manual = load(steps()), (Path(__file__).parents[2] / "docs" / "data.md").read_text()
    for name in (name for name in dir(dataset) if not name.startswith("_")):
        assert f"`{name}`" in manual.partition("## The dataset")[2].partition("##")[0]
        assert (
            f"{name}:" in Dataset.__doc__ if name in Dataset.__annotations__ else vars(Dataset)[name].__doc__
        )
