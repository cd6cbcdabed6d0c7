"""What both estimators do around ``fit``: check arguments, and fail without harm."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_array, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from skhv._data.column import is_missing


@contextmanager
def rollback_on_error(estimator: object) -> Iterator[None]:
    """Put the estimator's attributes back if the block fails or is interrupted."""
    before = dict(vars(estimator))
    try:
        yield
    except BaseException:
        vars(estimator).clear()
        vars(estimator).update(before)
        raise


def require(holds: Any, name: str, value: object, needed: str) -> None:
    """Raise unless ``holds``, saying what a parameter must be and what it was."""
    if not holds:
        raise ValueError(f"{name} must be {needed}; got {value!r}.")


def is_number(value: Any, low: float = -np.inf, high: float = np.inf) -> bool:
    """Tell whether ``value`` is a real number in ``[low, high]``, and so not NaN."""
    if isinstance(value, bool) or not isinstance(value, Real):
        return False
    return low <= float(value) <= high


def is_count(value: Any, low: int = 1) -> bool:
    """Tell whether ``value`` is an integer of at least ``low``."""
    return isinstance(value, Integral) and is_number(value, low)


class Between(NamedTuple):
    """The numbers, or the integers, from ``low`` to ``high``."""

    low: float = -np.inf
    high: float = np.inf
    whole: bool = False

    def __contains__(self, value: object) -> bool:
        is_kind = isinstance(value, Integral) or not self.whole
        return is_kind and is_number(value, self.low, self.high)

    def __repr__(self) -> str:
        kind = "an integer" if self.whole else "a number"
        if self.high < np.inf:
            return f"{kind} from {self.low:g} to {self.high:g}"
        return f"{kind} of {self.low:g} or more" if self.low > -np.inf else kind


COUNT = Between(1, whole=True)


def check_params(values: Mapping[str, Any], allowed: Mapping[str, list[Any]]) -> None:
    """Raise unless each value is in one of its ranges, or equals one of its options."""
    for name, options in allowed.items():
        value = values[name]
        holds = any(
            value in option
            if isinstance(option, Between)
            else isinstance(value, type(option)) and value == option
            for option in options
        )
        require(holds, name, value, " or ".join(map(repr, options)))


def draw_seed(random_state: Any) -> int:
    """Return a seed for a generator of our own, from a scikit-learn random state."""
    return int(check_random_state(random_state).randint(2**31))


def check_labels(y: ArrayLike | None, n_rows: int) -> NDArray[Any]:
    """Return one class label a row."""
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None.")
    labels = check_target(y, n_rows)
    # numpy turns nullable integers into floats, and a gap beside text into "nan".
    was_cast = labels.dtype.kind in "fU" and not isinstance(y, np.ndarray)
    if was_cast or labels.dtype == object:
        items = np.asarray(y, dtype=object).ravel().tolist()
        if any(map(is_missing, set(items))):
            raise ValueError("y has missing values, such as NaN. Drop those rows.")
        kinds = set(map(type, items))
        if len({issubclass(kind, str) for kind in kinds}) > 1:
            raise ValueError(
                f"y mixes {sorted(kind.__name__ for kind in kinds)}. Give all labels "
                "one type."
            )
        if all(issubclass(kind, Integral | np.bool_) for kind in kinds):
            labels = np.array(items)
    check_array(labels, ensure_2d=False, dtype=None, input_name="y")
    # On the distinct labels and their number alone: a class a row is no cause to warn.
    check_classification_targets(np.repeat(np.unique(labels), 3))
    return labels


def check_target(y: ArrayLike, n_rows: int) -> NDArray[Any]:
    """Return one value of ``y`` a row."""
    values = column_or_1d(y, warn=True)
    if len(values) != n_rows:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {n_rows} and {len(values)}."
        )
    return values


def check_weights(sample_weight: ArrayLike | None, n_rows: int) -> NDArray[np.float64]:
    """Return one finite, non-negative weight a row: ones, if none were given."""
    if sample_weight is None:
        return np.ones(n_rows)
    weights = check_array(
        sample_weight,
        ensure_2d=False,
        dtype=np.float64,
        ensure_non_negative=True,
        input_name="sample_weight",
    )
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight has shape {weights.shape}; it needs one weight for each "
            f"of the {n_rows} rows."
        )
    if not weights.any():
        raise ValueError("Every sample_weight is zero; at least one must be positive.")
    return weights


def check_groups(groups: ArrayLike, n_rows: int) -> NDArray[np.intp]:
    """Number the groups from 0, in the order in which they first appear."""
    labels = np.asarray(groups)
    if labels.shape != (n_rows,):
        raise ValueError(
            f"groups has shape {labels.shape}; it needs one label for each of the "
            f"{n_rows} rows."
        )
    numbers: dict[str, int] = {}
    # By their text, so that all missing labels, which equal nothing, form one group.
    texts = map(str, labels.tolist())
    return np.array([numbers.setdefault(text, len(numbers)) for text in texts])
