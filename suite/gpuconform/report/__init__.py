"""Tells people what a store holds."""
