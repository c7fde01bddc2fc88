"""Fills a template. Whatever goes into it is escaped."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jinja2

from offrl.storage import write_atomically


def write_page(path: Path, template: str, filters: Mapping[str, Callable[..., str]], **values: Any) -> None:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("offrl.reporting", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {"count": "{:,}".format, "percent": "{:.0%}".format, **filters}
    write_atomically(path, pages.get_template(template).render(**values).encode())
