"""Damaged and oversized tables get an `InputError`, which the command line turns into exit status 2."""

import gzip
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import offrl
from offrl.data import load, memory
from offrl.errors import InputError
from tests.data.tables.samples import PLANT, WRITERS, counted, load_counted, plant, saved, written

SEED = 0
PIECES = [
    b'"',
    b",",
    b";",
    b"\n",
    b"\r",
    b"\0",
    b"\xff",
    b"-",
    b".",
    b"e9",
    b"{",
    b"[",
    b":",
    b" ",
    b"9" * 25,
]
ODD_CELLS = [None, "", " ", "nan", "-inf", "1e999", "1.234", "1,5", "x", True, -1, 2, 2**63, 1e-320, "0:00"]
ODD_CELLS += [
    "31/02/2024",
    "0001-01-01",
    "9999-12-31 23:59",
    "2024-01-01 10:00+99",
    "\N{SUPERSCRIPT TWO}",
    [1],
    {},
]
EXTRAS = {
    "na": "NaN",
    "discrete": True,
    "categorical": "flow",
    "history": 3,
    "action_offset": 1,
    "reward_offset": -1,
    "segment": 4,
    "time_limit": 10,
    "max_gap": "6h",
    "timezone": "Europe/Berlin",
    "date_order": "dmy",
    "decimal": ",",
    "skip_rows": "3",
    "one_step": True,
    "derive": "temp=temp/cost",
}


def loads_soundly(data, **options):
    """Whether it loads. Any error but an `InputError`, and any unsound dataset, fails the test."""
    try:
        dataset = load(data, **options)
    except InputError:
        return False
    assert dataset.rows == len(dataset) + sum(dataset.dropped.values())
    arrays = dataset.observations["observation"], dataset.next_observations["observation"]
    assert all(
        np.isfinite(each).all() for each in (*arrays, dataset.actions, dataset.rewards, dataset.returns)
    )
    return True


def damaged(whole, rng):
    start = rng.integers(len(whole))
    piece = PIECES[rng.integers(len(PIECES))] if rng.random() < 0.7 else rng.bytes(1)
    return whole[:start] + piece + whole[start + rng.choice([0, len(piece), 40, len(whole)]) :]


@pytest.mark.parametrize("kind", WRITERS)
def test_damaged_bytes_never_raise_anything_else(kind):
    rng, path = np.random.default_rng(SEED), saved(plant(), kind)
    whole, outcomes = path.read_bytes(), []
    for _ in range(60):
        path.write_bytes(damaged(whole, rng))
        outcomes.append(loads_soundly(path, **PLANT))
    assert not all(outcomes)


@pytest.mark.parametrize("kind", ["csv", "jsonl", "frame"])
def test_odd_cells_under_any_flags_never_raise_anything_else(kind):
    rng, outcomes = np.random.default_rng(SEED), set()
    for _ in range(60):
        frame = plant().astype({"time": str}).astype(object)
        for _ in range(rng.integers(3)):
            frame.iat[rng.integers(20), rng.integers(7)] = ODD_CELLS[rng.integers(len(ODD_CELLS))]
        extras = {name: value for name, value in EXTRAS.items() if rng.random() < 0.2}
        data = saved(frame, kind)
        outcomes.add(loads_soundly(data, **PLANT | {"action": "heater"} | extras))
        assert offrl.inspect(data)["rows"] == 20
    assert outcomes == {True, False}


def test_any_formula_gives_a_column_or_an_input_error():
    rng = np.random.default_rng(SEED)
    tokens = [
        "x",
        "u",
        "1",
        "0",
        "'a'",
        "`x`",
        "(",
        ")",
        ",",
        "abs(",
        "max(",
        "not ",
        " in ",
        "1j",
        *"+-*/<~&.@",
    ]
    formulas = ["".join(rng.choice([*tokens, "==", "**"], rng.integers(1, 6))) for _ in range(300)]
    options = {"obs": "x", "action": "u", "reward": "r"}
    assert {loads_soundly(counted(r=[1] * 3), derive={"r": f}, **options) for f in formulas} == {True, False}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("log.csv", 'x,u,r\n1,1,1\n1,1,"' + "n" * 2**23, "a row of over 2,097,152 bytes"),
        ("log.csv", "x,u,r" + ",c" * 20_000 + "\n", "over 16,384 columns"),
        ("log.jsonl", '{"x": "' + "n" * 2**21 + '"}', "line 1 reaches the limit"),
        ("log.jsonl", '{"x": ' + "[" * 9 + "1" + "]" * 9 + "}", "nests over 8 deep"),
        ("log.jsonl", '{"x": ' + "[" * 100_000, "nests over 8 deep"),
    ],
    ids=["row", "columns", "line", "depth", "recursion"],
)
def test_text_past_a_limit_is_refused(name, text, message):
    with pytest.raises(InputError, match=message):
        load_counted(written(text, name))


def test_a_workbook_that_unpacks_too_far_is_refused():
    with zipfile.ZipFile(saved(plant(), "xlsx"), "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/padding.xml", bytes(20_000_000))
    with pytest.raises(InputError, match="unpacks to 20 MB"):
        load("log.xlsx", **PLANT)


def test_formatting_in_a_sheets_far_corner_is_passed_over():
    book = openpyxl.load_workbook(saved(plant(), "xlsx"))
    for corner in "XFD1", "XFD100000":
        book.active[corner].number_format = "0.00"
    book.save("log.xlsx")
    assert load("log.xlsx", **PLANT).rows == 20


def test_a_text_too_large_for_memory_is_refused_from_its_first_rows(monkeypatch):
    frame = pd.DataFrame("0.12345678", range(500_000), ["x", "u", "r"])
    frame.loc[9, "x"] = "oops"  # It would be reported, if the rows were read until they filled the memory.
    monkeypatch.setattr(memory, "machine_memory", lambda: 60_000_000)
    with pytest.raises(InputError, match="a third of this machine's memory"):
        load_counted(saved(frame, "csv"))


def test_a_compressed_table_is_refused_once_it_fills_the_memory(monkeypatch):
    Path("log.csv.gz").write_bytes(gzip.compress(b"x,u,r\n" + b"1,1,1\n" * 10**6, 1))
    monkeypatch.setattr(memory, "machine_memory", lambda: 90_000_000)
    with pytest.raises(InputError, match="a third of this machine's memory"):
        load_counted("log.csv.gz")


def test_history_too_large_for_memory_is_refused(monkeypatch):
    monkeypatch.setattr(memory, "machine_memory", lambda: 3_000_000)
    with pytest.raises(InputError, match="--history 1000 brings the data to over"):
        load_counted(counted(r=[1] * 1000), history=1000)


def test_a_long_label_that_parquet_stores_once_is_refused_before_it_is_unpacked():
    rows = 100_000
    label = pa.DictionaryArray.from_arrays(np.zeros(rows, np.int32), ["n" * 10**7])
    stored = pa.table(counted(r=np.ones(rows))).append_column("e", label)
    pq.write_table(stored, "log.parquet", store_schema=False, dictionary_pagesize_limit=10**8)
    assert Path("log.parquet").stat().st_size < 10**7
    assert load_counted("log.parquet").rows == rows  # Where it has no role, it is not read.
    with pytest.raises(InputError, match="times its own size, the limit"):
        load_counted("log.parquet", episode="e")
