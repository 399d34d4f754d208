"""Finds out what a failure is: its signature, its trigger, and whether it is known."""
