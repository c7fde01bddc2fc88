"""The formats that say for themselves what their arrays mean. Each reader gives a `Log` to `arrays/`.

`files` picks the reader: `d4rl`, `d3rlpy`, `npz`, `minari` or `rllib/`. They share two layouts, `flat` and
`episodic`, and two guarded ways into a file, `hdf5` and `pickles`. The writers are `minari_writer`,
`parquet_writer` and `d4rl`.
"""
