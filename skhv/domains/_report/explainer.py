"""The page of an explainer's boxes."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from sklearn.pipeline import Pipeline
from tqdm.auto import tqdm

from skhv._typing import Name
from skhv.domains._evaluation import EvaluationResult
from skhv.domains._plots.rows import ShownRows
from skhv.domains._report.page import (
    UNKNOWN,
    WEIGHTED,
    Page,
    Section,
    Verdict,
    check_labels,
    format_sql,
    parts,
)
from skhv.domains._rules.conditions import value_text
from skhv.domains._rules.domain import Domain
from skhv.domains._rules.numbers import decimal, percent
from skhv.domains._rules.text import (
    format_metric,
    mean_label,
    number,
    rule_text,
    share_text,
    with_interval,
)
from skhv.domains._state import FitState

_VERDICTS = {
    True: Verdict("holds", "Holds on the later rows"),
    False: Verdict("fails", "No longer holds"),
    None: Verdict("open", "Too few later rows to tell"),
}
_TERMS = {
    "Brackets": "A 95% interval for new rows. The first column allows for the search "
    "having chosen the rule on those very rows.",
    "Observed": "What truly happened, as against what the model predicts.",
    "Precision": "The share of the rows inside to which the model gives the class. It "
    "is agreement with the model, and not with what happened.",
    "Stability": "How much of the rule's rows a search on half of the data finds "
    "again, from 0 to 1. A low figure means that other rules are about as good.",
    "Holds": "The later rows show that the rule still stands out, and do not show that "
    "it has lost a quarter of its margin over all rows.",
    "Changed": "The rule's coverage, mean or observed rate on the later rows differs "
    "from when it was found, at the 1% level.",
}
_MEASURES = {
    "synthetic": "Means are from synthetic rows that follow the data, since the rows "
    "given may have trained the model.",
    "volume": "The search's means are over each box's volume, not over real rows.",
}


def explainer_page(
    domains: Sequence[Domain],
    state: FitState,
    model: Any,
    checks: Sequence[EvaluationResult] | None,
    labels: Any,
    verbose: int,
) -> str:
    """Return the page, with how each domain does on any later rows."""
    labels = check_labels(labels, list(state.features.features))
    rows, metric = ShownRows.of(state), state.metric
    subject = format_metric(
        Domain(
            {},
            target_class=metric.labels[metric.target_indices[0]],
            **metric.get_domain_fields(),
        ),
        names_class=len(metric.target_indices) == 1,
    )
    goal = state.settings.goal
    aim = f"near {value_text(goal.value)}" if goal.is_target else goal.value
    model = model.steps[-1][1] if isinstance(model, Pipeline) else model
    name = getattr(model, "__name__", type(model).__name__)
    introduction = [
        f"Found on {round(state.rows.counts.sum()):,} rows"
        + (", with no model." if model is None else f", for the model {name}.")
        + " A rule describes where, and does not say why.",
        *filter(
            None, {_MEASURES.get(d.precision_on or state.rows.source) for d in domains}
        ),
    ]
    if metric.is_score and (threshold := state.model.decision_threshold) is not None:
        introduction.append(f"A class is assigned from a score of {threshold:g}.")
    if state.is_weighted and not any(check.now.is_weighted for check in checks or ()):
        introduction.append(f"{WEIGHTED} That alone can show as a change.")
    if not domains:
        introduction.append("No rule was found that chance could not explain.")
    sections = [
        _section(i, domain, checks[i] if checks else None, labels, rows)
        for i, domain in enumerate(tqdm(domains, unit="rule", disable=not verbose))
    ]
    shown = (
        " ".join(row[0] for s in sections for row in s.figures)
        + " Brackets"
        + " Holds Changed" * bool(checks)
    )
    key = (
        "Each picture follows one column through the rows that meet the rule's other "
        f"conditions. Dots are the {subject}"
        + (", and crosses what was observed. " if rows.observed else ". ")
        + "The bar is the condition, and grey shows where all the rows lie."
    )
    terms = {term: text for term, text in _TERMS.items() if term in shown}
    title = f"Where the {subject} is {aim}"
    return Page(title, introduction, checks is not None, sections, key, terms).render()


def _section(
    i: int,
    domain: Domain,
    check: EvaluationResult | None,
    labels: Mapping[Name, str],
    rows: ShownRows,
) -> Section:
    def effect(mean: float, coverage: float) -> str:
        return f"Without it: {share_text(domain, coverage)}, at {number(mean, domain)}."

    columns = [_figures(d) for d in [domain, *([check.now] if check else [])]]
    columns[0]["Stability"] = (
        None if domain.stability is None else f"{domain.stability:.2f}"
    )
    figures: list[Sequence[str]] = [
        [name, *(column.get(name) or UNKNOWN for column in columns)]
        for name in columns[0]
        if any(column.get(name) for column in columns)
    ]
    notes = ["It does not reach the threshold."] * (not domain.meets_threshold)
    if check and check.changed:
        notes.append(_describe_changes(check))
    if check and check.holds and _is_ordinary(check.now):
        notes.append("The scores hold, but what was observed may be just average.")
    mean, overall = (number(v or 0, domain) for v in (domain.mean, domain.overall_mean))
    return Section(
        str(i),
        rule_text(domain, labels),
        f"{share_text(domain)}; {mean_label(domain)}: {mean}, "
        f"against {overall} overall",
        figures,
        parts(domain, labels, rows, effect),
        format_sql(domain.to_sql),
        check and _get_verdict(check),
        " ".join(notes),
    )


def _get_verdict(check: EvaluationResult) -> Verdict:
    """Return the verdict, which is never "holds" if an estimate has changed."""
    if not check.changed or check.holds is False:
        return _VERDICTS[check.holds]
    names = ", ".join(name.replace("_", " ") for name in check.changed)
    return Verdict("changed", f"Changed: {names}")


def _describe_changes(check: EvaluationResult) -> str:
    changes = []
    for name in check.changed:
        before, now = (getattr(domain, name) for domain in (check.before, check.now))
        texts = (
            percent(value) if name == "coverage" else number(value, check.now)
            for value in (before, now)
        )
        verb = "rose" if now > before else "fell"
        subject = mean_label(check.now) if name == "mean" else name.replace("_", " ")
        changes.append("the {} {} from {} to {}".format(subject, verb, *texts))
    return f"On the later rows, {' and '.join(changes)}."


def _is_ordinary(domain: Domain) -> bool:
    """Tell whether the observed figure could be that of all the rows."""
    ends, overall = domain.observed_interval, domain.overall_rate
    return ends is not None and overall is not None and ends[0] <= overall <= ends[1]


def _figures(domain: Domain) -> dict[str, str | None]:
    def given(value: float | None, text: Callable[[float], str]) -> str | None:
        return None if value is None else text(value)

    label, ends = mean_label(domain), domain.observed_interval
    observed = "Observed " + ("mean" if domain.target_class is None else "rate")
    return {
        "Rows inside": given(domain.coverage, percent),
        label[0].upper() + label[1:]: given(
            domain.mean, lambda v: with_interval(v, domain.mean_interval, domain)
        ),
        "The same on all rows": given(domain.overall_mean, lambda v: number(v, domain)),
        "Distance from the target": given(domain.distance, decimal),
        observed: given(domain.observed_rate, lambda v: with_interval(v, ends, domain)),
        "Observed on all rows": given(
            domain.overall_rate, lambda v: number(v, domain, ends)
        ),
        "Precision (agreement with the model)": given(domain.precision, percent),
    }
