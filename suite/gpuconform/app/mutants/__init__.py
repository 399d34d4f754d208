"""Injects each fault into the reference, and measures how many of them the suite catches."""
