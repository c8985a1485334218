"""FCL-COD: Weakly Supervised Camouflaged Object Detection with Frequency-aware and Contrastive
Learning."""

from camoseg.recipes.fcl_cod.settings import EARLIER_PRESETS, PRESETS
from camoseg.recipes.fcl_cod.stages import train
from camoseg.runs.recipe import Recipe

RECIPE = Recipe(PRESETS, train, EARLIER_PRESETS)
