"""Logged transitions: reading, checking, summarising and writing them. Nothing here imports JAX.

`loading` holds `load`. It settles the `Schema`, finds the files (`sources`) and by `reading` takes one
of two ways to a `Dataset`, both within the limit of `memory` and with faults worded by `damage`:

- `tables/`, where the user says what the columns mean;
- `formats/` and then `arrays/`, where the file says what its arrays mean.

Both find where episodes begin and end, and leave the pairing of rows to `episodes`. `policy_inputs` takes the
same two ways for `predict`, but keeps every row, and `large/` takes them a stretch at a time. The rest work
on a `Dataset`: `columns`, `history` and `selection` view it, `summary` serves `inspect`, and `digests` lets a
policy recognise it later. At each load `error_codes` may refuse it, and `quality`, `diagnosis` and `timing`
warn. `rules` and `conditions` hold what the plant allows. `vetting` brings their findings to whatever learns
or judges.
"""

from offrl.data.dataset import Dataset
from offrl.data.formats.minari_writer import write_minari
from offrl.data.loading import load
from offrl.data.summary import summarise

__all__ = ["Dataset", "load", "summarise", "write_minari"]
