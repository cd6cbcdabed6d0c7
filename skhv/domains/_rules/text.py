"""Domains as text and as HTML."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import TYPE_CHECKING, Any

from skhv._data.date_parts import WEEKDAYS
from skhv._data.features import DatePart, Word
from skhv._typing import Name
from skhv.domains._metrics.quantities import DECISION_RATES, Quantity, is_rate
from skhv.domains._rules.conditions import Levels, format_name, value_text
from skhv.domains._rules.kinds import DomainKind
from skhv.domains._rules.numbers import Ends, decimal, percent, proportion

if TYPE_CHECKING:
    from skhv.domains._rules.domain import Domain

_JUDGES = {"moved": "rows moved into the box", "changed": "such changes"}
_CELL = "padding: 0.2em 0.8em; vertical-align: top; text-align: {}"


def rule_text(domain: "Domain", labels: Mapping[Any, str] | None = None) -> str:
    """Return the conditions, joined by "and", with any other ``labels`` for columns."""
    parts = [format_condition(domain, name, labels) for name in domain.conditions]
    if not parts:
        return "no change" if domain.kind == DomainKind.RECOURSE else "all rows"
    return " and ".join(parts)


def format_condition(
    domain: "Domain", name: Name, labels: Mapping[Any, str] | None = None
) -> str:
    """Return one of a domain's conditions as text."""
    condition = domain.conditions[name]
    feature = domain.features[name]
    labels = labels or {}
    if isinstance(condition, Levels) and isinstance(feature, Word):
        verb = "contains" if condition.admits([True])[0] else "does not contain"
        column = labels.get(feature.column, feature.column)
        return f'{format_name(column)} {verb} "{feature.word}"'
    label = feature.format_label(labels)
    if isinstance(condition, Levels) and isinstance(feature, DatePart):
        if feature.cycle is None:
            return condition._describe(label, "missing", WEEKDAYS)
        return _format_wrapped_range(condition, label, feature.cycle)
    return condition.describe(label)


def _format_wrapped_range(condition: Levels, label: Name, cycle: range) -> str:
    """Return values such as the hours 22 to 3 as two ranges, and others as a set."""
    outside = [
        v
        for v, admits in zip(cycle, condition.admits(cycle), strict=True)
        if not admits
    ]
    is_run = bool(outside) and outside[-1] - outside[0] + 1 == len(outside)
    if not is_run or outside[0] == cycle[0] or outside[-1] == cycle[-1]:
        return condition.describe(label)
    name = format_name(label)
    ranges = f"{name} >= {outside[-1] + 1} or {name} <= {outside[0] - 1}"
    return f"({ranges} or missing)" if condition.missing else f"({ranges})"


def format_estimates(domain: "Domain") -> str:
    """Return the estimates that a domain has, in one line."""
    parts = []
    if domain.coverage is not None:
        parts.append(share_text(domain))
    if domain.mean is not None:
        mean = with_interval(domain.mean, domain.mean_interval, domain)
        parts.append(f"{mean_label(domain)}: {mean}")
        if domain.precision_on == "moved":
            parts[-1] += f" on {_JUDGES['moved']}"
        is_score = domain.quantity == Quantity.SCORE and not domain.has_baseline
        if not is_score and domain.overall_mean is not None:
            parts[-1] += f", against {number(domain.overall_mean, domain)} overall"
    if domain.distance is not None:
        distance = decimal(domain.distance, digits=2)
        parts.append(f"distance from {value_text(domain.goal)} is {distance}")
    if domain.observed_rate is not None:
        label = "observed mean" if domain.target_class is None else "observed rate"
        ends = domain.observed_interval
        parts.append(f"{label}: {with_interval(domain.observed_rate, ends, domain)}")
        if domain.overall_rate is not None:
            parts[-1] += f" (overall {number(domain.overall_rate, domain, ends)})"
    if domain.precision is not None and domain.for_row:
        parts.append(agreement_text(domain))
    if not domain.meets_threshold:
        asked = "precision asked for" if domain.for_row else "threshold"
        parts.append(f"does not reach the {asked}")
    return "; ".join(parts)


def share_text(domain: "Domain", share: float | None = None) -> str:
    """Return a share of the rows on which a domain was measured: by default its own."""
    share = domain.coverage if share is None else share
    return f"{percent(share or 0)} of {_rows(domain)}"


def agreement_text(domain: "Domain") -> str:
    """Say what a row's rule keeps, how often, and on which rows."""
    rows = _JUDGES.get(domain.precision_on or "", "the rows inside")
    if domain.precision_on == "moved" and domain.mean is not None:
        rows = "them"  # the mean has named them
    share, kept = percent(domain.precision or 0), domain.target_class
    if domain.band is None and domain.mean is not None:  # the mean has named the class
        return f"the model agrees on {share} of {rows}"
    if domain.band is not None:
        kept = " to ".join(map(value_text, domain.band))
    return f"the model predicts {kept} for {share} of {rows}"


def format_metric(domain: "Domain", names_class: bool = True) -> str:
    """Return the name of a domain's metric, with its class and decision threshold."""
    name, label = domain.quantity, domain.target_class
    class_name = format_class(label) if names_class else "the class"
    if label is None:
        name = "prediction" if name == Quantity.SCORE else name
    elif name == Quantity.Y:
        name = f"rate of {class_name}"
    elif names_class:
        name = f"{name} for {class_name}"
    if domain.quantity in DECISION_RATES:
        if domain.decision_threshold is not None:
            name += f" at threshold {domain.decision_threshold:g}"
            if label is None and domain.threshold_class is not None:
                name += f" on {format_class(domain.threshold_class)}"
        elif label is not None:
            name += " at the model's threshold"
    return f"change in {name}" if domain.has_baseline else name


def format_class(label: Any) -> str:
    """Return a label so that it cannot be read as an estimate or as a word of ours."""
    return f'class "{label}"' if isinstance(label, str) else f"class {label}"


def mean_label(domain: "Domain", names_class: bool = True) -> str:
    """Return what a domain's mean is."""
    prefix = "" if is_rate(domain.quantity, domain.target_class) else "mean "
    return prefix + format_metric(domain, names_class)


def number(value: float, domain: "Domain", ends: Ends = None) -> str:
    """Format one of a domain's means, to suit an interval: by default the mean's."""
    ends = ends or domain.mean_interval
    sign = "+" if domain.has_baseline or domain.quantity == Quantity.RESIDUAL else ""
    if is_rate(domain.quantity, domain.target_class):
        return ("-" if value < 0 else sign) + percent(round(abs(value), 6), ends)
    is_probability = domain.quantity == Quantity.SCORE and not sign
    if is_probability and domain.target_class is not None:
        return proportion(value, ends)
    return decimal(value, ends, sign=sign)


def with_interval(value: float, interval: Ends, domain: "Domain") -> str:
    """Return a mean with its interval, if it has one."""
    ends = ", ".join(number(end, domain, interval) for end in interval or ())
    return number(value, domain, interval) + f" [{ends}]" * bool(ends)


def domain_html(domain: "Domain") -> str:
    """Return the rule, its figures, and what each condition contributes."""
    rows = [
        (
            format_condition(domain, name),
            number(part.mean, domain),
            percent(part.coverage),
        )
        for name in domain.conditions
        if (part := domain.contributions.get(name))
    ]
    header = ("condition", "mean without it", "coverage without it")
    figures = [escape(format_estimates(domain))]
    if domain.stability is not None:
        figures.append(
            '<span title="How much of the box a search on resampled rows finds again">'
            f"stability {domain.stability:.2f}</span>"
        )
    return (
        '<div style="margin: 0.6em 0; overflow-wrap: anywhere">'
        f"<strong>{escape(rule_text(domain))}</strong><br>"
        f"{'; '.join(filter(None, figures))}"
        f"{_table(header, rows) if rows else ''}</div>"
    )


def domains_html(domains: Sequence["Domain"]) -> str:
    """Return a numbered list of domains."""
    items = "".join(f"<li>{domain_html(domain)}</li>" for domain in domains)
    body = f'<ol start="0">{items}</ol>' if domains else "<p>No domains were found.</p>"
    return f"<div><strong>DomainExplainer</strong>{body}</div>"


def list_text(domains: Sequence["Domain"], fidelity: float, imitates: bool) -> str:
    """Return a rule list, whose last domain is the default, as if and else."""
    verb = "agrees on" if imitates else "right on"
    lines = [
        f"{test}:\n    {label}  ({share} of {_rows(domains[-1])}; {verb} {agreement})"
        for test, label, share, agreement in _list_rows(domains)
    ]
    return "\n".join([*lines, fidelity_text(domains[-1], fidelity, imitates)])


def list_html(domains: Sequence["Domain"], fidelity: float, imitates: bool) -> str:
    """Return a rule list as a table."""
    header = (
        "rule",
        "class",
        _rows(domains[-1]),
        "agrees on" if imitates else "right on",
    )
    return (
        f"<div><strong>RuleListClassifier</strong>{_table(header, _list_rows(domains))}"
        f"{fidelity_text(domains[-1], fidelity, imitates)}</div>"
    )


def _list_rows(domains: Sequence["Domain"]) -> list[tuple[str, str, str, str]]:
    tests = [
        f"{'elif' if i else 'if'} {rule_text(d)}" for i, d in enumerate(domains[:-1])
    ]
    tests.append("else" if tests else "always")
    return [
        (
            test,
            value_text(d.target_class),
            percent(d.coverage or 0),
            percent(d.precision or 0),
        )
        for test, d in zip(tests, domains, strict=True)
    ]


def fidelity_text(default: "Domain", fidelity: float, imitates: bool) -> str:
    """Say how often a rule list is right on new rows."""
    verb = "agrees with the model" if imitates else "is right"
    return f"It {verb} on {percent(fidelity)} of new {_rows(default)}."


def _rows(domain: "Domain") -> str:
    return "weighted rows" if domain.is_weighted else "rows"


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str], tag: str) -> str:
        styles = [_CELL.format("right" if i else "left") for i in range(len(cells))]
        pairs = zip(styles, map(escape, cells), strict=True)
        return (
            "<tr>"
            + "".join(f'<{tag} style="{s}">{c}</{tag}>' for s, c in pairs)
            + "</tr>"
        )

    body = line(header, "th") + "".join(line(row, "td") for row in rows)
    return f'<table style="margin: 0.3em 0; font-size: 90%">{body}</table>'
