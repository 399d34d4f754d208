"""Decides whether outputs are right: `rules` for one op, `bounds` for a graph, `compare` for the verdict."""
