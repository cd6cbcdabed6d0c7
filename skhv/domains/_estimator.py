"""What the explainer and the rule list share as scikit-learn estimators."""

import copy
from collections.abc import Sequence
from typing import Any, Self

from sklearn.base import BaseEstimator
from sklearn.utils import Tags, estimator_html_repr
from sklearn.utils.validation import check_is_fitted, validate_data

from skhv._data.reading import as_table
from skhv._data.schema import Schema
from skhv._data.table import Table
from skhv._typing import Mask
from skhv.domains._model_adapter.fitting import (
    clone_model,
    is_fitted,
    list_fitted_models,
)
from skhv.domains._rules.domain import Domain

_MODEL_PARAMETERS = {"estimator", "baseline"}
# As many rows as the search is given at least.
_SCHEMA_ROWS = 24_000


class TableEstimator(BaseEstimator):
    """It reads raw tables, and a fitted ``estimator`` or ``baseline`` stays so."""

    estimator: Any
    categorical_features: Any
    text_features: Any
    _schema: Schema

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters; a fitted model has no ``estimator__*`` to set."""
        nested = tuple(f"{name}__" for name in self._fitted_models())
        params = super().get_params(deep=deep and not is_fitted(self.estimator))
        return {k: value for k, value in params.items() if not k.startswith(nested)}

    def set_params(self, **params: Any) -> Self:
        """Set parameters, but never those of a fitted model."""
        for model in self._fitted_models(**params):
            if nested := [name for name in params if name.startswith(f"{model}__")]:
                raise ValueError(f"{nested} cannot be set: the {model} is fitted.")
        return super().set_params(**params)

    def __sklearn_clone__(self) -> Self:
        models = {
            name: vars(self)[name] for name in vars(self).keys() & _MODEL_PARAMETERS
        }
        detached = copy.copy(self)
        detached.__dict__.update(dict.fromkeys(models))
        cloned = BaseEstimator.__sklearn_clone__(detached)
        cloned.__dict__.update(
            {name: _copy_model(model) for name, model in models.items()}
        )
        return cloned

    def _fitted_models(self, **changes: Any) -> dict[str, Any]:
        params = vars(self) | changes
        names = params.keys() & _MODEL_PARAMETERS
        return {name: params[name] for name in names if is_fitted(params[name])}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _fitted_html(self) -> str:
        raise NotImplementedError

    def _repr_html_(self) -> str:
        return self._fitted_html() if is_fitted(self) else estimator_html_repr(self)

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, str]:
        return {"text/plain": str(self), "text/html": self._repr_html_()}

    def _read_training_table(self, X: Any) -> Table:
        """Return ``X`` as a table, and infer the schema from it."""
        table = self._validate_table(as_table(X), reset=True)
        self._schema = Schema.infer(
            table, self.categorical_features, self.text_features, _SCHEMA_ROWS
        )
        return table

    def _read(self, X: Any) -> Table:
        """Return ``X`` as a table whose columns are read as they were in ``fit``."""
        check_is_fitted(self)
        table = self._validate_table(as_table(X, self._schema.names), reset=False)
        self._schema.check_order(table.names)
        return self._schema.conform(table)

    def _select_rows(self, domains: Sequence[Domain], table: Table) -> list[Mask]:
        """Return, for each domain, which rows of a table from ``_read`` are inside."""
        # A schema that was migrated, or rebuilt from a dict, cannot respell levels.
        if not any(spec.levels for spec in self._schema.specs.values()):
            for domain in domains:
                domain._check_spellings(table)
        return [domain.contains(table) for domain in domains]

    def _validate_table(self, table: Table, *, reset: bool) -> Table:
        if not len(table) or not table.names:
            raise ValueError(
                f"X has {len(table)} samples and {len(table.names)} columns; it needs "
                "at least one of each."
            )
        validate_data(self, table.native, reset=reset, skip_check_array=True)
        return table


def _copy_model(model: Any) -> Any:
    """Return a model for a clone of the estimator, in which what is fitted stays so."""
    if is_fitted(model):
        return model
    return copy.deepcopy(model) if list_fitted_models(model) else clone_model(model)
