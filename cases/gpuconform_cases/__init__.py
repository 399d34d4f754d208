"""The catalogue of cases. A case is a model and its inputs; it knows nothing of modes or tolerances."""
