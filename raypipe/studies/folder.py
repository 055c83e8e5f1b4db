"""A study's folder, and the trials in it. Plain files hold all its state, so it resumes without a pickle."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from raypipe.runs import RunFailed
from raypipe.runs.folder import RunFolder
from raypipe.runs.request import MAY_CHANGE, Request
from raypipe.settings import Overlay, build, flatten, merge
from raypipe.studies.subjects import Subject
from renderers.errors import InputError
from renderers.storage import digest

RESOURCES = ("placement.device", "placement.workers", "placement.loaders")


class Stopped(RunFailed):
    """Ends a trial's training before its time."""


@dataclass(frozen=True)
class TrialFolder(RunFolder):
    @property
    def study(self) -> Path:
        return self.path.parent.parent

    @property
    def stop_file(self) -> Path:
        """Workers look for it at every step, wherever they are."""
        return self.path / "stopped"

    def heed_stop(self) -> None:
        if self.stop_file.exists():
            raise Stopped


@dataclass(frozen=True)
class Trial:
    subject: Subject
    run: TrialFolder
    preset: str
    settings: Any
    label: str = ""
    score: Callable[[RunFolder], None] | None = None  # called in the worker, after training
    base: RunFolder | None = None  # the run whose start it takes over: round 0 of a web run, or all of another
    is_base: bool = False  # then it ends after round 0

    @property
    def name(self) -> str:
        return self.run.path.name

    def request(self) -> Request:
        """With every setting, so that a stored run which differs in any is refused."""
        return Request(self.run.path, self.preset, self.settings.model_dump())

    def check(self) -> None:
        self.subject.recipes.resolve(self.subject.settings, self.request(), lambda: self.preset)


@dataclass(frozen=True)
class Study(RunFolder):
    @classmethod
    def open(
        cls, kind: str, subject: Subject, request: Request, choose_preset: Callable[[], str], *identity: object
    ) -> tuple["Study", str]:
        """The folder and the preset. The default folder is named after the settings and `identity`."""
        task, presets = subject.recipes.task, subject.recipes.presets
        if request.preset is not None and request.preset not in presets:
            raise InputError(f"There is no preset {request.preset!r}. Choose from {', '.join(presets)}.")
        asked = sorted((key, str(value)) for key, value in flatten(request.overlay) if not key.startswith(MAY_CHANGE))
        default = f"{kind}-{task}-{request.preset or 'default'}-{digest(asked, *identity)[:8]}"
        study = cls(request.folder(lambda: default))
        stored = study.stored()
        if stored and (stored["task"], stored.get("of")) != (kind, task):
            held = f"{stored['task']} {stored.get('of', 'run')}"
            raise InputError(f"{study.path} holds a {held}, not a {kind} {task}. Name another folder with --out.")
        return study, request.preset or (stored["preset"] if stored else choose_preset())

    def defaults(self, subject: Subject, preset: str) -> Overlay:
        """A study under way keeps the settings that it began with, even if its preset has changed since."""
        stored, today = self.stored(), subject.recipes.presets[preset]
        if not (stored and stored["preset"] == preset and self.has_progress()):
            return today
        was, now = (build(subject.settings, x).model_dump(mode="json") for x in (stored["settings"], today))
        return merge(today, dict(item for item in flatten(was) if item not in flatten(now)))

    def trial(self, name: str) -> TrialFolder:
        return TrialFolder(self.path / "runs" / name)

    def has_progress(self) -> bool:
        return any(RunFolder(path).has_progress() for path in self.path.glob("runs/*"))


def refuse_keys(option: str, overlay: Overlay, keys: Iterable[str], why: str) -> None:
    if found := sorted(dict(flatten(overlay)).keys() & set(keys)):
        raise InputError(f"{option} cannot set {', '.join(found)}: {why}.")
