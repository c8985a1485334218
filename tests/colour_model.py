"""A model that needs no training: red is a crack and green is a pit. Dim colours are not cores."""

import numpy as np
import torch
from made import rectangle

import camoseg
from camoseg.inference.model_folder import Model, save_model
from camoseg.inference.separation import ObjectRules
from camoseg.students.building import StudentSettings, build_student

SIZE_HW = (64, 64)
CRACKS = rectangle(4, 4, 24, 14, SIZE_HW), rectangle(24, 4, 44, 14, SIZE_HW)  # they touch
PIT = rectangle(30, 40, 42, 52, SIZE_HW)


class ByColour(torch.nn.Module):
    def __init__(self, has_classes=True):
        super().__init__()
        self.has_classes, self.gain = has_classes, torch.nn.Parameter(torch.tensor(8.0))

    def forward(self, pixels):
        colours = self.gain * pixels[:, :2]
        level = colours.amax(dim=1, keepdim=True)
        outputs = {"logits": level / 4, "cores": level - 12}
        return outputs | {"classes": colours} if self.has_classes else outputs


def colour_model(folder, class_names=("crack", "pit")):
    network = ByColour(len(class_names) > 1)
    student = build_student(StudentSettings(network="own", size=64), network)
    rules = ObjectRules(class_names=class_names, has_cores=True, core_level=0.5)
    save_model(folder, Model(student, student.new_trainable(), SIZE_HW, rules=rules))
    return camoseg.load(folder, precision="float32", network=network)


def tile(*, cracks=True, pit=True):
    pixels = np.zeros((*SIZE_HW, 3), np.uint8)
    if cracks:
        pixels[CRACKS[0] | CRACKS[1], 0] = 255
        pixels[4:14, 23:25, 0] = 180
    if pit:
        pixels[PIT, 1] = 250
    return pixels
