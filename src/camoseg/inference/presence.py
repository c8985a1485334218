"""The chance that an image holds any object, from the highest logit in its map."""

import torch
from torch import Tensor

from camoseg.evaluation.evidence import HeldOutPresence
from camoseg.settings import Settings


class Calibration(Settings):
    """Platt scaling of a map's peak. The defaults give the map's highest probability."""

    slope: float = 1
    intercept: float = 0
    held_out: HeldOutPresence = HeldOutPresence()

    def log_odds(self, logits: Tensor) -> Tensor:
        """(B,) from (B, C, h, w) `stacked_logits`."""
        return self.slope * peaks(logits) + self.intercept

    def presence(self, logits: Tensor) -> float:
        """Of one image. In float64, so that sure images do not all tie at 1."""
        return float(torch.sigmoid(self.log_odds(logits).double()))


def peaks(logits: Tensor) -> Tensor:
    """(B,) from (B, C, h, w) `stacked_logits`."""
    return logits[:, 0].amax(dim=(1, 2))
