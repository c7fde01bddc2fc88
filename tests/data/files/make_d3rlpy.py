"""Write the d3rlpy files in this folder from made-up steps. Needs d3rlpy; they were made with 2.8.1."""

from pathlib import Path

import numpy as np
from d3rlpy.dataset import MDPDataset

rows = np.arange(7, dtype=np.float32)
vectors = np.stack([rows, -rows], axis=1)
ends = {"terminals": rows == 2, "timeouts": rows == 6}
datasets = {
    "d3rlpy_continuous.h5": MDPDataset(vectors, rows[:, None] / 8, rows, **ends),
    "d3rlpy_tuple_discrete.h5": MDPDataset([vectors, 10 * rows[:, None]], np.arange(7) % 3, rows, **ends),
}
for name, dataset in datasets.items():
    with Path(__file__).with_name(name).open("w+b") as file:
        dataset.dump(file)
