"""How far outputs may be off: `rules` for one op, `bounds` for a graph, and `compare` to hold them to it."""
