"""Draws graphs from pieces of the catalogue and from near misses of what optimisers rewrite."""
