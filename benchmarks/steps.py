"""One training step of each paper's method, against the same work in plain float32 PyTorch.

Usage: steps.py [PRECISION]
"""

import copy
import sys
import time
from collections.abc import Callable

import numpy as np
import torch
from measuring import DATA
from torch.nn import functional
from torch.utils.data import default_collate

from camoseg.dataset.loading import load_dataset
from camoseg.networks.layers import normalise
from camoseg.recipes import fcl_cod, st_sam
from camoseg.recipes.fcl_cod.adaptation import Adaptation
from camoseg.recipes.st_sam.losses import total_loss
from camoseg.runtime import hub
from camoseg.runtime.hardware import Hardware
from camoseg.students.building import build_student
from camoseg.teacher.models import load_sam
from camoseg.training.optimiser import new_optimiser

TIMED = 3


def seconds(loss: Callable[[], torch.Tensor], optimiser: torch.optim.Optimizer) -> float:
    times = []
    for _ in range(TIMED + 1):
        start = time.perf_counter()
        optimiser.zero_grad()
        (value := loss()).backward()
        optimiser.step()
        value.item()
        times.append(time.perf_counter() - start)
    return min(times[1:])  # the first warms up


def st_sam_step(hardware: Hardware) -> tuple[float, float]:
    settings = st_sam.RECIPE.presets["small"]
    ours = build_student(settings.student).new_trainable().to(hardware.device)
    shape = settings.fit.batch_size, 3, settings.student.size, settings.student.size
    pixels = torch.randint(256, shape, dtype=torch.uint8, device=hardware.device)
    target = (pixels[:, :1] > 127).float()

    def loss(network: torch.nn.Module, autocast: torch.autocast) -> torch.Tensor:
        with autocast:
            outputs = network(pixels)
        return total_loss(outputs, target, torch.ones_like(target), 1, settings.loss)

    plain = copy.deepcopy(ours)
    plain.encoder.forward = lambda images: [m.contiguous() for m in plain.encoder.model(images)]
    float32 = Hardware(hardware.device, "float32")
    return (
        seconds(
            lambda: loss(ours, hardware.training_autocast()), new_optimiser(ours, settings.fit)
        ),
        seconds(
            lambda: loss(plain, float32.training_autocast()), torch.optim.Adam(plain.parameters())
        ),
    )


def fcl_cod_step(hardware: Hardware) -> tuple[float, float]:
    """The plain step has the stock model, without adapters: only its qkv biases learn."""
    from transformers import Sam2Model

    settings, data = fcl_cod.RECIPE.presets["small"], DATA / "camo/train"
    samples = load_dataset(data / "small.txt", data / "boxes.json").train
    ours = Adaptation(samples, settings, hardware)
    item = default_collate([ours.data.item(0, np.random.default_rng(0))])
    batch = {name: value.to(hardware.device) for name, value in item.items()}

    def loss() -> torch.Tensor:
        with hardware.training_autocast():
            return ours.loss(batch)

    folder, size = hub.fetch(settings.teacher.model), ours.sam.encoder.size
    stock, _ = load_sam(folder, size)
    stock.vision_encoder = hub.load_pretrained(Sam2Model, folder).vision_encoder
    stock.backbone_feature_sizes = [[size // stride] * 2 for stride in (4, 8, 16)]
    stock.to(hardware.device).requires_grad_(False)
    biases = [b.attn.qkv.bias.requires_grad_() for b in stock.vision_encoder.backbone.blocks]

    def stock_pass(view: str) -> torch.Tensor:
        boxes = batch["boxes_xyxy"]
        return stock(normalise(batch[view]), input_boxes=boxes, multimask_output=False).pred_masks

    def plain_loss() -> torch.Tensor:
        with torch.no_grad():
            anchor = stock_pass("weak")
        return sum(functional.mse_loss(stock_pass(view), anchor) for view in ("weak", "strong"))

    return (
        seconds(loss, torch.optim.Adam(ours.sam.adapters.parameters(), fused=True)),
        seconds(plain_loss, torch.optim.Adam(biases)),
    )


if __name__ == "__main__":
    chosen = Hardware.detect("auto", *sys.argv[1:])
    for name, step in (("ST-SAM", st_sam_step), ("FCL-COD, stage 1", fcl_cod_step)):
        ours, plain = step(chosen)
        print(f"{name} on {chosen}: {ours:.2f} s, plain {plain:.2f} s, {plain / ours:.2f} times")
