"""Interactive labelling: the label store, SAM's outlines, proposals, and the local page."""
