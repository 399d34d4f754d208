"""Decides what runs: sources of cases, profiles, modes, toggles and selection."""
