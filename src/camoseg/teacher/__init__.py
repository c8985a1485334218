"""Segment Anything, as the teacher."""
