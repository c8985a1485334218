"""ST-SAM: SAM-Driven Self-Training Framework for Semi-Supervised Camouflaged Object Detection."""

from camoseg.recipes.st_sam.phases import train
from camoseg.recipes.st_sam.settings import EARLIER_PRESETS, PRESETS
from camoseg.runs.recipe import Recipe

RECIPE = Recipe(PRESETS, train, EARLIER_PRESETS)
