import numpy as np
import pytest
from sklearn.datasets import make_blobs
from torch import nn

from skhv import HypervolumeNetClassifier


@pytest.fixture
def data():
    """Three classes in four columns of whole numbers, which any dtype holds."""
    X, y = make_blobs(240, 4, centers=3, cluster_std=2.5, random_state=0)
    return X.round().astype(np.float32), y


@pytest.fixture
def net():
    return HypervolumeNetClassifier(max_epochs=8, random_state=0)


@pytest.fixture
def module():
    return nn.Sequential(nn.Linear(4, 16), nn.ReLU(), nn.Dropout(0.1), nn.Linear(16, 3))
