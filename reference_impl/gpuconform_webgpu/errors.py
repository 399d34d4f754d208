"""What keeps a runtime from starting."""


class NoAdapter(Exception):
    """There is no usable WebGPU adapter."""


class FeatureError(ValueError):
    """A list of feature names that cannot be honoured as written."""
