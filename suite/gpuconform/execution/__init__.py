"""Runs trials and gives their statuses. Only the executor runs anything, and the judge is pure."""
