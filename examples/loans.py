"""A model of the simulated loans, which the examples share."""

from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder


def make_model() -> Pipeline:
    """Return an unfitted gradient-boosting pipeline for the loans."""
    levels = OneHotEncoder(sparse_output=False), ["housing", "purpose"]
    return make_pipeline(
        make_column_transformer(levels, remainder="passthrough"),
        HistGradientBoostingClassifier(max_depth=3, random_state=0),
    )
