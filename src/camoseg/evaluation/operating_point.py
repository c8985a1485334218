"""Choose a threshold of presence for a wanted miss rate, and say what it costs."""

import math
from bisect import bisect_left, bisect_right
from dataclasses import dataclass

import numpy as np
from scipy import special

from camoseg.errors import CamosegError
from camoseg.evaluation.evidence import HeldOutPresence
from camoseg.evaluation.intervals import Estimate, rate
from camoseg.progress import counted

_SURE = 1e-15  # keeps log-odds finite


@dataclass(frozen=True)
class OperatingPoint:
    """An image fails if its presence is at least `least_presence`, and otherwise passes."""

    miss_rate: float  # that was asked for
    least_presence: float
    held_out: HeldOutPresence

    @classmethod
    def for_miss_rate(cls, held_out: HeldOutPresence, miss_rate: float) -> "OperatingPoint":
        """A new image falls under the kth lowest of n held-out images with a chance of k / (n + 1).

        That fixes the highest threshold. It is then lowered as far as costs no false alarm, since
        nobody wants misses for their own sake.
        """
        if not 0 < miss_rate < 1:
            raise CamosegError(f"--miss-rate is {miss_rate}. Give a share, such as 0.05 for 5%.")
        objects, empties = held_out.objects, held_out.empties
        if not objects:
            raise CamosegError(
                "--miss-rate needs held-out images with an object, and this model has none. Train "
                f"it again with the auto recipe and {needed_for(miss_rate):,} or more labelled "
                "images, or choose a --threshold yourself. If compress made it, use the original, "
                "or compress it into a new --out with more unlabelled IMAGES."
            )
        highest = objects[max(math.floor(miss_rate * (len(objects) + 1) + 1e-9), 1) - 1]
        if not (passing := bisect_left(empties, highest)):
            return cls(miss_rate, min(highest, 0.5), held_out)
        gap = empties[passing - 1], objects[bisect_right(objects, empties[passing - 1])]
        middle = special.expit(special.logit(np.clip(gap, _SURE, 1 - _SURE)).mean())
        return cls(miss_rate, float(np.clip(middle, np.nextafter(gap[0], 1), gap[1])), held_out)

    @property
    def is_promised(self) -> bool:
        """Whether enough images were held out to keep the average miss rate within the asked."""
        return len(self.held_out.objects) >= needed_for(self.miss_rate)

    @property
    def misses(self) -> Estimate:
        return rate(self._missed, len(self.held_out.objects))

    @property
    def false_alarms(self) -> Estimate | None:
        """None if no empty image was held out."""
        return rate(self._flagged, len(self.held_out.empties)) if self.held_out.empties else None

    @property
    def _missed(self) -> int:
        return bisect_left(self.held_out.objects, self.least_presence)

    @property
    def _flagged(self) -> int:
        return len(self.held_out.empties) - bisect_left(self.held_out.empties, self.least_presence)

    def __str__(self) -> str:
        objects, wanted = len(self.held_out.objects), f"{100 * self.miss_rate:.3g}%"
        rule = (
            "An image fails if its presence, the chance that it holds an object, is "
            f"{self.least_presence:.6g} or more."
        )
        misses = (
            f"That misses {self._missed:,} of {counted(objects, 'held-out image')} with an object. "
        )
        if self.is_promised:
            misses += f"On new images like those, expect to miss at most {wanted} on average"
        else:
            misses += (
                f"Those are too few to promise {wanted}, which takes "
                f"{needed_for(self.miss_rate):,}. Expect to miss up to {1 / (objects + 1):.0%}"
            )
        misses += f", and with bad luck {self.misses.high:.0%}."
        if self.held_out.is_second_hand:
            misses += (
                " That may be too hopeful, since this small model's original had learned those "
                "images. Predict some known bad parts, and count how many pass."
            )
        return f"{rule}\n{misses}\n{self._cost()}"

    def _cost(self) -> str:
        advice = "Train with --empty images to measure false alarms"
        if (alarms := self.false_alarms) is None:
            return f"The cost in false alarms is unknown. {advice}."
        are_crops = self.held_out.empties_are_crops
        noun = "held-out background crop" if are_crops else "held-out empty image"
        cost = (
            f"The cost is about {alarms.mean:.0%} false alarms ({alarms.low:.0%} to "
            f"{alarms.high:.0%}): {self._flagged:,} of "
            f"{counted(len(self.held_out.empties), noun)} would fail."
        )
        return f"{cost} {advice} on whole images." if are_crops else cost


def needed_for(miss_rate: float) -> int:
    """The fewest held-out images with an object that can promise a miss rate."""
    return max(math.ceil(1 / miss_rate - 1e-9) - 1, 1)
