"""The oracle: what a model should give, from onnxruntime's CPU provider and a second opinion."""
