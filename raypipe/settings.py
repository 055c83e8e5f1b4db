"""Typed settings: plain data that refuses unknown keys, built up from overlays."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args

import pydantic
import yaml

from raypipe.s3.paths import address_of, stand_in
from renderers.errors import InputError
from renderers.plain_yaml import parse_yaml

Overlay = dict[str, Any]
# An s3:// address is held as the path of its local copy, and stored as the address.
AbsolutePath = Annotated[
    Path,
    pydantic.AfterValidator(lambda path: stand_in(path).expanduser().resolve()),
    pydantic.PlainSerializer(address_of, when_used="json"),
]
Share = Annotated[float, pydantic.Field(ge=0, le=1)]


class Settings(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


S = TypeVar("S", bound=Settings)


def merge(*overlays: Mapping[str, Any]) -> Overlay:
    """Later values win. A dotted key stands for nested ones."""
    merged: Overlay = {}
    for overlay in overlays:
        for key, value in flatten(overlay):
            *parents, name = key.split(".")
            level = merged
            for parent in parents:
                if not isinstance(level.get(parent), dict):
                    level[parent] = {}
                level = level[parent]
            level[name] = value
    return merged


def flatten(overlay: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in overlay.items():
        if isinstance(value, Mapping):
            yield from ((f"{key}.{inner}", leaf) for inner, leaf in flatten(value))
        else:
            yield str(key), value


def named_paths(settings: Settings) -> Iterator[tuple[str, Path]]:
    """Each path among the settings, with its key."""
    for key, value in flatten(settings.model_dump()):
        yield from ((key, each) for each in (value if isinstance(value, tuple) else [value]) if isinstance(each, Path))


def build(kind: type[S], *overlays: Mapping[str, Any]) -> S:
    try:
        return kind.model_validate(merge(*overlays))
    except pydantic.ValidationError as error:
        raise InputError("\n".join(_explain(kind, problem) for problem in error.errors())) from error


def _explain(kind: Any, problem: Any) -> str:
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] == "extra_forbidden":
        for parent in problem["loc"][:-1]:
            section = kind.model_fields[parent].annotation
            kind = next(each for each in (*get_args(section), section) if hasattr(each, "model_fields"))
        return f"{key} is not a setting. The keys at that level are: {', '.join(kind.model_fields)}."
    message = problem["msg"].removeprefix("Value error, ").removesuffix(".")
    if isinstance(problem["input"], dict):
        return f"{key or 'settings'}: {message}."
    return f"{key} = {problem['input']!r}: {message}."


def read_yaml(path: Path) -> Overlay:
    try:
        content = parse_yaml(path.read_bytes())
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"{path}: cannot be read as YAML. {error}") from error
    if not isinstance(content, dict | None):
        raise InputError(f"{path}: should hold `key: value` lines.")
    return content or {}


def parse_assignments(assignments: list[str]) -> Overlay:
    """`key=value` pairs from the command line, with YAML values."""
    overlay = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not (key and equals):
            raise InputError(f"--set {assignment}: write it as key=value, such as training.batch=64.")
        try:
            overlay[key.strip()] = parse_yaml(value)
        except yaml.YAMLError as error:
            raise InputError(f"--set {assignment}: the value is not YAML. {error}") from error
    return overlay
