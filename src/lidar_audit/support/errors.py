"""The errors that a user can act on."""


class InputError(ValueError):
    """Bad input. The message is one line that names the file or setting, and the cause."""


class TrainingDivergedError(RuntimeError):
    """The loss or its gradient stopped being a finite number."""
