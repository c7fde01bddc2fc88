"""The preset `fast`: the cheapest updates that were found to give a good policy from vectors.

It changes what an update costs, and not how near the policy stays to the logs.
"""

from typing import Any

# A precise actor matters more than a precise critic.
CLONING: dict[str, Any] = {"hidden": (128, 128, 128), "actor_lr": 4e-3, "actor_schedule": "cosine"}
ACTOR_CRITIC = CLONING | {"critic_hidden": (64, 64), "critics": 1, "critic_lr": 2e-3, "tau": 0.05}
IN_SAMPLE = ACTOR_CRITIC | {"value_lr": 2e-3}

STEPS = {"fast": 20_000}
DELAYED_ACTOR_STEPS = {"fast": 32_000}
