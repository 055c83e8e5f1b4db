"""Files and folders, local or behind any URI that fsspec or pyarrow knows."""

import os
import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Literal, TypeVar

import fsspec
import pyarrow.fs
from fsspec.implementations.arrow import ArrowFSWrapper
from fsspec.implementations.local import LocalFileSystem

from raypipe.s3 import objects
from renderers.errors import InputError
from renderers.images import IMAGE_SUFFIXES

REMOTE_THREADS = 32

Item = TypeVar("Item")
Result = TypeVar("Result")


class S3(ArrowFSWrapper):
    """It pickles as its arguments, so that a process keeps one client and its connections for all that it is sent."""

    def __init__(self, endpoint: str | None, region: str | None) -> None:
        super().__init__(objects.filesystem(endpoint, region))


@dataclass(frozen=True)
class Location:
    """An absolute path on a file system. It pickles, and prints as the user would write it."""

    filesystem: fsspec.AbstractFileSystem
    path: str

    @classmethod
    def of(cls, text: str) -> "Location":
        if "://" not in text:
            return cls(LocalFileSystem(), Path(text).expanduser().absolute().as_posix())
        if re.match(r"s3://[^/@?]+(/|$)(?!.*(\?\w+=|::))", text):  # no credentials, options or archive of its own
            return cls(S3(*objects.service()), text.removeprefix("s3://").rstrip("/"))
        try:
            return cls(*fsspec.url_to_fs(text))
        except Exception as error:  # Each file system has errors of its own.
            reason = error
        try:
            # pyarrow reaches S3, GCS and HDFS without the extra packages that fsspec needs for them.
            filesystem, path = pyarrow.fs.FileSystem.from_uri(text)
        except (OSError, pyarrow.ArrowException):
            raise InputError(f"{text} cannot be opened ({reason}). Check the address.") from reason
        return cls(ArrowFSWrapper(filesystem), path)

    def __str__(self) -> str:
        return self.path if self.is_local else self.filesystem.unstrip_protocol(self.path)

    def __truediv__(self, name: str) -> "Location":
        if "://" in name:
            return Location.of(name)
        path = posixpath.join(self.path, name)
        # Object stores and archives take `..` for a name.
        return Location(self.filesystem, posixpath.normpath(path) if "./" in name and not self.is_local else path)

    @property
    def is_local(self) -> bool:
        return isinstance(self.filesystem, LocalFileSystem)

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def suffix(self) -> str:
        return _suffix(self.path)

    @property
    def parent(self) -> "Location":
        return Location(self.filesystem, posixpath.dirname(self.path))

    def exists(self) -> bool:
        return self.is_folder() or self.filesystem.exists(self.path)

    def is_folder(self) -> bool:
        return Path(self.path).is_dir() if self.is_local else self.filesystem.isdir(self.path)

    def open(self, mode: Literal["rb"] = "rb") -> BinaryIO:
        return Path(self.path).open(mode) if self.is_local else self.filesystem.open(self.path, mode)

    def read_bytes(self) -> bytes:
        return Path(self.path).read_bytes() if self.is_local else self.filesystem.cat_file(self.path)

    def check_service(self) -> None:
        """Raises OSError if S3 itself does not answer."""
        if isinstance(self.filesystem, S3):
            self.filesystem.exists(self.parent.path)

    def read_lines(self) -> list[str]:
        """A short text file's stripped lines, without empty ones at the end."""
        try:
            return [line.strip() for line in self.read_bytes().decode("utf-8-sig").rstrip().splitlines()]
        except (OSError, UnicodeDecodeError) as error:
            raise InputError(f"{self} cannot be read ({error}). It must be a UTF-8 text file.") from error

    def matches(self) -> list["Location"]:
        """This file or folder, or else whatever the path matches as a glob; never nothing."""
        found = [self.path] if self.exists() else sorted(self.filesystem.glob(self.path))
        if not found:
            raise InputError(f"{self} does not exist. Check the path.")
        return [Location(self.filesystem, path) for path in found]

    def children(self) -> tuple[list[str], list[str]]:
        """The sorted names of the visible folders and files in this folder."""
        _, folders, files = next(self._walk(), ("", [], []))
        return sorted(folders), sorted(files)

    def images(self) -> list[str]:
        """The sorted relative paths of the visible image files at any depth."""
        found = []
        for parent, _, files in self._walk():
            inner = parent[len(self.path) :].strip("/")
            prefix = f"{inner}/" if inner else ""
            found += [prefix + name for name in files if _suffix(name) in IMAGE_SUFFIXES]
        return sorted(found)

    def _walk(self) -> Iterator[tuple[str, list[str], list[str]]]:
        # fsspec's local walk would stat every file, and not follow links.
        walk = os.walk(self.path, followlinks=True) if self.is_local else self.filesystem.walk(self.path)
        for parent, folders, files in walk:
            folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
            yield parent, folders, [name for name in files if not name.startswith(".")]

    def each(self, request: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """The answers to requests of this file system, in order. Remote requests overlap."""
        if self.is_local or len(items) < 2:
            return [request(item) for item in items]
        with ThreadPoolExecutor(REMOTE_THREADS) as pool:
            return list(pool.map(request, items))


def _suffix(name: str) -> str:
    return name[name.rfind(".") :].lower()
