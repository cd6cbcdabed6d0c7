"""Telling fitted models from unfitted ones, and fitting clones on some rows."""

import copy
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import PredefinedSplit, check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRouter, get_routing_for_object
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from skhv._data.table import Table
from skhv._typing import Indices
from skhv.domains._model_adapter.boosters import is_instance


def is_fitted(estimator: Any) -> bool:
    """Tell whether a model reports that it is fitted, or has no way to be fitted."""
    if is_instance(estimator, "catboost", "CatBoost"):
        return bool(estimator.is_fitted())
    if isinstance(estimator, type) or not hasattr(estimator, "__sklearn_tags__"):
        return True
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        return False
    except TypeError:  # it has no fit method
        return True
    return True


def list_fitted_models(estimator: Any) -> list[Any]:
    """Return the fitted models among an estimator's parameters, which it may wrap."""
    parameters = estimator.get_params() if hasattr(estimator, "get_params") else {}
    return [
        value
        for value in parameters.values()
        if hasattr(value, "predict")
        and not isinstance(value, type)
        and is_fitted(value)
    ]


def clone_model(estimator: Any) -> Any:
    """Return an unfitted copy. ``clone`` refuses a CatBoost with ``cat_features``."""
    candidates = [estimator, *estimator.get_params().values()]
    boosters = [c for c in candidates if is_instance(c, "catboost", "CatBoost")]
    if boosters and not any(map(is_fitted, boosters)):
        return copy.deepcopy(estimator)
    return clone(estimator)


def fit_clone(
    estimator: Any, table: Table, y: Any, sample_weight: Any, groups: Any, rows: Indices
) -> Any:
    """Fit a clone on some rows, with the weights and the groups if it takes them."""
    if y is None:
        raise ValueError(
            "The estimator is not fitted, so fit requires y to be passed, but the "
            "target y is None. Pass y, or fit the estimator first."
        )
    model = clone_model(estimator)
    if len(rows) == len(table):
        parameters = _select_fit_parameters(estimator, sample_weight, groups)
        return model.fit(table.take(rows).native, y, **parameters)

    labels = np.asarray(y)
    fold_labels = labels[rows]
    if is_classifier(estimator):
        # XGBoost refuses labels with a gap. A class that these rows lack gets a copy
        # of one of them, since its own rows must stay unseen.
        absent_labels = np.setdiff1d(labels, fold_labels)
        rows = np.append(rows, np.resize(rows, len(absent_labels)))
        fold_labels = np.concatenate(
            [fold_labels, absent_labels.reshape(-1, *labels.shape[1:])]
        )
    sample_weight, groups = (
        None if values is None else np.asarray(values)[rows]
        for values in (sample_weight, groups)
    )
    _restrict_listed_folds(model, rows)
    parameters = _select_fit_parameters(estimator, sample_weight, groups)
    try:
        return model.fit(table.take(rows).native, fold_labels, **parameters)
    except Exception as error:
        error.add_note(
            f"skhv refitted the unfitted estimator on {len(rows)} of the {len(table)} "
            "rows, to score the others. To avoid that, fit the model first."
        )
        raise


def _restrict_listed_folds(model: Any, rows: Indices) -> None:
    """Convert each ``cv`` that lists row indices to indices among ``rows``."""
    for name, cv in model.get_params().items():
        is_listed = isinstance(cv, list | tuple | PredefinedSplit)
        if name.rpartition("__")[2] == "cv" and is_listed:
            folds = [
                [np.flatnonzero(np.isin(rows, part)) for part in fold]
                for fold in check_cv(cv).split()
            ]
            model.set_params(**{name: [f for f in folds if all(map(len, f))]})


def _select_fit_parameters(
    estimator: Any, sample_weight: Any, groups: Any
) -> dict[str, Any]:
    if get_config()["enable_metadata_routing"]:
        parameters = {"sample_weight": sample_weight}
        if takes_groups(estimator, "fit") or has_fit_parameter(estimator, "groups"):
            parameters["groups"] = groups
        routing = get_routing_for_object(estimator)
        parameters = {
            name: value
            for name, value in parameters.items()
            if routing.consumes("fit", [name]) or not _is_declined(routing, name)
        }
    else:
        parameters = _name_fit_parameters(estimator, sample_weight, groups)
    return {name: value for name, value in parameters.items() if value is not None}


def _is_declined(routing: Any, name: str) -> bool:
    """Tell whether an estimator or a step has ``set_fit_request(name=False)``."""
    if isinstance(routing, MetadataRouter):
        return any(_is_declined(route.router, name) for _, route in routing)
    return routing.fit.requests.get(name) is False


def _name_fit_parameters(
    estimator: Any, sample_weight: Any, groups: Any
) -> dict[str, Any]:
    """Name the arguments as Pipelines and searches need them without routing."""
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        inner = _name_fit_parameters(last, sample_weight, groups)
        return {f"{name}__{key}": value for key, value in inner.items()}
    parameters = {"sample_weight": sample_weight}
    if hasattr(estimator, "param_grid") or hasattr(estimator, "param_distributions"):
        parameters = _name_fit_parameters(estimator.estimator, sample_weight, None)
    splits_by_group = takes_groups(getattr(estimator, "cv", None), "split")
    if splits_by_group or has_fit_parameter(estimator, "groups"):
        parameters["groups"] = groups
    return parameters


def takes_groups(consumer: Any, method: str) -> bool:
    """Tell whether a method of an estimator or a splitter requests ``groups``."""
    return bool(get_routing_for_object(consumer).consumes(method, ["groups"]))
