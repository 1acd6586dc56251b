"""The templates and their filters. A template is given plain values, and runs no query."""

import re
import shlex
from typing import Any
from urllib.parse import quote

import jinja2
from markupsafe import Markup, escape

from rocmonitor.report import formatting
from rocmonitor.version import __version__


def _prose(text: str) -> Markup:
    """Escape a message, and set what it has in `backticks` as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("rocmonitor.report", "."),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals |= {
    "version": __version__,
    "is_report": False,
    "is_config_broken": False,
    "flagged": formatting.flagged,
}
_templates.filters |= {
    "auc": lambda value: "–" if value is None else f"{value:.3f}",
    "rate": lambda value: "–" if value is None else f"{value * 100:.3g}%",
    "whole": lambda value: "–" if value is None else f"{value:,.0f}",
    "counted": formatting.counted,
    "state_word": formatting.state_word,
    "incident_word": formatting.incident_word,
    "positives_sent": formatting.positives_sent,
    "prose": _prose,
    "in_shell": shlex.quote,
    "in_path": lambda name: quote(name, safe=""),
}


def render(template: str, **values: Any) -> Markup:
    """Fill in `templates/<template>.html`."""
    return Markup(_templates.get_template(f"templates/{template}.html").render(values))
