import json
import sys
from pathlib import Path

import minari
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from minari.serialization import serialize_space

from offrl.data import load, write_minari
from offrl.errors import InputError, RunError
from offrl.spec import MASK, Category, Continuous, Discrete, Part
from tests.data.logs import TORQUE, VECTOR, episode, steps, warned, write_with_minari

every_format = pytest.mark.parametrize("data_format", ["hdf5", "arrow", "parquet"])

CAMERA = spaces.Box(0, 255, (32, 40, 3), np.uint8)
NESTED = spaces.Dict(
    room=spaces.Discrete(3, start=1),
    panel=spaces.Tuple([spaces.MultiBinary(2), spaces.MultiDiscrete([3, 4], start=[0, 5])]),
    grid=spaces.Box(0, 255, (2, 3), np.uint8),
)
NESTED_STEPS = {
    "room": np.array([1, 2, 3]),
    "panel": (np.array([[0, 1], [1, 1], [0, 0]], np.int8), np.array([[0, 5], [1, 8], [2, 6]])),
    "grid": np.arange(18, dtype=np.uint8).reshape(3, 2, 3),
}


def write_nested(folder, **options):
    episodes = [episode(2, observations=NESTED_STEPS, actions=np.array([6, 5]))]
    return write_with_minari(folder, episodes, NESTED, spaces.Discrete(3, start=5), **options)


def edit_metadata(folder, **changes):
    path = folder / "data" / "metadata.json"
    metadata = json.loads(path.read_text()) | changes
    path.write_text(json.dumps({key: value for key, value in metadata.items() if value is not None}))


@every_format
def test_nested_spaces_become_parts_with_categories(tmp_path, data_format):
    dataset = load(write_nested(tmp_path / "set", data_format=data_format))
    assert dataset.spec.parts == (
        Part(("grid",), (2, 3), "uint8"),
        Part(("panel", 0), (2,), categories=(Category(0, 0, 2), Category(1, 0, 2))),
        Part(("panel", 1), (2,), categories=(Category(0, 0, 3), Category(1, 5, 4))),
        Part(("room",), (), categories=(Category(0, 1, 3),)),
    )
    for name, expected in dataset.spec.split(NESTED_STEPS).items():
        np.testing.assert_array_equal(dataset.observations[name], expected[:-1], strict=True)
        np.testing.assert_array_equal(dataset.next_observations[name], expected[1:], strict=True)
    assert (dataset.spec.action, dataset.actions.tolist()) == (Discrete(3, 5), [1, 0])


@every_format
@pytest.mark.parametrize(
    ("jpeg", "noise"), [(True, 1), (True, 5), (False, 5)], ids=["equal", "varied", "raw"]
)
def test_images_are_read_as_minari_reads_them(tmp_path, data_format, jpeg, noise):
    frames = np.random.default_rng(0).integers(0, noise, (3, *CAMERA.shape), np.uint8) * 50
    episodes = [episode(2, observations=frames)]
    folder = write_with_minari(
        tmp_path / "set", episodes, CAMERA, data_format=data_format, jpeg_encoding=jpeg
    )
    edit_metadata(folder, dataset_id="set-v0", minari_version="0.5.3")
    expected = minari.MinariDataset(folder / "data")[0].observations
    np.testing.assert_array_equal(load(folder).next_observations["observation"], expected[1:], strict=True)


def test_jpeg_without_pillow_names_the_extra(tmp_path, monkeypatch):
    frames = np.zeros((3, *CAMERA.shape), np.uint8)
    folder = write_with_minari(tmp_path / "set", [episode(2, observations=frames)], CAMERA)
    monkeypatch.setitem(sys.modules, "PIL", None)
    with pytest.raises(InputError, match=r'pip install "\.\[minari\]"'):
        load(folder)


@pytest.mark.parametrize("data_format", ["arrow", "parquet"])
def test_an_episode_of_several_record_batches_is_read_whole(tmp_path, data_format):
    assert (
        len(load(write_with_minari(tmp_path / "set", [episode(40_000)], data_format=data_format))) == 40_000
    )


@every_format
def test_episodes_are_in_numeric_order(tmp_path, data_format):
    episodes = [episode(1, start=2 * number) for number in range(12)]
    dataset = load(write_with_minari(tmp_path / "set", episodes, data_format=data_format))
    assert dataset.returns.tolist() == list(range(12))


def test_a_missing_final_observation_names_the_episode(tmp_path):
    episodes = [episode(5), episode(5, observations=np.zeros((5, 2)))]
    with pytest.raises(InputError, match=r"episode 1: 'observations' has 5 rows.*one more"):
        load(write_with_minari(tmp_path / "set", episodes))


def test_a_bad_cell_is_placed_within_its_episode(tmp_path):
    episodes = [episode(), episode(rewards=np.array([0, 0, np.nan, 0]))]
    with pytest.raises(InputError, match="'rewards', episode 1, row 2 is NaN"):
        load(write_with_minari(tmp_path / "set", episodes))


def test_an_episode_past_the_stated_limit_stays_whole_and_the_environment_is_not_imported(tmp_path):
    env_spec = EnvSpec("Plant-v0", entry_point="no_such_module:Plant", max_episode_steps=3)
    dataset = load(write_with_minari(tmp_path / "set", [episode(6)], env_spec=env_spec))
    assert (dataset.episodes, len(dataset)) == (1, 6)
    assert warned(dataset, "stated limit of 3 steps")


def test_an_unflagged_episode_ends_in_a_timeout(tmp_path):
    episodes = [episode(truncations=np.zeros(4, bool)), episode(start=4)]
    dataset = load(write_with_minari(tmp_path / "set", episodes))
    assert (dataset.episodes, dataset.terminals.sum()) == (2, 0)
    assert warned(dataset, "1 episode with no end flag")


def test_bounds_come_from_the_space_where_it_is_finite_and_holds_the_actions(tmp_path):
    space = spaces.Box(np.float32([-2, -np.inf, 0]), np.float32([2, np.inf, 1]))
    episodes = [episode(2, actions=np.float32([[0, 3, 0.5], [1, 4, 1.5]]))]
    dataset = load(write_with_minari(tmp_path / "set", episodes, action_space=space))
    assert dataset.spec.action == Continuous((-2, 3, 0), (2, 4, 1.5))
    assert warned(dataset, "action space in 1 column")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"total_steps": 3}, "holds 2 steps, but .* states 3"),
        ({"action_space": None}, "has no 'action_space'"),
        ({"data_format": "zarr"}, "stored as 'zarr'"),
        ({"action_space": serialize_space(spaces.Discrete(6))}, "row 0.* is 6, outside the action space"),
        ({"action_space": serialize_space(spaces.Text(2))}, "Text action space"),
        ({"observation_space": serialize_space(spaces.Dict(room=spaces.Discrete(3)))}, "row 1.*0 to 2"),
        ({"observation_space": serialize_space(spaces.Dict(room=spaces.Text(3)))}, "Text space"),
        ({"observation_space": serialize_space(spaces.Dict(grid=VECTOR))}, r"its space has \(2,\)"),
        ({"observation_space": "{"}, "damaged"),
    ],
)
def test_metadata_that_does_not_fit_is_refused(tmp_path, changes, message):
    folder = write_nested(tmp_path / "set")
    edit_metadata(folder, **changes)
    with pytest.raises(InputError, match=message):
        load(folder)


def test_minari_opens_what_is_written(tmp_path, monkeypatch):
    dataset = load(steps(terminals=[3], timeouts=[9]))
    env_spec = EnvSpec("Plant-v0", entry_point="plant:Plant").to_json()
    given = serialize_space(VECTOR), serialize_space(TORQUE)
    write_minari(
        dataset, tmp_path / "lab/plant-v0", dataset_id="lab/plant-v0", spaces=given, env_spec=env_spec
    )

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    opened = minari.load_dataset("lab/plant-v0")
    assert (opened.total_steps, opened.action_space, opened.env_spec.id) == (9, TORQUE, "Plant-v0")
    first, second = opened
    assert (first.terminations.tolist(), first.truncations.any()) == ([False, False, False, True], False)
    assert second.observations[:, 0].tolist() == [4, 5, 6, 7, 8, 9]
    assert (second.terminations.any(), second.truncations[-1]) == (False, True)
    assert load("lab/plant-v0").fingerprint == dataset.fingerprint


def test_nested_parts_and_discrete_actions_survive_writing(tmp_path):
    dataset = load(write_nested(tmp_path / "in"))
    write_minari(dataset, tmp_path / "out", dataset_id="out-v0")
    again = load(tmp_path / "out")
    assert (again.spec, again.fingerprint) == (dataset.spec, dataset.fingerprint)
    opened = minari.MinariDataset(tmp_path / "out/data")[0]
    assert opened.actions.tolist() == [6, 5]
    np.testing.assert_equal(opened.observations, NESTED_STEPS)


def test_images_are_written_without_loss(tmp_path):
    frames = np.random.default_rng(0).integers(0, 256, (3, *CAMERA.shape), np.uint8)
    write_minari(load(steps(3, observations=frames)), tmp_path / "out", dataset_id="out-v0")
    np.testing.assert_array_equal(minari.MinariDataset(tmp_path / "out/data")[0].observations, frames)


def test_a_failed_write_leaves_nothing(tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(Path, "write_bytes", full_disk)
    with pytest.raises(RunError, match="No space left"):
        write_minari(load(steps()), tmp_path / "out", dataset_id="out-v0")
    assert list(tmp_path.iterdir()) == []


def test_writing_refuses_a_used_folder_a_bad_id_and_other_spaces(tmp_path):
    dataset = load(steps())
    (tmp_path / "notes.txt").touch()
    with pytest.raises(InputError, match="already exists"):
        write_minari(dataset, tmp_path, dataset_id="out-v0")
    with pytest.raises(InputError, match="not a Minari id"):
        write_minari(dataset, tmp_path / "out", dataset_id="out")
    with pytest.raises(InputError, match="do not fit"):
        write_minari(dataset, tmp_path / "out", dataset_id="out-v0", spaces=(serialize_space(TORQUE),) * 2)


def masked_episode():
    allowed = np.array([[1, 1, 0], [0, 1, 1], [1, 0, 0]], np.int8)
    return episode(2, actions=np.array([0, 2]), infos={"action_mask": allowed, "speed": np.ones(3)})


@every_format
def test_action_masks_are_read_from_the_infos(tmp_path, data_format):
    options = {"action_space": spaces.Discrete(3), "data_format": data_format}
    dataset = load(write_with_minari(tmp_path / "set", [masked_episode()], **options))
    assert dataset.observations[MASK].tolist() == [[1, 1, 0], [0, 1, 1]]
    assert dataset.next_observations[MASK].tolist() == [[0, 1, 1], [1, 0, 0]]


def test_masks_that_only_some_datasets_have_are_not_dropped_without_a_word(tmp_path):
    both = [
        write_with_minari(tmp_path / name, [each], action_space=spaces.Discrete(3))
        for name, each in (("a", masked_episode()), ("b", episode(2, actions=np.array([0, 1]))))
    ]
    dataset = load(both)
    assert not dataset.spec.masked
    assert warned(dataset, "b/data has no action masks")
