"""Listing, reading and writing the objects that local paths stand in for."""

import functools
import logging
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pyarrow import fs

from raypipe.s3.paths import address_of, key_of
from renderers.errors import InputError
from renderers.storage import atomic_write

log = logging.getLogger(__name__)

THREADS = 32
RECORD = re.compile(r"\.[^/]+\.[0-9a-f]+\.npy")  # a label table's, which travels although its name is hidden

Listing = dict[str, fs.FileInfo]  # by name within a folder


def service() -> tuple[str | None, str | None]:
    """The endpoint and the region."""
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    return endpoint, os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")


@functools.cache
def filesystem(endpoint: str | None, region: str | None) -> fs.S3FileSystem:
    """The AWS SDK finds the credentials."""
    return fs.S3FileSystem(endpoint_override=endpoint, region=region)


@contextmanager
def _asking(path: Path) -> Iterator[fs.S3FileSystem]:
    try:
        yield filesystem(*service())
    except FileNotFoundError:
        raise
    except OSError as error:
        raise InputError(
            f"{address_of(path)} cannot be reached ({error}). Check the bucket's name, AWS_ENDPOINT_URL, AWS_REGION "
            "and the credentials."
        ) from error


def find(path: Path) -> fs.FileInfo | None:
    with _asking(path) as s3:
        info = s3.get_file_info(key_of(path))
    return info if info.is_file else None


def listing(folder: Path, *, recursive: bool = True, hidden: bool = False) -> Listing:
    """The objects under a folder: those that are hidden or in a hidden folder, such as `..`, or else the others."""
    with _asking(folder) as s3:
        found = s3.get_file_info(fs.FileSelector(key_of(folder), allow_not_found=True, recursive=recursive))
    named = {info.path.removeprefix(key_of(folder)).lstrip("/"): info for info in found if info.is_file}
    return {name: info for name, info in named.items() if _is_hidden(name) == hidden}


def _is_hidden(name: str) -> bool:
    folder, _, file = name.rpartition("/")
    return "/." in f"/{folder}" or (file.startswith(".") and not RECORD.fullmatch(file))


def put(path: Path, content: bytes) -> None:
    """In one write, because pyarrow publishes whatever a stream holds when an exception closes it."""
    with _asking(path) as s3, s3.open_output_stream(key_of(path), compression=None) as stream:
        stream.write(content)


def delete(path: Path) -> None:
    with suppress(FileNotFoundError), _asking(path) as s3:
        s3.delete_file(key_of(path))


def delete_folder(folder: Path) -> None:
    with suppress(FileNotFoundError), _asking(folder) as s3:
        s3.delete_dir(key_of(folder))


def get(path: Path, info: fs.FileInfo | None) -> None:
    """Make `path` what its object is, or remove it if there is none. It takes the object's time."""
    if info is None:
        if path.is_file():
            path.unlink(missing_ok=True)
        return
    if _is_current(path, info):
        return
    try:
        with _asking(path) as s3, s3.open_input_file(key_of(path)) as file:
            content = file.read_buffer()  # in one request, so that it is all of one version
    except FileNotFoundError:
        return get(path, None)
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path) as partial:
        partial.write_bytes(content)
        os.utime(partial, ns=(info.mtime_ns, info.mtime_ns))


def _is_current(path: Path, info: fs.FileInfo) -> bool:
    return path.is_file() and (path.stat().st_size, path.stat().st_mtime_ns) == (info.size, info.mtime_ns)


def get_folder(folder: Path, objects: Mapping[str, fs.FileInfo], wanted: Callable[[str], bool] = bool) -> None:
    """Bring the `wanted` objects, and remove every visible file that is not among `objects`."""
    for name in local_files(folder).keys() - objects.keys():
        (folder / name).unlink(missing_ok=True)
        for parent in Path(name).parents[:-1]:
            with suppress(OSError):
                (folder / parent).rmdir()
    if names := [name for name in objects if wanted(name) and not _is_current(folder / name, objects[name])]:
        megabytes = sum(objects[name].size for name in names) / 1e6
        log.info(f"Copying {len(names):,} file(s), {megabytes:,.1f} MB, from {address_of(folder)}")
        each(lambda name: get(folder / name, objects[name]), names)


def local_files(folder: Path) -> dict[str, os.stat_result]:
    """The visible ones, by name within the folder."""
    found = {}
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        for path in (Path(parent, name) for name in files if not _is_hidden(name)):
            with suppress(FileNotFoundError):
                found[path.relative_to(folder).as_posix()] = path.stat()
    return found


def each(request: Callable[[Any], None], items: Iterable[Any]) -> None:
    """Requests overlap, and Ctrl-C cuts none of them short."""
    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(request, items))
