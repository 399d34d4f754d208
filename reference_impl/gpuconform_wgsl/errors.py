"""Why a dispatch could not be simulated."""


class SimulationError(Exception):
    pass


class InvalidShader(SimulationError):
    """The text is not WGSL, or it does not fit what it was given to run on."""


class Unsupported(SimulationError):
    """The shader uses something that the simulator lacks."""


class LimitExceeded(SimulationError):
    """The dispatch has too many invocations, or runs for too long."""
