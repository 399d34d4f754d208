"""Graphs whose id spells them out in full, so that it replays them whatever becomes of the generator."""
