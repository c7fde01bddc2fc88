import numpy as np
import pytest

import offrl
from tests import tasks
from tests.environments import Scripted, Tracking
from tests.tasks import bits, metrics, saved, small, train


def scripted(out, *returns, **options):
    """Evaluates once in every ten steps."""
    return train("bc", out, env=lambda: Scripted(*returns), eval_every=10, eval_episodes=1, **options)


def test_best_policy_is_kept_and_labelled_beside_the_last(tmp_path):
    trial = scripted(tmp_path / "run", 1, 5, 2, steps=30)
    best, rows = offrl.load_policy(trial.best_policy_path), tasks.logs()["observations"]
    assert trial.mean_return == 2
    assert offrl.load_policy(tmp_path / "run").about["steps"] == 30
    assert best.about["chosen_with_environment"]["mean_return"] == 5
    np.testing.assert_array_equal(best.act(rows), train("bc", tmp_path / "short", steps=20).policy.act(rows))


def test_best_policy_outlives_a_resume(tmp_path):
    scripted(tmp_path, 1, 5, steps=20)
    assert offrl.load_policy(scripted(tmp_path, 2, steps=30).best_policy_path).about["steps"] == 20


def test_without_an_environment_there_is_no_return_and_no_best(tmp_path):
    trial = train("bc", tmp_path)
    assert (trial.mean_return, trial.best_policy_path) == (None, None)


def test_patience_counts_evaluations_since_the_best_and_holds_on_resuming(tmp_path, caplog):
    assert scripted(tmp_path, 1, 0, 3, 3, 2, 9, steps=100, patience=2).steps == 50
    assert "no new best in 2" in caplog.text
    assert scripted(tmp_path, 9, steps=100, patience=2).steps == 50


@pytest.mark.parametrize(("score", "warned"), [(-100, True), (0, False)])
def test_return_below_the_logs_is_said_with_advice(score, warned, tmp_path, caplog):
    scripted(tmp_path, score, steps=10)
    assert ("below the" in caplog.text and offrl.BC.advice in caplog.text) == warned


def test_finished_run_is_evaluated_when_an_environment_is_added(tmp_path):
    before = bits(saved(train("bc", tmp_path)))
    trial = train("bc", tmp_path, env=Tracking)
    assert trial.mean_return == pytest.approx(offrl.evaluate(tmp_path, Tracking).mean_return)
    assert bits(saved(trial)) == before


@pytest.mark.parametrize(
    ("name", "reported"),
    [
        ("sql", {"value_loss", "value", "advantage", "critic_loss", "q1", "actor_loss"}),
        ("td3bc", {"critic_loss", "q1", "q2", "actor_loss", "cloning_loss"}),
    ],
)
def test_metrics_are_written_every_thousand_steps_and_at_the_end(name, reported, tmp_path):
    rows = metrics(train(name, tmp_path, steps=2100).policy_path.parent)
    assert [row["step"] for row in rows] == [1000, 2000, 2100]
    assert all(np.isfinite(row[key]) for row in rows for key in reported)


def test_delayed_actors_metric_is_a_mean_over_its_own_turns(tmp_path):
    # With the rate at zero every batch measures the same actor, whose actions are near 0.
    (row,) = metrics(train(small("td3bc", actor_lr=0), tmp_path, steps=200).policy_path.parent)
    assert row["cloning_loss"] == pytest.approx(1 / 3, abs=0.1)


def test_rows_after_the_checkpoint_and_half_a_line_are_dropped_on_resuming(tmp_path):
    folder = train("bc", tmp_path).policy_path.parent
    with (folder / "metrics.jsonl").open("a") as file:
        file.write('{"step": 25}\n{"step": 2')
    train("bc", tmp_path, steps=30)
    assert [row["step"] for row in metrics(folder)] == [20, 30]


def test_extended_run_keeps_its_schedule_and_warns_of_a_rate_of_zero(tmp_path, caplog):
    rows = tasks.logs()["observations"]
    before = train("iql", tmp_path).policy.act(rows)
    assert "rate of zero" not in caplog.text
    extended = train("iql", tmp_path, steps=40)
    assert extended.settings["schedule_steps"] == 20
    assert "rate of zero after step 20" in caplog.text
    np.testing.assert_array_equal(extended.policy.act(rows), before)


def test_failing_environment_stops_the_run_and_keeps_its_work(tmp_path):
    with pytest.raises(offrl.RunError, match="returned the reward nan"):
        scripted(tmp_path, 1, np.nan, steps=30)
    assert train("bc", tmp_path, steps=30).resumed_from == 20
