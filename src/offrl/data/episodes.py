"""Episodes laid end to end, where `ends` marks the last row of each."""

import numpy as np


def first_rows(ends: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.append(True, ends[:-1]))


def lengths(ends: np.ndarray) -> np.ndarray:
    return np.diff(np.flatnonzero(ends), prepend=-1)
