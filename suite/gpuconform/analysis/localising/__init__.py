"""Finds the nodes that make a whole model wrong, or shows that its difference is only rounding."""
