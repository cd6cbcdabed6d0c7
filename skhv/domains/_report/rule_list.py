"""The page of a rule list."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from skhv._data.table import Table
from skhv._typing import Indices, Mask, Name
from skhv.domains._plots.rows import ShownRows
from skhv.domains._report.page import (
    UNKNOWN,
    WEIGHTED,
    Page,
    Section,
    check_labels,
    format_sql,
    parts,
)
from skhv.domains._rules.domain import Domain
from skhv.domains._rules.numbers import percent
from skhv.domains._rules.text import fidelity_text, rule_text, share_text
from skhv.domains._statistics.intervals import estimate_mean

_AGREES, _IS_RIGHT = "Agrees with the model", "Is right"
_TERMS = {
    "Rows decided": "Those that meet the rule, and no earlier one.",
    "Brackets": "A 95% interval for new rows.",
    "Stability": "How much of the rule's rows a search on half of the data gives to "
    "one rule again, from 0 to 1. A low figure means that others are about as good.",
}


class LaterRows(NamedTuple):
    """Each row's rule, and its position among the classes by the model and in y."""

    table: Table
    deciders: Indices
    classes: list[Any]
    imitated: Indices | None
    y_true: Indices | None

    def shares(self, rows: Mask, codes: Any) -> dict[str, str]:
        """Return how often some rows' classes are the model's, and the true ones."""
        found = {}
        for name, given in (_AGREES, self.imitated), (_IS_RIGHT, self.y_true):
            if given is not None and rows.any():
                mean, low, high, *_ = estimate_mean((given == codes)[rows])
                texts = (percent(share, (low, high)) for share in (mean, low, high))
                found[name] = "{} [{}, {}]".format(*texts)
        return found

    def reaching(self, i: int, domain: Domain) -> ShownRows:
        """Return the rows that no earlier rule decides, to be drawn."""
        label = domain.target_class
        first, *second = (
            {label: given == self.classes.index(label)}
            for given in (self.imitated, self.y_true)
            if given is not None
        )
        columns = {
            name: feature.compute_values(self.table)
            for name, feature in domain.features.items()
        }
        return ShownRows(
            columns, first, dict(*second), (self.deciders >= i).astype(float)
        )


def list_page(
    domains: Sequence[Domain],
    fidelity: float,
    imitates: bool,
    to_sql: Callable[[], str],
    names: Sequence[Name],
    later: LaterRows | None,
    labels: Any,
) -> str:
    """Return the page of some rules and their default."""
    names = list(dict.fromkeys([*names, *(n for d in domains for n in d.conditions)]))
    labels = check_labels(labels, names)
    measure = _AGREES if imitates else _IS_RIGHT
    introduction = [
        "The first rule that a row meets decides it. "
        + fidelity_text(domains[-1], fidelity, imitates)
    ]
    introduction += [WEIGHTED] * domains[-1].is_weighted
    key = ""
    if later is not None:
        codes = np.array([later.classes.index(d.target_class) for d in domains])
        shares = later.shares(later.deciders >= 0, codes[later.deciders])
        said = " and ".join(
            f"{name.lower()} on {text}" for name, text in shares.items()
        )
        introduction.append(f"On {len(later.table):,} later rows, it {said}.")
        key = (
            "Each picture follows one column through the later rows that reach the "
            "rule and meet its other conditions. Dots are the share that "
            + (
                "have the class. "
                if later.imitated is None
                else "the model gives the class; any crosses, the share that have it. "
            )
            + "The bar is the condition, and grey shows where all the rows lie."
        )
    sections = [_section(i, d, measure, later, labels) for i, d in enumerate(domains)]
    title = "A model as a list of rules" if imitates else "A list of rules"
    return Page(
        title,
        introduction,
        later is not None,
        sections,
        key,
        _TERMS,
        format_sql(to_sql),
    ).render()


def _section(
    i: int,
    domain: Domain,
    measure: str,
    later: LaterRows | None,
    labels: Mapping[Name, str],
) -> Section:
    def effect(agreement: float, share: float) -> str:
        outcome = f"{measure.lower()} on {percent(agreement)}"
        return f"Without it: {share_text(domain, share)}; {outcome}."

    share, agreement = percent(domain.coverage or 0), percent(domain.precision or 0)
    columns = [{"Rows decided": share, measure: agreement}]
    if later is not None:
        decided = later.deciders == i
        code = later.classes.index(domain.target_class)
        columns.append(
            {"Rows decided": percent(decided.mean())} | later.shares(decided, code)
        )
    names = dict.fromkeys(name for column in columns for name in column)
    if domain.stability is not None:
        columns[0]["Stability"], names["Stability"] = f"{domain.stability:.2f}", None
    test = (
        f"{'Else if' if i else 'If'} {rule_text(domain, labels)}"
        if domain.conditions
        else "Otherwise"
    )
    return Section(
        str(i),
        f"{test}: {domain.target_class}",
        f"{share_text(domain)}; {measure.lower()} on {agreement}",
        [[name, *(column.get(name, UNKNOWN) for column in columns)] for name in names],
        parts(domain, labels, later and later.reaching(i, domain), effect),
        format_sql(domain.to_sql) if domain.conditions else "",
    )
