"""What a page shows, as plain text that the template escapes."""

import base64
import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from skhv import __version__
from skhv._plotting import require_matplotlib
from skhv._typing import Name
from skhv._validation import require
from skhv.domains._plots.bars import Panel, frame
from skhv.domains._plots.rows import ShownRows
from skhv.domains._plots.scale import Scale
from skhv.domains._rules.domain import Domain
from skhv.domains._rules.text import format_condition

UNKNOWN = "–"
WEIGHTED = (
    "The figures from when the rules were found count each row by its weight. Those of "
    "any later rows count all alike."
)
_WIDTH = 3.3


class Verdict(NamedTuple):
    """Whether a rule holds on the later rows: a style, and words."""

    kind: str
    text: str


class Part(NamedTuple):
    """A condition, what it adds, and a picture of its column as a data address."""

    text: str
    effect: str
    picture: str | None


class Section(NamedTuple):
    """One rule. Each of its ``figures`` is a name, and a value for each set of rows."""

    number: str
    rule: str
    subject: str
    figures: list[Sequence[str]]
    parts: list[Part]
    sql: str
    verdict: Verdict | None = None
    note: str = ""


class Page(NamedTuple):
    """``terms`` explain the figures, and ``key`` the pictures."""

    title: str
    introduction: list[str]
    has_later: bool
    sections: list[Section]
    key: str
    terms: dict[str, str]
    sql: str = ""

    def render(self) -> str:
        """Return the HTML."""
        from jinja2 import Environment, PackageLoader, StrictUndefined

        loader = PackageLoader(__package__, ".")
        environment = Environment(
            loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True
        )
        return environment.get_template("page.html").render(
            page=self, version=__version__
        )


def check_labels(labels: Any, names: Sequence[Name]) -> Mapping[Name, str]:
    """Return the user's names for columns."""
    is_valid = labels is None or (
        isinstance(labels, Mapping) and set(labels) <= set(names)
    )
    require(is_valid, "labels", labels, f"a dict whose keys are among {list(names)}")
    return {name: str(label) for name, label in (labels or {}).items()}


def format_sql(to_sql: Callable[[], str]) -> str:
    """Return standard SQL, or a comment that says which condition it lacks."""
    try:
        return to_sql()
    except ValueError as error:
        return f"-- {error}"


def parts(
    domain: Domain,
    labels: Mapping[Name, str],
    rows: ShownRows | None,
    effect: Callable[[float, float], str],
) -> list[Part]:
    """Return a rule's conditions. ``effect`` words the figures without one."""
    return [
        Part(
            format_condition(domain, name, labels),
            effect(*domain.contributions[name]) if name in domain.contributions else "",
            None if rows is None else _picture(domain, name, rows),
        )
        for name in domain.conditions
    ]


def _picture(domain: Domain, name: Name, rows: ShownRows) -> str:
    pyplot = require_matplotlib()
    scale = Scale.of(name, rows.columns[name], [domain.conditions[name]])
    panel = Panel(scale, {0: domain}, rows, 0.75 * _WIDTH)
    figure = pyplot.Figure((_WIDTH, panel.height))
    ax = figure.add_axes((0, 0, 1, 1))
    panel.draw(ax, 0, numbered=False)
    frame(ax, panel.height - 0.15, (-0.22, 1.22 if scale.column.missing.any() else 1.1))
    ax.set_axis_off()
    # The browser sets the text, in whichever font has its letters.
    settings = {"svg.fonttype": "none", "svg.hashsalt": "skhv"}
    with pyplot.rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not")
        figure.savefig(file := io.BytesIO(), format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode()
