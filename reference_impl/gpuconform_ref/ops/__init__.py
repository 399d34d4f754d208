"""The ops, a function each. Every module here is found by the registry."""
