"""What `offrl inspect` reports."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np

from offrl.data.columns import blocks
from offrl.data.dataset import Dataset
from offrl.data.episodes import lengths
from offrl.data.moments import Census, Moments
from offrl.spec import Discrete

STATISTICS = ("min", "max", "mean", "std")


def census_of(dataset: Dataset) -> Census:
    sizes = lengths(dataset.ends)
    sizes = np.pad(sizes, (0, dataset.episodes - len(sizes)))  # An episode whose only row was dropped has 0.
    return Census(
        rows=dataset.rows,
        terminals=int(dataset.terminals.sum()),
        dropped=Counter(dataset.dropped),
        lengths=Counter(sizes.tolist()),
        returns=Moments.of(dataset.returns[:, None]),
        blocks=tuple(Moments.of(block.values) for block in blocks(dataset)),
    )


def summarise(dataset: Dataset) -> dict[str, Any]:
    """Counts, returns and each column's range, as plain JSON values. Lengths are in transitions."""
    census = dataset.whole.census if dataset.whole else census_of(dataset)
    return {
        "rows": census.rows,
        "episodes": census.returns.count,
        "transitions": census.transitions,
        "terminals": census.terminals,
        "dropped": dict(census.dropped),
        **{
            f"{name}_return": getattr(census.returns, name).item() if dataset.rewarded else None
            for name in ("mean", "min", "max", "std")
        },
        "min_length": min(census.lengths),
        "median_length": census.median_length,
        "max_length": max(census.lengths),
        "discrete": isinstance(dataset.spec.action, Discrete),
        "columns": [
            {"name": name, "role": block.role} | dict(zip(STATISTICS, map(float, figures), strict=True))
            for block, moments in zip(blocks(dataset), census.blocks, strict=True)
            for name, *figures in zip(
                block.names, *(getattr(moments, each) for each in STATISTICS), strict=True
            )
            if dataset.rewarded or block.role != "reward"
        ],
        "warnings": list(dataset.warnings),
        "fingerprint": dataset.fingerprint,
    }
