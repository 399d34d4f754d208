"""The nightly matrix: many cells that make one run, and the join that judges it as a whole."""
