"""Hypervolume-trained classifiers and box explanations for scikit-learn.

The public names load on first use, so explaining a model never imports torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from skhv.domains import *  # noqa: F403
    from skhv.hypervolume import *  # noqa: F403

__version__ = "0.2.0"

_SUBPACKAGE = {
    "Domain": "domains",
    "DomainDisplay": "domains",
    "DomainExplainer": "domains",
    "DomainHistoryDisplay": "domains",
    "Interval": "domains",
    "Levels": "domains",
    "OneHot": "domains",
    "RuleListClassifier": "domains",
    "optimize_domain": "domains",
    "EpochXiScheduler": "hypervolume",
    "HypervolumeCurveDisplay": "hypervolume",
    "HypervolumeLoss": "hypervolume",
    "HypervolumeNetClassifier": "hypervolume",
    "PlateauXiScheduler": "hypervolume",
    "TabularNetwork": "hypervolume",
    "approximation_gap": "hypervolume",
    "hypervolume_weights": "hypervolume",
    "log_hypervolume": "hypervolume",
    "min_reference": "hypervolume",
}
__all__ = list(_SUBPACKAGE)


def __getattr__(name: str) -> Any:
    if name not in _SUBPACKAGE:
        raise AttributeError(f"module 'skhv' has no attribute {name!r}")
    return getattr(import_module(f"skhv.{_SUBPACKAGE[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
