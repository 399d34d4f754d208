"""Puts the layers in order. `stages` is the whole flow."""
