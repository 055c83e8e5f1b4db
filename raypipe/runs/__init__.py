"""The run folder, its metrics and progress, its mirror in a bucket, and local copies of inputs."""

from renderers.storage import FULL_DISK


class RunFailed(RuntimeError):
    """A run stopped for a reason other than bad input."""


def is_full_disk(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in FULL_DISK


def explain(error: BaseException) -> str:
    if isinstance(error, OSError) and is_full_disk(error):
        return (
            f"{error.filename or 'A file'} cannot be written: {error.strerror}. What was saved before is intact. "
            "Free some space, and run the same command again."
        )
    return str(error)
