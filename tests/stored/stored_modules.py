"""A user's module, apart from ``stored_models`` so that explainers need no torch."""

from torch import nn


class Perceptron(nn.Module):
    def __init__(self, width=4):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(3, width), nn.Tanh(), nn.Linear(width, 2))

    def forward(self, X):
        return self.layers(X)
