"""Which logs can be modelled at all."""

from __future__ import annotations

from offrl.data import Dataset

FEWEST_EPISODES, FEWEST_STEPS = 10, 100
WIDEST = 256  # Observed numbers at one moment.


def can_model(data: Dataset) -> bool:
    return not too_small(data) and not too_wide(data)


def too_small(data: Dataset) -> bool:
    return int(data.ends.sum()) < FEWEST_EPISODES or len(data) < FEWEST_STEPS


def too_wide(data: Dataset) -> bool:
    spec = data.spec
    return bool(spec.images) or spec.features // max(spec.history, 1) + spec.action.size > WIDEST
