"""The local path that stands in for an s3:// address.

It ends in `AREA/s3:/bucket/key`, so any process can tell the address from the path alone.
"""

import os
import re
from pathlib import Path

from renderers.errors import InputError
from renderers.storage import cache_folder

SCHEME = "s3:"  # the first part of `Path("s3://bucket/key")`
COPIES, WORKING = "copies", "working"  # of what is only read, and of runs that are trained


def shared_folder(name: str) -> Path:
    """A folder under $RAYPIPE_SHARED, by default the cache, for what the driver makes and every node reads."""
    return Path(os.environ.get("RAYPIPE_SHARED") or cache_folder("")).expanduser().resolve() / name


def is_address(path: Path) -> bool:
    return bool(path.parts and re.fullmatch(r"[A-Za-z][A-Za-z0-9+]+:", path.parts[0]))


def stand_in(path: Path, area: str = COPIES) -> Path:
    """A local path stands for itself."""
    if not is_address(path):
        return path
    scheme, *names = path.parts
    if scheme.lower() != SCHEME or not names or ".." in names:
        raise InputError(f"{scheme}//{'/'.join(names)} cannot be used here. Give a local path or s3://BUCKET/KEY.")
    return shared_folder(area).joinpath(SCHEME, *names)


def stands_in(path: Path, area: str) -> bool:
    return f"/{area}/{SCHEME}/" in path.as_posix()


def key_of(path: Path) -> str:
    """With its bucket, as pyarrow takes it."""
    return path.as_posix().rpartition(f"/{SCHEME}/")[2]


def address_of(path: Path) -> str:
    """The path as the user would write it."""
    return f"{SCHEME}//{key_of(path)}" if stands_in(path, COPIES) or stands_in(path, WORKING) else str(path)


def with_addresses(message: str) -> str:
    if f"/{SCHEME}/" in message:
        for area in (COPIES, WORKING):
            message = message.replace(f"{shared_folder(area)}/{SCHEME}/", f"{SCHEME}//")
    return message
