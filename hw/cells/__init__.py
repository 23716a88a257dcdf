"""Cells with portable bodies that a platform may replace with tuned primitives."""
