"""Native LightGBM, XGBoost and CatBoost models behind scikit-learn's methods.

No library is imported here: a model's own library is already in ``sys.modules``.
"""

import json
import re
import sys
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from skhv._typing import Array

_CUSTOM_OBJECTIVE = (
    "The {} model has a custom objective, so its output may be a score or a "
    "prediction. Pass a function of X that returns one number a row, or an object "
    "with predict_proba and classes_."
)


class _BoosterClassifier:
    """A booster that predicts probabilities of the classes 0 to ``class_count − 1``."""

    def __init__(self, booster: Any, class_count: int) -> None:
        self.booster = booster
        self.classes_ = np.arange(class_count)

    def predict_proba(self, X: Any) -> Array:
        """Return an array of shape (n_rows, n_classes)."""
        scores = np.asarray(self.booster.predict(X), dtype=float)
        return np.column_stack([1 - scores, scores]) if scores.ndim == 1 else scores


class _XGBoostOutput:
    """Converts rows to a ``DMatrix``, and margins to probabilities by a ``link``."""

    def __init__(self, booster: Any, link: str | None) -> None:
        self.booster = booster
        self.link = link

    def predict(self, X: Any) -> Array:
        matrix = sys.modules["xgboost"].DMatrix(X, enable_categorical=True)
        # The adapter has matched the names, and an array has none to validate.
        output = self.booster.predict(
            matrix, output_margin=self.link is not None, validate_features=False
        )
        if self.link == "softmax":
            return softmax(output, axis=1)
        return expit(output) if self.link == "logistic" else output


class _CatBoostOutput:
    """Selects one of the prediction types of ``CatBoost.predict``."""

    def __init__(self, model: Any, prediction_type: str) -> None:
        self.model = model
        self.prediction_type = prediction_type

    def predict(self, X: Any) -> Array:
        return self.model.predict(X, prediction_type=self.prediction_type)


class _CatBoostClassifier(_CatBoostOutput):
    def __init__(self, model: Any) -> None:
        super().__init__(model, "Class")
        self.classes_ = model.classes_

    def predict_proba(self, X: Any) -> Array:
        return self.model.predict(X, prediction_type="Probability")


def is_instance(model: Any, library: str, class_name: str) -> bool:
    """Tell whether a model has a library's class, without importing the library."""
    return isinstance(model, getattr(sys.modules.get(library), class_name, ()))


def is_native_booster(model: Any) -> bool:
    """Tell whether a model is a booster without scikit-learn's interface."""
    if is_instance(model, "catboost", "CatBoost"):
        wrappers = ["CatBoostClassifier", "CatBoostRegressor", "CatBoostRanker"]
        return not any(is_instance(model, "catboost", name) for name in wrappers)
    return any(is_instance(model, name, "Booster") for name in ("lightgbm", "xgboost"))


def wrap_booster(booster: Any) -> Any:
    """Return a classifier or a regressor, as the booster's objective says."""
    if is_instance(booster, "lightgbm", "Booster"):
        return _wrap_lightgbm(booster)
    if is_instance(booster, "xgboost", "Booster"):
        return _wrap_xgboost(booster)
    return _wrap_catboost(booster)


def get_booster_feature_names(model: Any) -> list[str] | None:
    """Return the names that a booster records, or None for any other model."""
    if is_instance(model, "lightgbm", "Booster"):
        return model.feature_name()
    if is_instance(model, "lightgbm", "LGBMModel"):
        return model.feature_name_
    if is_instance(model, "xgboost", "Booster"):
        return model.feature_names
    return model.feature_names_ if is_instance(model, "catboost", "CatBoost") else None


def _wrap_lightgbm(booster: Any) -> Any:
    # Unlike params, the model's text has the objective without aliases.
    header = booster.model_to_string(num_iteration=1)
    match = re.search(r"^objective=(\w+)", header, re.MULTILINE)
    if match is None or match[1] == "custom":
        raise TypeError(_CUSTOM_OBJECTIVE.format("LightGBM"))
    if match[1] in ("binary", "cross_entropy"):
        return _BoosterClassifier(booster, 2)
    if match[1].startswith("multiclass"):
        return _BoosterClassifier(booster, booster.num_model_per_iteration())
    return booster


def _wrap_xgboost(booster: Any) -> Any:
    learner = json.loads(booster.save_config())["learner"]
    objective = learner["objective"]["name"]
    class_count = int(learner["learner_model_param"]["num_class"])
    if objective.startswith("multi:"):
        return _BoosterClassifier(_XGBoostOutput(booster, "softmax"), class_count)
    if objective.startswith("binary:"):
        link = "logistic" if objective == "binary:logitraw" else None
        return _BoosterClassifier(_XGBoostOutput(booster, link), 2)
    return _XGBoostOutput(booster, None)


def _wrap_catboost(model: Any) -> Any:
    if len(model.classes_):
        return _CatBoostClassifier(model)
    objective = model.get_all_params().get("loss_function", "")
    if objective.startswith(("CrossEntropy", "Logloss")):
        return _BoosterClassifier(_CatBoostOutput(model, "Probability"), 2)
    if objective.startswith("PythonUserDefined"):
        raise TypeError(_CUSTOM_OBJECTIVE.format("CatBoost"))
    has_log_link = objective.startswith(("Poisson", "Tweedie"))
    return _CatBoostOutput(model, "Exponent" if has_log_link else "RawFormulaVal")
