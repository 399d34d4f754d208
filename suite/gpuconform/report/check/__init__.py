"""What `check` prints and writes."""
