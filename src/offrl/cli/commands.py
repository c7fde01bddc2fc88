"""Each command: a thin layer over the public function of the same name."""

import logging
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import offrl
from offrl.cli import flags, render
from offrl.cli.output import reporting

logger = logging.getLogger(__name__)

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _example(*commands: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return app.command(epilog="\b\nExample:\n" + "\n".join(f"  offrl {command}" for command in commands))


def _print_version(wanted: bool) -> None:
    if wanted:
        print(offrl.__version__)
        raise typer.Exit


@app.callback()
def overview(
    version: Annotated[bool, Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """Turn logged decisions into a better policy. Start with `offrl demo`."""


@_example("demo --out runs/demo")
def demo(
    out: flags.RunOut = Path("runs/demo"), force: flags.Force = False, as_json: flags.Json = False
) -> None:
    """Learn from a poor controller's logs, and export the result."""
    with reporting(as_json, render.demo) as result:
        result |= asdict(offrl.demo(out, force=force))


@_example("agents", "agents td3bc")
def agents(
    name: Annotated[str | None, Argument(metavar="[NAME]")] = None, as_json: flags.Json = False
) -> None:
    """List the agents, or one agent's settings and presets."""
    with reporting(as_json, render.agent if name else render.agents) as result:
        result |= offrl.agents(name)[0] if name else {"agents": offrl.agents()}


@_example("inspect logs.hdf5")
def inspect(
    data: flags.Data,
    obs: flags.Obs = None,
    action: flags.Action = None,
    discrete: flags.IsDiscrete = None,
    segment: flags.Segment = None,
    as_d4rl: flags.AsD4rl = False,
    as_json: flags.Json = False,
) -> None:
    """Show what logs hold, and what would spoil learning from them."""
    with reporting(as_json, render.inspect) as result:
        result |= offrl.inspect(flags.read_data(data, obs, action, discrete, segment, as_d4rl))
        for warning in result["warnings"]:
            logger.warning(warning)


@_example("train iql,td3bc logs.hdf5 --env Pendulum-v1 --steps 20000 --set td3bc.alpha=40 --out runs/first")
def train(
    agent: Annotated[str, Argument(metavar="AGENT[,AGENT...]", help="See `offrl agents`, or module:Class.")],
    data: flags.Data,
    *,
    steps: Annotated[int, Option(metavar="N", help="Updates in all. More than before extends the run.")],
    out: flags.RunOut,
    env: Annotated[str | None, Option(metavar="ID", help="A Gymnasium environment to evaluate in.")] = None,
    seed: flags.Seed = 0,
    preset: flags.Preset = None,
    settings: flags.Settings = None,
    eval_every: flags.EvalEvery = None,
    eval_episodes: flags.EvalEpisodes = 10,
    patience: flags.Patience = None,
    checkpoint_every: flags.CheckpointEvery = None,
    obs: flags.Obs = None,
    action: flags.Action = None,
    discrete: flags.IsDiscrete = None,
    segment: flags.Segment = None,
    as_d4rl: flags.AsD4rl = False,
    force: flags.Force = False,
    as_json: flags.Json = False,
) -> None:
    """Train one agent or several on logs."""
    with reporting(as_json, render.train) as result:
        run = offrl.train(
            agent,
            flags.read_data(data, obs, action, discrete, segment, as_d4rl),
            steps=steps,
            out=out,
            env=env,
            seed=seed,
            preset=preset,
            settings=flags.read_settings(settings),
            eval_every=eval_every,
            eval_episodes=eval_episodes,
            patience=patience,
            checkpoint_every=checkpoint_every,
            force=force,
        )
        result["trials"] = _trials(run)


@_example("evaluate runs/first --env Pendulum-v1 --episodes 20")
def evaluate(
    policy: flags.PolicyPath,
    env: flags.Env,
    episodes: Annotated[int, Option(metavar="N", help="How many episodes to run.")] = 10,
    seed: Annotated[int, Option(metavar="S", help="Episode i is reset with S + i.")] = 0,
    sample: Annotated[bool, Option("--sample", help="Draw actions from the policy's distribution.")] = False,
    as_json: flags.Json = False,
) -> None:
    """Run a policy, or each of a run's, in an environment."""
    from offrl.runs import policy_files

    with reporting(as_json, render.evaluate) as result:
        result["trials"] = []
        for path in policy_files(policy):
            evaluation = offrl.evaluate(path, env, episodes=episodes, seed=seed, sample=sample)
            scores = {"mean_return": evaluation.mean_return, "returns": evaluation.returns}
            result["trials"].append({"policy": path, **scores})
        result |= scores if len(result["trials"]) == 1 else dict.fromkeys(scores)


@_example("export runs/first/iql-seed0 --out controller.onnx")
def export(
    policy: flags.PolicyPath,
    out: Annotated[Path, Option(metavar="FILE.onnx", help="The file to write.")],
    force: flags.Force = False,
    as_json: flags.Json = False,
) -> None:
    """Write a policy as an ONNX file in the logs' own units."""
    with reporting(as_json, render.export) as result:
        result["onnx"] = offrl.export(policy, out, force=force)


def _trials(run: "offrl.Run") -> list[dict[str, Any]]:
    return [{key.removesuffix("_path"): item for key, item in asdict(trial).items()} for trial in run.trials]
