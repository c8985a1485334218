"""Scoring predictions against true masks."""
