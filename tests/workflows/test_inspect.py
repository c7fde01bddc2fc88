import json
import tomllib

import numpy as np
import pandas as pd
import pytest

import offrl
from tests.cli import commands
from tests.data.tables.samples import KINDS, PLANT_FINGERPRINT, counted, plant, saved, written
from tests.data.tables.test_files import SAVED_AS

FLAGS = "--obs temp,flow --action heater=0:120 --cost cost --episode batch --time time --terminal tripped"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_it_accounts_for_every_row_and_shows_each_range():
    frame = plant().astype({"temp": object})
    frame.loc[14, "temp"] = "Bad"
    command = f"inspect {saved(frame)} {FLAGS} --na Bad --na -999"
    result = commands.as_json(command)
    assert [result[key] for key in ("rows", "transitions", "episodes", "terminals")] == [20, 17, 3, 1]
    assert result["dropped"] == {"missing value": 1, "no next observation": 2}
    assert result["mean_return"] == pytest.approx(-frame["cost"].drop(14).sum() / 3)
    flow = frame["flow"].drop([13, 14, 19])
    expected = {"min": flow.min(), "max": flow.max(), "mean": flow.mean(), "std": flow.std(ddof=0)}
    assert result["columns"][1] == pytest.approx({"name": "flow", "role": "observation"} | expected)
    assert "1: missing value" in commands.offrl(command).stdout


def test_ranges_hold_for_tables_of_any_length():
    for rows in 255, 256, 700:
        values = np.random.default_rng(rows).normal(size=(rows, 3)).astype(np.float32)
        frame = pd.DataFrame(values, columns=["a", "b", "c"]).assign(u=0, r=1)
        columns = offrl.inspect(frame, obs="a,b,c", action="u", reward="r", one_step=True)["columns"][:3]
        assert [[each[key] for each in columns] for key in ("min", "max")] == [
            values.min(axis=0).tolist(),
            values.max(axis=0).tolist(),
        ]


def test_bad_input_exits_with_2_and_one_json_object():
    result = commands.offrl(f"inspect {saved(plant())} {FLAGS.replace('flow', 'flwo')} --json")
    assert result.exit_code == 2
    assert "The nearest names are 'flow'" in json.loads(result.stdout)["error"]


def test_what_it_prints_for_a_bare_table_is_a_schema_that_reads_it():
    frame = plant().rename(columns={"heater": "Heater setpoint"}).assign(site="Ulm")
    written(commands.offrl(f"inspect {saved(frame)}").stdout, "plant.toml")
    assert commands.as_json("inspect log.csv --schema plant.toml")["fingerprint"] == PLANT_FINGERPRINT


@pytest.mark.parametrize("kind", KINDS)
def test_the_draft_lists_each_column_and_leaves_unknown_roles_open(kind):
    frame = plant().assign(mode=["day", "night", None, 'a "b"\nc'] * 5)
    draft = offrl.inspect(saved(frame, kind))
    columns = {column["name"]: column for column in draft["columns"]}
    assert (draft["rows"], list(columns)) == (20, list(frame.columns))
    assert [columns[name]["kind"] for name in ("time", "flow", "mode")] == ["dates", "numbers", "text"]
    assert (columns["flow"]["max"], columns["mode"]["blank"]) == (frame["flow"].max(), 5)
    assert tomllib.loads(draft["schema"]) == {
        "episode": "batch",
        "time": "time",
        "cost": "cost",
        "terminal": "tripped",
        "obs": ["temp", "flow", "heater", "mode"],
        "categorical": ["mode"],
    }
    assert "# action = " in draft["schema"]


@pytest.mark.parametrize("way", ["decimal commas", "title", "empty rows", "tabs", "byte-order mark"])
def test_the_draft_finds_the_header_unaided(way):
    assert offrl.inspect(written(SAVED_AS[way]))["schema"] == offrl.inspect(plant())["schema"]


def tank(noise, rows=2000):
    """A level that a controller steers, with this much variation in its action."""
    rng, level, logged = np.random.default_rng(0), 0.0, []
    for _ in range(rows):
        valve = -0.5 * level + noise * rng.normal()
        logged.append((level, valve))
        level = 0.9 * level + valve + 0.3 * rng.normal()
    x, u = np.transpose(logged)
    return counted(x=x, u=u, r=-np.abs(x), e=np.arange(rows) // 100, done=False)


@pytest.mark.parametrize(
    ("frame", "options", "expected"),
    [
        (tank(1), {}, []),
        (tank(1).assign(site=3), {"obs": "x,site"}, ["never change: site"]),
        (tank(1), {"terminal": None}, ["No column flags the ends"]),
        (tank(1), {"episode": None}, ["A typical episode has 1,999 steps"]),
        (tank(0.01), {}, ["barely vary given the observation: u"]),
        (tank(0).eval("u = u > 0"), {"discrete": True}, ["barely vary"]),
        (tank(1).eval("u = u > 0"), {"discrete": True}, []),
        (tank(1).assign(u=tank(1)["u"].shift(fill_value=0)), {}, ["'x' seems to show its own row's action"]),
        (tank(1).assign(u=tank(1)["u"].shift(fill_value=0)), {"action_offset": 1}, []),
        (tank(1).eval("echo = 2 * u"), {"obs": "x,echo"}, ["'echo' seems to show", "barely vary"]),
    ],
)
def test_it_warns_of_just_what_will_spoil_learning(frame, options, expected):
    roles = {"obs": "x", "action": "u", "reward": "r", "episode": "e", "terminal": "done"}
    warnings = offrl.inspect(frame, **roles | options)["warnings"]
    assert len(warnings) == len(expected), warnings
    assert all(text in warning for text, warning in zip(expected, warnings, strict=True))
