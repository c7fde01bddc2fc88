"""`public_surface.txt` is what users may rely on. Add lines to it; never change or remove one."""

import importlib
import inspect
import re
import shlex
from pathlib import Path

import pytest
import typer

import offrl
from offrl.algorithms.registry import AGENTS, OTHER_FORMS, name_of
from offrl.assessment import Models
from offrl.cli.commands import app
from tests.cli.commands import offrl as command_line
from tests.cli.commands import python

COMMANDS = typer.main.get_command(app).commands
MODULES = ["offrl", "offrl.algorithms", "offrl.assessment", "offrl.nn", "offrl.losses"]
INTERNAL = re.compile(
    r"Policy\.(scaler|network|decide|spec|applied|inputs|support)|Session\.(learnt|updates|diverged|check.*)|MLP\.(?!export).*"
    r"|.*Agent\.(given|adopt|prefers|is_clone|descent|own_layer|pace_choices|rate_share|target_bonus|steps_for|tuned_to)"
    r"|Normal\.squashed_log_prob|SquashedActor\.(log_std_range|unclipped_log_std)"
    r"|ActorCritic\.(given|prefers|critic_bodies)|Learner\.(.*moment|decayed)|.*Actor\.(adopt|spread|clip_log_std)"
    r"|Spec\.(?!features$|action$).*|(Continuous|Discrete)\.(?!size$).*"
)


def signature(name, function):
    yield name
    for index, each in enumerate(inspect.signature(function).parameters.values()):
        place = {each.KEYWORD_ONLY: "", each.VAR_KEYWORD: "**"}.get(each.kind, f"{index}: ")
        default = "" if each.default is each.empty else f"={each.default!r}"
        if each.name != "self":
            yield f"{name}({place}{each.name}{default})"


def members(kind):
    for name in {*inspect.get_annotations(kind), *vars(kind)} - {*getattr(kind, "declared", ()), "declared"}:
        label, member = f"{kind.__name__}.{name}", getattr(kind, name, None)
        if not name.startswith("_") and not INTERNAL.fullmatch(label):
            yield from signature(label, member) if inspect.isfunction(member) else [label]


def python_surface():
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            item, label = getattr(module, name), f"{module.__name__}.{name}"
            yield from signature(label, item) if inspect.isfunction(item) else [label]
            if inspect.isclass(item) and item not in (
                *AGENTS.values(),
                *OTHER_FORMS.values(),
                offrl.MICo,
                Models,
            ):
                yield from members(item)


def settings():
    agents = [(name_of(agent), agent) for agent in (*AGENTS.values(), *OTHER_FORMS.values())]
    for name, agent in [*agents, ("mico", offrl.MICo)]:
        yield from (f"--set {name} {setting}" for setting in agent.declared)
        yield from (f"--preset {name} {preset}" for preset in getattr(agent, "presets", ()))


def flags():
    for name, command in COMMANDS.items():
        options = (flag for each in command.params for flag in (*each.opts, *each.secondary_opts))
        yield from (f"offrl {name} {flag}" for flag in options if flag.startswith("--"))


def promised():
    """A line of flags, settings or presets has two words, and then each that goes with them."""
    for line in Path(__file__).with_name("public_surface.txt").read_text().splitlines():
        if line.startswith(("--", "offrl ")):
            first, second, *items = line.split()
            yield from (f"{first} {second} {item}" for item in items)
        else:
            yield line


def test_the_public_names_arguments_settings_and_flags_are_those_promised():
    offered, listed = {*python_surface(), *settings(), *flags()}, set(promised())
    assert offered <= listed, "\n".join(["Add to public_surface.txt:", *sorted(offered - listed)])
    assert offered == listed


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_a_function_and_examples_that_parse(name):
    assert callable(getattr(offrl, name))
    examples = re.findall(rf"^ +offrl {name}\b([^>\n]*)", command_line(f"{name} --help").stdout, re.MULTILINE)
    assert examples
    for example in examples:
        COMMANDS[name].make_context(name, shlex.split(example))


def test_the_manuals_modules_need_no_import_of_their_own():
    assert "function fit_models" in python("import offrl; print(offrl.assessment.fit_models)").stdout
