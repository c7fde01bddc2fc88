"""The manual's examples run as they are written, page by page and in order."""

import re
import runpy
import shlex
from pathlib import Path

import pytest
from typer.testing import CliRunner

from offrl.algorithms.registry import AGENTS
from offrl.cli.commands import app
from tests.tasks import slow_but

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
QUICK_PAGES = [page for page in PAGES if page.stem not in ("online", "discrete", "training")]


def examples(page):
    """Blocks marked `console` install things or take minutes, and are not run."""
    return re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", slow_but(QUICK_PAGES, filter(examples, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("offrl.algorithms.registry.AGENTS", dict(AGENTS))
    for language, code in examples(page):
        if language == "python":
            exec(code, {"__name__": "__main__"})
            continue
        for line in code.splitlines():
            program, *arguments = shlex.split(line, comments=True)
            result = CliRunner().invoke(app, arguments, catch_exceptions=False)
            assert (program, result.exit_code) == ("offrl", 0), result.stderr


def test_the_embedding_example_draws_its_picture(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.argv", ["embedding.py", "--steps", "10", "--out", str(tmp_path / "plot.png")])
    runpy.run_path(str(ROOT / "examples" / "embedding.py"), run_name="__main__")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
