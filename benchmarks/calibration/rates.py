"""Print, as Markdown, the rates in the results that run.py wrote."""

from __future__ import annotations

import argparse
import json
import math
from collections.abc import Iterable
from pathlib import Path
from statistics import median
from typing import NamedTuple

from kinds import CLEAN, SCANT, WITHHELD

CLEAR = 0.5  # In deviations of the logged returns. A smaller loss is a near miss.
CLOSE = 0.15  # The share of a large gain by which its estimate may be out.


class Judged(NamedTuple):
    kind: str
    seed: int
    truth: float
    size: float  # The truth, in deviations of the logged returns.
    verdict: str
    gain: float | None
    interval: list[float] | None
    failed: list[str]  # The names of the checks.
    own_gain: float | None  # The truth on the logged episodes themselves.

    @property
    def held(self) -> bool:
        return self.interval is not None and self.interval[0] <= self.truth <= self.interval[1]


def read(path: Path) -> list[Judged]:
    return [
        Judged(
            *(log["kind"], log["seed"], case["true_gain"], case["true_gain"] / log["deviation"]),
            *(case["verdict"], case["gain"], case["interval"], case["failed"], case["own_gain"]),
        )
        for log in map(json.loads, path.read_text().splitlines())
        for case in log["cases"]
    ]


def share(outcomes: Iterable[bool]) -> str:
    outcomes = list(outcomes)
    return f"{sum(outcomes)} of {len(outcomes)}" if outcomes else "-"


def rates(cases: list[Judged]) -> dict[str, str]:
    estimated = [case for case in cases if case.interval]
    return {
        "Logs": str(len({(case.kind, case.seed) for case in cases})),
        "False `better`": share(case.verdict == "better" for case in cases if case.truth <= 0),
        "Gains found": share(case.verdict == "better" for case in cases if case.size > CLEAR),
        "False `worse`": share(case.verdict == "worse" for case in cases if case.truth >= 0),
        "Interval held, no check failed": share(case.held for case in estimated if not case.failed),
        "Interval held, a check failed": share(case.held for case in estimated if case.failed),
    }


def table(cases: list[Judged]) -> str:
    kinds = dict.fromkeys(case.kind for case in cases)
    rows = {kind: rates([case for case in cases if case.kind == kind]) for kind in kinds}
    rows["**All**"] = rates(cases)
    header = ["Kind of log", *rows["**All**"]]
    lines = [header, ["---"] * len(header), *([kind, *row.values()] for kind, row in rows.items())]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def headlines(cases: list[Judged]) -> dict[str, str]:
    no_gain, gains = [case for case in cases if case.truth <= 0], [c for c in cases if c.size > CLEAR]
    ample, clean = [c for c in gains if c.kind not in SCANT], [c for c in gains if c.kind in CLEAN]
    return {
        "Near misses among the cases with no gain": share(case.size >= -CLEAR for case in no_gain),
        "False `better` where no check failed": share(
            case.verdict == "better" for case in no_gain if not case.failed
        ),
        "Gains found with 100 episodes and 3% noise or more": share(c.verdict == "better" for c in ample),
        "The same, without the kinds on which `better` is withheld": share(
            case.verdict == "better" for case in ample if case.kind not in WITHHELD
        ),
        "Gains on clean process logs, against the long run": accuracy([(c.gain, c.truth) for c in clean]),
        "The same, against the logged episodes": accuracy([(c.gain, c.own_gain) for c in clean]),
    }


def accuracy(pairs: list[tuple[float | None, float]]) -> str:
    errors = [abs((estimate or 0) / truth - 1) for estimate, truth in pairs] or [math.nan]
    close = share(error <= CLOSE for error in errors)
    return f"{close} within {CLOSE:.0%}; median error {median(errors):.0%}, largest {max(errors):.0%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    cases = read(parser.parse_args().results)
    print(table(cases), end="\n\n")
    for name, figure in headlines(cases).items():
        print(f"- {name}: {figure}")


if __name__ == "__main__":
    main()
