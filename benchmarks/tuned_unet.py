"""What a user would do without camoseg: tune a pretrained U-Net-like network on the masks alone.

The network is the `pyramid` student, on ConvNeXt-T. It learns for a given time, from the same
flipped, turned and recoloured crops as the fine decoder. This prints its IoU on the test images.
"""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from defaults import ROWS
from measuring import CLOCK, DATA
from PIL import Image
from torch import Tensor, nn
from torch.utils.data import default_collate

from camoseg import evaluate
from camoseg.dataset.loading import load_dataset
from camoseg.imaging.images import ImageFile, inspect_image
from camoseg.imaging.views import View
from camoseg.networks.layers import resize
from camoseg.students.building import StudentSettings, build_student
from camoseg.training.crops import random_crop
from camoseg.training.loop import warm_cosine
from camoseg.training.losses import pooled_bce_iou
from camoseg.training.optimiser import FitSettings, new_optimiser
from camoseg.training.targets import Target

FIELDS = [name for name, row in ROWS.items() if row[0].startswith("fields") and "masks" in name]
SIZE_HW = 448, 448
FIT = FitSettings(learning_rate=2e-3, encoder_rate_share=0.05)


def pixels(image: ImageFile) -> Tensor:
    return torch.from_numpy(View(image, SIZE_HW).pixels()).permute(2, 0, 1)


def tuned(images: Path, masks: Path, seconds: int) -> nn.Module:
    examples = [
        ({"pixels": pixels(s.image)}, torch.tensor(Target.from_mask(s.mask(), SIZE_HW).mask)[None])
        for s in load_dataset(images, masks).train
        if s.is_true
    ]
    student = build_student(StudentSettings.usual("pyramid"))
    network, random, clock = student.new_trainable(), np.random.default_rng(0), getattr(time, CLOCK)
    optimiser = new_optimiser(network, FIT, student.pretrained_parts)
    rate, start = warm_cosine(FIT.learning_rate, seconds), clock()
    while (spent := int(clock() - start)) < seconds:
        chosen = random.integers(len(examples), size=FIT.batch_size)
        inputs, target = default_collate([random_crop(*examples[n], random) for n in chosen])
        logits = resize(network(**inputs)["logits"], target.shape[2:])
        optimiser.zero_grad()
        pooled_bce_iou(logits, target, torch.ones_like(target)).backward()
        for group in optimiser.param_groups:
            group["lr"] = rate(spent) * group["lr_scale"]
        optimiser.step()
    return network.eval()


@torch.no_grad()
def iou(network: nn.Module, test: Path) -> float:
    with TemporaryDirectory() as found:
        for image in map(inspect_image, (test / "images").iterdir()):
            logits = resize(network(pixels(image)[None])["logits"], image.size_hw)
            Image.fromarray(logits[0, 0].numpy() > 0).save(Path(found, f"{image.path.stem}.png"))
        return evaluate(found, test / "masks").iou


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("row", choices=FIELDS)
    parser.add_argument("--seconds", type=int, required=True, help="as `defaults.py` took")
    given = parser.parse_args()
    folder, masks = DATA / ROWS[given.row][0], ROWS[given.row][1]
    torch.manual_seed(0)
    network = tuned(folder / "train/images", folder / "train" / masks, given.seconds)
    print(f"{given.row}: IoU {iou(network, folder / 'test'):.3f} after {given.seconds} s")


if __name__ == "__main__":
    main()
