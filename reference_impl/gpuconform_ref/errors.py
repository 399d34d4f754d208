"""The ways in which the reference refuses work."""


class Refusal(Exception):
    """A refusal that the executor prefixes with the node that caused it."""


class Unsupported(Refusal):
    """The model is valid, but the reference does not implement it."""


class MissingCapability(Unsupported):
    """The reference implements it, but this device or its limits cannot run it."""


class InvalidModel(Refusal):
    """The model or its inputs break the ONNX specification."""


def require(condition: object, problem: str) -> None:
    if not condition:
        raise InvalidModel(problem)
