"""A trial's checkpoint at step 0, with every setting settled."""

from __future__ import annotations

import json
import logging
from dataclasses import replace
from functools import partial

import numpy as np

from offrl.algorithms import Agent
from offrl.algorithms.registry import as_online
from offrl.algorithms.succession import tuned_to_go_on
from offrl.algorithms.tuning import Choice
from offrl.data.conditions import charged_rewards
from offrl.envs import closing_quietly
from offrl.experiments.execution.attempts import open_vector
from offrl.experiments.plan import TrialPlan
from offrl.nn.arrays import name_arrays
from offrl.nn.faithfulness import require_faithful
from offrl.rewards import RewardScaler
from offrl.runs import load_policy
from offrl.training.checkpoint import Checkpoint, Recipe
from offrl.training.handover import hand_over, in_reward_units
from offrl.training.online_checks import check_online_run
from offrl.training.preparation import Preparation
from offrl.training.session import initial_state

logger = logging.getLogger(__name__)

DEFAULT_WARMUP = 1000
REWARD_SAMPLE = 2000  # Random steps, for an agent that fits itself to the rewards and has no logs.


def first_checkpoint(plan: TrialPlan) -> Checkpoint:
    parent = None if plan.parent is None else Checkpoint.load(plan.parent.checkpoint)
    (agent, recipe), spec, data = _settled(plan, parent), plan.spec, plan.data
    state = initial_state(agent, spec, recipe.seed, recipe.online)
    require_faithful(state, agent.policy(state), spec)
    if plan.parent is None or parent is None:
        state = state if data is None else agent.prepare(state, data)
        return Checkpoint(recipe, Preparation.fit(agent.needs(), spec, data), 0, name_arrays(state))

    rewards = RewardScaler.fit(agent.needs().rewards, data)
    _warn_of_scaling(parent.recipe, agent)
    network = load_policy(plan.parent.path).network
    if not network.can_be_adopted:
        logger.warning(
            "No agent has this policy's form, so fine-tuning starts from the tilt that it was made from."
        )
    if spec.rules.keep:
        logger.warning(
            "Only the logged steps are charged for breaching --keep. Charge for it in the environment too."
        )
    arrays = hand_over(
        in_reward_units(parent, rewards), network, as_online(agent, spec), recipe.agent, recipe.seed
    )
    scaler = replace(parent.preparation.observations, spec=spec)
    return Checkpoint(recipe, Preparation(scaler, rewards), 0, arrays)


def _settled(plan: TrialPlan, parent: Checkpoint | None) -> tuple[Agent, Recipe]:
    agent = plan.agent.replace(schedule_steps=plan.agent.schedule_steps or plan.steps).settled_for(plan.spec)
    made: list[Choice] = []
    if plan.data is not None and parent is not None:
        settings = parent.recipe.settings | ({"schedule_steps": None} if parent.recipe.online else {})
        agent, made = tuned_to_go_on(agent, settings, plan.data)
    elif plan.data is not None:
        agent, made = agent.tuned_to(plan.data)
    if plan.recipe.online:
        agent = as_online(agent, plan.spec)
        if agent.warmup_steps is None:
            agent = agent.replace(warmup_steps=0 if plan.data else DEFAULT_WARMUP)
        check_online_run(plan.recipe, agent, plan.spec, plan.data, plan.steps)
    as_read_back = json.loads(json.dumps([choice._asdict() for choice in made]))
    agent = agent.fitted_to(partial(_sample_rewards, replace(plan, agent=agent)))
    return agent, replace(plan.recipe, settings=agent.settings, choices=plan.recipe.choices + as_read_back)


def _sample_rewards(plan: TrialPlan) -> np.ndarray:
    scale = RewardScaler.fit(plan.agent.needs().rewards, plan.data)
    if plan.data is not None:
        return scale(charged_rewards(plan.data), plan.data.terminals)
    from offrl.envs.collector import Collector
    from offrl.envs.rollout import random_rewards

    with closing_quietly(open_vector(plan)) as vector:
        rewards = random_rewards(Collector(vector, plan.spec, plan.recipe.seed), REWARD_SAMPLE)
    return scale(rewards, np.array(False))


def _warn_of_scaling(parent: Recipe, agent: Agent) -> None:
    def changed(*names: str) -> list[str]:
        now = agent.settings
        return [name for name in names if parent.settings.get(name, now[name]) != now[name]]

    if names := changed("observation_scaling", "std_offset"):
        logger.warning(f"The policy keeps the scaling that it was trained with, so {names[0]} has no effect.")
    if names := changed("reward_shift", "gamma"):
        logger.warning(f"{names[0]} differs from the run's, so the critics must learn new values first.")
