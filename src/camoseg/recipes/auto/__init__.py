"""The default recipe: whatever measures best, for any mix of labels."""

from camoseg.recipes.auto.rounds import train
from camoseg.recipes.auto.settings import PRESETS
from camoseg.runs.recipe import Recipe

RECIPE = Recipe(PRESETS, train)
