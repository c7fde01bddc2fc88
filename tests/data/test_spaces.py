import numpy as np
import pytest

from offrl.data import load
from offrl.errors import InputError
from offrl.spec import Continuous, Discrete, Part, Spec
from tests.data.logs import steps, warned


def acting(actions, **options):
    return load(steps(len(actions), terminals=[len(actions) - 1], actions=actions), **options)


def test_whole_float_actions_stay_continuous():
    assert acting([20.0, 30.0, 40.0, 50.0]).spec.action == Continuous((20,), (50,))


def test_one_integer_column_is_guessed_to_be_discrete():
    dataset = acting([-1, 0, 2])
    assert dataset.spec.action == Discrete(4, start=-1)
    assert (dataset.actions.tolist(), dataset.actions.dtype) == ([0, 1, 3], np.int64)
    assert warned(dataset, "--continuous")
    assert warned(dataset, "never taken, so their worth is unknown: 1.")


def test_the_user_overrides_the_guess():
    assert acting([1, 3], discrete=False).spec.action == Continuous((1,), (3,))
    assert acting([1, 3], action={"gear": (0, 5)}).spec.action == Continuous((0,), (5,), ("gear",))
    confirmed = acting([0.0, 1.0], discrete=True)
    assert (confirmed.spec.action, confirmed.warnings) == (Discrete(2), ())


def test_names_and_bounds_reach_the_spec():
    spec = acting([[0.1, 5], [0, 7]], obs=["temp", "level"], action={"valve": (0, 0.1), "fan": None}).spec
    assert spec.parts[0].names == ("temp", "level")
    assert spec.action == Continuous((0, 5), (0.1, 7), ("valve", "fan"))


@pytest.mark.parametrize(
    ("actions", "options", "message"),
    [
        ([[0, 1.0], [0, 9]], {"action": {"a": None, "b": (0, 5)}}, "row 1, column 1 is 9.0, outside.*b=0:5"),
        ([0.0, 1], {"action": {"a": (1, 0)}}, "low then high"),
        ([0.0, 1], {"action": {"a": (0, np.inf)}}, "two finite numbers"),
        ([0.0, 1], {"action": {"a": 3}}, "two finite numbers"),
        ([0.0, 1], {"action": ["a", "b"]}, "--action gives 2 names"),
        ([0.0, 1], {"obs": ["a"]}, "--obs gives 1 name"),
        ([0.0, 1], {"obs": ["a", "a"]}, "a different name"),
        ([0.0, 1], {"obs": "ab"}, "Give a list"),
        ([0.0, 1], {"segment": 0}, "1 or more"),
        ([0.0, 0.5], {"discrete": True}, "row 1.*whole numbers"),
        ([[0, 1], [1, 0]], {"discrete": True}, "2 action columns"),
        ([0, 1], {"discrete": True, "action": {"a": (0, 1)}}, "take no bounds"),
        ([0, 10**9], {}, "the limit is 65,536"),
    ],
)
def test_options_that_do_not_fit_are_refused(actions, options, message):
    with pytest.raises(InputError, match=message):
        acting(actions, **options)


def test_nested_observations_become_sorted_parts():
    images = np.arange(3 * 16, dtype=np.uint8).reshape(3, 4, 4)
    dataset = load(steps(3, observations={"joints": (np.ones((3, 2)), [1, 2, 3]), "camera": images}))
    assert dataset.spec.parts == (
        Part(("camera",), (4, 4), "uint8"),
        Part(("joints", 0), (2,)),
        Part(("joints", 1), ()),
    )
    np.testing.assert_array_equal(dataset.next_observations["camera"], images[1:], strict=True)


def test_parts_cannot_share_a_name():
    with pytest.raises(InputError, match="same name"):
        load(steps(2, observations={"a.b": [1, 2], "a": {"b": [3, 4]}}))


@pytest.mark.parametrize(("dtype", "pixel"), [("uint8", 0.5), ("uint8", 300), ("uint8", np.nan), ("bool", 7)])
def test_an_image_is_never_rounded_to_fit_its_type(dtype, pixel):
    spec = Spec((Part((), (8, 8), dtype),), Discrete(2))
    assert spec.split(np.ones((8, 8)))["observation"].dtype == dtype
    with pytest.raises(InputError, match=f"values that {dtype} cannot hold"):
        spec.split(np.full((8, 8), pixel))
