"""Examines a user's model on a target and, if it fails, looks for a known fault and a way out."""
