"""A box: a rule over the user's columns, with its estimates."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, NamedTuple, Self

from skhv._serialization.data import dump_feature
from skhv._serialization.state import State
from skhv._serialization.versioning import Versioned
from skhv._typing import Name
from skhv._validation import Between, check_params, require
from skhv.domains._goal import Goal
from skhv.domains._rules import storage, text
from skhv.domains._rules.kinds import DomainKind
from skhv.domains._rules.rule import FrozenDict, Rule

_ALLOWED: dict[str, list[Any]] = {
    "kind": list(map(str, DomainKind)),
    "decision_threshold": [Between(0, 1), None],
    "precision_on": ["real", "synthetic", "volume", "moved", "changed", None],
}

# The name under which 0.1.0's pickles look for this class.
_Frozen = FrozenDict


class Contribution(NamedTuple):
    """A box's figures with one of its conditions left out."""

    mean: float
    coverage: float


@dataclass(frozen=True, repr=False)
class Domain(Rule, Versioned):
    """An immutable box, which stands without the model that it describes.

    Every figure describes the box as printed, on its own. One that does not apply or
    was not measured is ``None``.

    Attributes
    ----------
    conditions : mapping
        From the name of each column that restricts to its :class:`Interval` or
        :class:`Levels`, and from that of a one-hot group to its :class:`OneHot`. A
        name may also be a date part, such as ``"hour(paid_at)"``, or a word, such as
        ``'remarks contains "engine"'`` with ``Levels([True])``.
    kind : {"segment", "local", "recourse", "list_rule"}
        Whether the box comes from ``fit`` or was written, explains one row, changes one
        row's decision, or is part of a rule list.
    target_class : label
        The class whose score or rate is described. ``None`` for a regressor, and for an
        error or a loss.
    quantity : str
        What ``mean`` is a mean of: ``"score"``, ``"error rate"``, ``"log loss"``,
        ``"absolute error"``, ``"squared error"``, ``"residual"``, ``"y"``,
        ``"false-positive rate"``, ``"false-negative rate"``,
        ``"false-discovery rate"``, or the name of the function passed as ``output``.
    has_baseline : bool
        Whether that is the model's less a baseline's.
    decision_threshold : float
        The probability from which a class is assigned. ``None`` is the model's
        ``predict``.
    threshold_class : label
        That class, unless the threshold applies to each of several.
    goal : "high", "low" or float
        What the search looked for.
    mean : float
        The mean output in the box, as new rows will show it; or as moved rows do, if
        ``precision_on`` is ``"moved"``.
    mean_interval : (float, float)
        A 95% interval for ``mean``.
    distance : float
        For a target value: the output's root-mean-square distance from it.
    precision : float
        The share of the box that the model assigns to the class, on new rows.
    precision_on : str
        Which rows those are: ``"real"``; ``"synthetic"`` ones in place of training
        rows; a measure's ``"volume"``; real rows ``"moved"`` into the box; or, for
        recourse, one row ``"changed"`` to points of the box.
    band : (float, float)
        For a regressor's row: the predictions that count towards ``precision``.
    coverage : float
        The share of all rows inside, whether or not a rate's denominator has them.
    is_weighted : bool
        Whether the rows had unequal weights, by which every figure counts them.
    meets_threshold : bool
        Whether the box reaches the threshold, or the precision, that was asked for.
    observed_rate : float
        The share of the box that truly has the class; for a regressor, the mean of y.
    observed_interval : (float, float)
        A 95% interval for ``observed_rate``.
    overall_mean, overall_rate : float
        The mean output and the observed rate over all rows.
    stability : float
        How much of the box a search on resampled rows finds again, from 0 to 1.
    contributions : mapping
        From each condition's name to the ``mean`` and ``coverage`` of the box without
        that condition.
    positions : mapping
        Where each column that the rule names is in an array.
    features : mapping
        From each condition's name to how its values follow from the columns: the
        format of any text, and the time zone of a date part. ``fit`` fills it in.

    Examples
    --------
    >>> import pandas as pd
    >>> from skhv import Interval, Levels
    >>> young = Interval(high=40, missing=True)
    >>> domain = Domain({"sex": Levels(["female"]), "age": young})
    >>> print(domain)
    sex = female and (age <= 40 or missing)
    >>> domain.contains(pd.DataFrame({"sex": "female", "age": [30, 50, None]}))
    array([ True, False,  True])
    >>> print(domain.to_sql())
    "sex" = 'female' AND ("age" <= 40 OR "age" IS NULL)
    """

    _: KW_ONLY
    kind: str = DomainKind.SEGMENT.value
    target_class: Any = None
    quantity: str = "score"
    has_baseline: bool = False
    decision_threshold: float | None = None
    threshold_class: Any = None
    goal: str | float = "high"
    mean: float | None = None
    mean_interval: tuple[float, float] | None = None
    distance: float | None = None
    precision: float | None = None
    precision_on: str | None = None
    band: tuple[float, float] | None = None
    coverage: float | None = None
    is_weighted: bool = False
    meets_threshold: bool = True
    observed_rate: float | None = None
    observed_interval: tuple[float, float] | None = None
    overall_mean: float | None = None
    overall_rate: float | None = None
    stability: float | None = None
    contributions: Mapping[Name, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        Goal(self.goal)
        check_params(vars(self), _ALLOWED)
        is_name = isinstance(self.quantity, str) and self.quantity
        require(is_name, "quantity", self.quantity, "the name of a metric")
        parts = {name: Contribution(*part) for name, part in self.contributions.items()}
        object.__setattr__(self, "contributions", FrozenDict(parts))
        object.__setattr__(self, "kind", str(self.kind))
        super().__post_init__()

    @property
    def for_row(self) -> bool:
        """Whether the box is about one row, as its reason or its recourse."""
        return self.kind in (DomainKind.LOCAL, DomainKind.RECOURSE)

    def __str__(self) -> str:
        figures = text.format_estimates(self)
        return text.rule_text(self) + f"\n  {figures}" * bool(figures)

    def __repr__(self) -> str:
        return f"<Domain {text.rule_text(self)}>"

    def _repr_html_(self) -> str:
        return text.domain_html(self)

    def to_dict(self) -> dict[str, Any]:
        """Return the whole domain as plain JSON values, with a format version."""
        return storage.encode(self)

    @classmethod
    def from_dict(cls, d: Mapping[str, Any]) -> Self:
        """Rebuild a domain from :meth:`to_dict`, evaluating nothing.

        Raises
        ------
        ValueError
            If the dict is damaged, or has a newer format.
        """
        return cls(**storage.decode(d, cls))

    def _to_state(self) -> State:
        return super()._to_state() | {
            "conditions": dict(self.conditions),
            "contributions": {k: tuple(v) for k, v in self.contributions.items()},
            "positions": dict(self.positions),
            "features": list(map(dump_feature, self.features.values())),
        }

    def _from_state(self, state: State) -> None:
        super()._from_state(state | {"features": storage.load_features(state)})
        Domain.__post_init__(self)
