"""Training on the single-solution hypervolume of per-sample losses."""

from skhv.hypervolume import _legacy_network  # noqa: F401 (registers a stored class)
from skhv.hypervolume._bounds import approximation_gap, min_reference
from skhv.hypervolume._classifier import HypervolumeNetClassifier
from skhv.hypervolume._display import HypervolumeCurveDisplay
from skhv.hypervolume._loss import HypervolumeLoss, hypervolume_weights, log_hypervolume
from skhv.hypervolume._network import TabularNetwork
from skhv.hypervolume._schedulers import EpochXiScheduler, PlateauXiScheduler

__all__ = [
    "EpochXiScheduler",
    "HypervolumeCurveDisplay",
    "HypervolumeLoss",
    "HypervolumeNetClassifier",
    "PlateauXiScheduler",
    "TabularNetwork",
    "approximation_gap",
    "hypervolume_weights",
    "log_hypervolume",
    "min_reference",
]
