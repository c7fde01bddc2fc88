"""CPU time and peak memory of `offrl.load` on tables, beside pandas' own read of the same file.

Each read has a process of its own, and imports are not timed.

python benchmarks/tables.py --rows 200000 2000000
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

OPTIONS = {"obs": "x*", "categorical": "mode", "action": "u*", "reward": "reward"}
OPTIONS |= {"episode": "batch", "time": "time", "terminal": "done"}
GERMAN = {"sep": ";", "decimal": ","}
FORMS = {
    "plain.csv": ("to_csv", {}, "read_csv", {}),
    "german.csv": ("to_csv", GERMAN | {"date_format": "%d.%m.%Y %H:%M:%S"}, "read_csv", GERMAN),
    "table.parquet": ("to_parquet", {}, "read_parquet", {}),
    "table.jsonl": (
        "to_json",
        {"orient": "records", "lines": True, "date_format": "iso"},
        "read_json",
        {"lines": True},
    ),
    "table.xlsx": ("to_excel", {}, "read_excel", {}),
}
PROBE = """
import json, time, pandas, offrl.data.tables.assembly
start = time.process_time()
{call}
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(json.dumps([time.process_time() - start, int(peak.split()[1]) * 1024 / 1e9]))
"""


def make_table(rows: int) -> pd.DataFrame:
    """Interleaved episodes of 200 rows, with eight observed numbers, a label and two actions."""
    rng, row = np.random.default_rng(0), np.arange(rows)
    names = [*(f"x{i}" for i in range(8)), "u0", "u1", "reward"]
    return pd.DataFrame(rng.normal(size=(rows, len(names))).round(6), columns=names).assign(
        batch=row // 2000 * 10 + row % 10,
        time=pd.date_range("2024-01-01", periods=rows, freq="10s"),
        mode=rng.choice(["day", "night"], rows),
        done=row % 4000 >= 3990,
    )


def measure(call: str) -> tuple[float, float]:
    """Seconds and GB, in a process of its own."""
    return json.loads(subprocess.check_output([sys.executable, "-c", PROBE.format(call=call)]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[200_000, 2_000_000])
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=list(FORMS)[:-1])  # Excel holds 2**20.
    given = parser.parse_args()
    print("| File | Rows | pandas, s | offrl, s | pandas, GB | offrl, GB |\n|---|---|---|---|---|---|")
    for name in given.forms:
        writer, writing, reader, reading = FORMS[name]
        for rows in given.rows:
            with tempfile.TemporaryDirectory() as folder:
                path = str(Path(folder) / name)
                getattr(make_table(rows), writer)(path, index=False, **writing)
                theirs, their_peak = measure(f"pandas.{reader}({path!r}, **{reading})")
                ours, peak = measure(f"offrl.load({path!r}, **{OPTIONS})")
            print(
                f"| {name} | {rows:,} | {theirs:.2f} | {ours:.2f} | {their_peak:.2f} | {peak:.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
