"""The families, grouped as the ops are. Every module here is found by the catalogue."""
