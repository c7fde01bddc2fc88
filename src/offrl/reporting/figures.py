"""What every picture shares: its style, and its form as an SVG image in a data URL."""

from __future__ import annotations

import base64
import io

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

INK, LOGGED, POLICY, MODEL, BAD, GOOD = "#1c2430", "#5b6675", "#1565c0", "#d97a00", "#b3261e", "#1b7a3d"
WIDE = 8.4

styled = rc_context(
    {
        "font.size": 9,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.edgecolor": LOGGED,
        "axes.formatter.useoffset": False,
        "text.parse_math": False,  # A dollar sign in a name is no formula.
        "svg.hashsalt": "offrl",  # The same report gives the same bytes.
    }
)


def new_figure(
    width: float, height: float, panels: int = 1, sharey: bool = False
) -> tuple[Figure, list[Axes]]:
    figure = Figure((width, height), layout="constrained")
    return figure, list(figure.subplots(1, panels, sharey=sharey, squeeze=False)[0])


def as_url(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
