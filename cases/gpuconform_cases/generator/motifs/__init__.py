"""The motifs. Every module here is found by itself."""
