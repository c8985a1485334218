"""The default recipe: whatever measures best, for any mix of labels."""

from camoseg.recipes.auto.rounds import train
from camoseg.recipes.auto.settings import EARLIER_PRESETS, PRESETS
from camoseg.runs.recipe import Recipe

RECIPE = Recipe(PRESETS, train, EARLIER_PRESETS, since="student.second_look")
