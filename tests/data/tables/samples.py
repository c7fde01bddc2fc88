"""Made-up tables, with the transitions that they hold worked out apart from the reader."""

from pathlib import Path

import numpy as np
import pandas as pd

from offrl.data import load

PLANT = {
    "obs": ["temp", "flow"],
    "action": {"heater": (0, 120)},
    "cost": "cost",
    "episode": "batch",
    "time": "time",
    "terminal": "tripped",
}
WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "tsv": lambda frame, path: frame.to_csv(path, index=False, sep="\t"),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True, date_format="iso"),
}
KINDS = [*WRITERS, "frame"]


def plant():
    """Two batches of ten rows, which pass midnight and a month's end. The first trips."""
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "batch": np.repeat(["A", "B"], 10),
            "time": pd.date_range("2024-01-30 06:30", periods=20, freq="5h"),
            "temp": rng.normal(0, 20, 20).round(2),
            "flow": rng.uniform(900, 3000, 20).round(1),
            "heater": rng.uniform(0, 120, 20).round(1),
            "cost": rng.uniform(0, 3, 20).round(2),
            "tripped": np.arange(20) == 9,
        }
    )


def plant_arrays():
    frame = plant()
    return {
        "observations": frame[["temp", "flow"]].to_numpy(),
        "actions": frame[["heater"]].to_numpy(),
        "rewards": -frame["cost"].to_numpy(),
        "terminals": np.arange(20) == 9,
        "timeouts": np.arange(20) == 19,
    }


PLANT_FINGERPRINT = load(plant_arrays()).fingerprint


def saved(frame, kind="csv", name="log"):
    if kind == "frame":
        return frame
    WRITERS[kind](frame, path := Path(f"{name}.{kind}"))
    return path


def written(text, name="log.csv", encoding="utf-8"):
    Path(name).write_bytes(text.encode(encoding))
    return Path(name)


def typed(rows, **options):
    """Load a CSV whose lines are set off by spaces. Its columns `x`, `u` and `r` have the usual roles."""
    return load(
        written(rows.replace(" ", "\n") + "\n"), **{"obs": "x", "action": "u", "reward": "r"} | options
    )


def counted(**columns):
    """A frame whose row i observes i, with these columns beside."""
    rows = np.arange(len(next(iter(columns.values()))))
    return pd.DataFrame({"x": rows, "u": rows / 2, "r": 1.0} | columns)


def load_counted(data, **options):
    return load(data, **{"obs": "x", "action": "u", "reward": "r"} | options)


def pairs(dataset):
    """Each transition's first observed number, and its successor's."""
    now, then = (
        each["observation"][:, 0].tolist() for each in (dataset.observations, dataset.next_observations)
    )
    return list(zip(now, then, strict=True))
