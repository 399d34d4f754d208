"""Traces the failure of a whole graph to a few nodes, and to one rewrite of the optimiser."""
