"""Puts faults into a target, one at a time, and measures how many of them a run catches."""
