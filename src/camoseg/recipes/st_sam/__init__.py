"""ST-SAM: SAM-Driven Self-Training Framework for Semi-Supervised Camouflaged Object Detection."""

from camoseg.recipes.st_sam.phases import train
from camoseg.recipes.st_sam.settings import PRESETS
from camoseg.runs.recipe import Recipe

RECIPE = Recipe(PRESETS, train)
