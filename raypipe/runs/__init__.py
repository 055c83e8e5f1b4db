"""The run folder, its metrics and how they are shown."""


class RunFailed(RuntimeError):
    """A run stopped for a reason other than bad input."""
