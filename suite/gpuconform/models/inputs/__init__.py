"""The sets of inputs that a user's model is checked on."""
