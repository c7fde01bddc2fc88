"""Sizes, rates and lengths for runs far shorter than the papers' million updates."""

from typing import Any

import numpy as np

from offrl.algorithms.tuning import Choice, Choices, SurveyedLogs
from offrl.data import Dataset

PUBLISHED_STEPS = 1_000_000
USUAL_RUN = 20_000
SMALL_LOGS = 30_000  # A large actor would learn the noise of fewer transitions by heart.

# The preset `fast`. A precise actor matters more than a precise critic.
CLONING: dict[str, Any] = {"hidden": (128, 128, 128), "actor_lr": 4e-3, "actor_schedule": "cosine"}
ACTOR_CRITIC = CLONING | {"critic_hidden": (64, 64), "critics": 1, "critic_lr": 2e-3, "tau": 0.05}
IN_SAMPLE = ACTOR_CRITIC | {"value_lr": 2e-3}

STEPS = {"fast": 20_000}
DELAYED_ACTOR_STEPS = {"fast": 32_000}


def steps_for(data: Dataset) -> int:
    """3,000 for 10,000 transitions, and 30,000 for a million."""
    return max(1000, int(round(30 * np.sqrt(data.transitions), -3)))


def for_run(logs: SurveyedLogs, widths: tuple[int, ...] | None) -> Choices:
    """Each agent takes those that it has. `widths` are the user's, if any. Convolutions keep their own."""
    if logs.gamma < 1:
        yield Choice(
            {"gamma": logs.gamma}, f"The critic looks up to about {1 / (1 - logs.gamma):.0f} steps ahead."
        )
    if not logs.short or logs.data.spec.images:
        return
    hidden = widths or ((64, 64) if logs.data.transitions < SMALL_LOGS else (128, 128, 128))
    haste = min(1, (USUAL_RUN / logs.steps) ** 0.75)
    rate = float(f"{haste * min(1, 128 / max(hidden)):.1g}")
    settings = {
        "hidden": hidden,
        "critic_hidden": None if widths else (64, 64),
        "actor_lr": round(3e-3 * rate, 6),
        "actor_schedule": "cosine",
        "final_rate": 0.02,
        "critic_lr": round(2e-3 * rate, 6),
        "value_lr": round(2e-3 * rate, 6),
        "tau": round(0.05 * haste, 3),
    }
    yield Choice(
        settings, f"Sizes and rates suit {logs.data.transitions:,} transitions and {logs.steps:,} updates."
    )


def for_costly_updates(logs: SurveyedLogs, **savings: Any) -> Choices:
    """Of an agent that runs its networks many times on each row."""
    if logs.short:
        yield Choice({"batch_size": 128} | savings, "Its updates are costly, so they use few samples.")


def for_climbing(logs: SurveyedLogs) -> Choices:
    """Of an actor that follows the slope of its critic."""
    if logs.survey.trust > 0.5 and logs.short:
        reason = "The actor learns slowly, since a bold one can be thrown at a bound and stick there."
        yield Choice({"actor_lr": 5e-4}, reason)


def for_going_on(new: float) -> Choices:
    """Of fine-tuning, where `new` is the share of the transitions that will be its own by the end."""
    yield Choice({"actor_lr": 1e-4, "lr": 1e-4}, "A rate that no longer decays is low, so the policy holds.")
    reason = f"Cloning fades as far as the logs are outnumbered: {new:.0%} of the steps will be new."
    yield Choice({"final_cloning": round(0.02**new, 2)}, reason)
