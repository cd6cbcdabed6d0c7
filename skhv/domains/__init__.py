"""Boxes in which a function, or a fitted model, is high, low or near a target."""

from skhv.domains._explainer import DomainExplainer
from skhv.domains._optimizer.optimize import optimize_domain
from skhv.domains._plots.display import DomainDisplay
from skhv.domains._plots.history import DomainHistoryDisplay
from skhv.domains._rule_list import RuleListClassifier
from skhv.domains._rules.conditions import Interval, Levels, OneHot
from skhv.domains._rules.domain import Domain

__all__ = [
    "Domain",
    "DomainDisplay",
    "DomainExplainer",
    "DomainHistoryDisplay",
    "Interval",
    "Levels",
    "OneHot",
    "RuleListClassifier",
    "optimize_domain",
]
