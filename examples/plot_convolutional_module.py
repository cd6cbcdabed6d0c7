"""
A convolutional module
======================

Any torch module that returns logits will do. It gets its input as given, here as
images, and ``module__*`` sets its arguments.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import Tensor, nn

from skhv import HypervolumeCurveDisplay, HypervolumeNetClassifier, PlateauXiScheduler


class SmallConvNet(nn.Module):
    """Two convolutions and a linear layer, for images of 8 by 8."""

    def __init__(self, channels: int = 8) -> None:
        """Build the layers."""
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(1, channels, 3),
            nn.ReLU(),
            nn.Conv2d(channels, channels, 3),
            nn.ReLU(),
            nn.Flatten(),
            nn.Dropout(0.3),
            nn.Linear(16 * channels, 10),
        )

    def forward(self, images: Tensor) -> Tensor:
        """Return the logits."""
        return self.layers(images)


digits = load_digits()
images = digits.images[:, None] / 16
X_train, X_test, y_train, y_test = train_test_split(
    images, digits.target, random_state=0
)

net = HypervolumeNetClassifier(
    SmallConvNet,
    module__channels=16,
    xi=-2,
    callbacks=[PlateauXiScheduler("steps", monitor="valid_acc", patience=6)],
    random_state=0,
).fit(X_train, y_train)
print(f"Test accuracy {net.score(X_test, y_test):.3f}, at ξ = {net.best_xi_}")

HypervolumeCurveDisplay.from_estimator(net)
plt.show()
