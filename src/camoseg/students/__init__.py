"""The student that a recipe trains, built from its settings and pretrained weights."""
