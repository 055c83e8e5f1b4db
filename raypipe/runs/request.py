"""From what a training command was given to the run's folder and settings."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from raypipe.runs.folder import RunFolder, lasting, runs_root
from raypipe.s3.paths import WORKING, stand_in, stands_in
from raypipe.settings import Overlay, S, Settings, build, flatten
from renderers.errors import InputError
from renderers.storage import digest

MAY_CHANGE = "placement."


@dataclass(frozen=True)
class Request:
    out: Path | None = None
    preset: str | None = None
    overlay: Overlay = field(default_factory=dict)
    claim: Callable[[Path], None] | None = None  # gets a run in a bucket into its working folder

    def folder(self, default_name: Callable[[], str]) -> Path:
        """Where the run is, or its working folder if that is in a bucket."""
        named = self.out or runs_root() / default_name()
        folder = lasting(stand_in(named, WORKING).expanduser().resolve())
        if self.claim and stands_in(folder, WORKING):
            self.claim(folder)
        return folder


@contextmanager
def claiming(request: Request) -> Iterator[Request]:
    """Once the request's folder is known, and until the end of the block, a run in a bucket is mirrored."""
    with ExitStack() as stack:

        def claim(folder: Path) -> None:
            from raypipe.runs.mirror import mirrored

            stack.enter_context(mirrored(folder))

        yield replace(request, claim=claim)


@dataclass(frozen=True)
class Recipes:
    """A task's name, and its presets as overlays."""

    task: str
    presets: Mapping[str, Overlay]
    adapt: Callable[[Overlay, Overlay], Overlay] = lambda preset, asked: {}  # what a request implies for a preset

    def resolve(self, kind: type[S], request: Request, choose_preset: Callable[[], str]) -> tuple[RunFolder, str, S]:
        """The folder, preset and settings. A run under way keeps its own, and refuses different ones."""
        if request.preset is not None and request.preset not in self.presets:
            raise InputError(f"There is no preset {request.preset!r}. Choose from {', '.join(self.presets)}.")
        run = RunFolder(request.folder(lambda: self._default_name(kind, request)))
        stored = run.stored()
        if stored and "of" in stored:
            raise InputError(f"{run.path} holds a comparison or a sweep. Name another folder with --out.")
        if stored is None or not run.has_progress():
            preset = request.preset or choose_preset()
            chosen = self.presets[preset]
            return run, preset, build(kind, chosen, self.adapt(chosen, request.overlay), request.overlay)
        if stored["task"] != self.task:
            raise InputError(f"{run.path} holds a {stored['task']} run. Name another folder.")
        before, settings = build(kind, stored["settings"]), build(kind, stored["settings"], request.overlay)
        old, new = {"preset": stored["preset"], **_fixed(before)}, _fixed(settings)
        new["preset"] = request.preset or stored["preset"]
        changes = [f"\n  {key}: {old[key]} -> {new[key]}" for key in old if old[key] != new[key]]
        if changes:
            raise InputError(
                f"{run.path} holds a run with other settings:{''.join(changes)}\n"
                "Leave these as they were to resume it, or name another folder with --out."
            )
        return run, stored["preset"], settings

    def config(self, preset: str, settings: Settings, classes: Sequence[str], inputs: dict[str, str]) -> Overlay:
        """What a run's config.yaml holds."""
        described = {"task": self.task, "preset": preset, "classes": list(classes), "inputs": inputs}
        return described | {"settings": settings.model_dump(mode="json")}

    def _default_name(self, kind: type[S], request: Request) -> str:
        """Named after what was asked for, so that the same command finds it again."""
        asked = dict(flatten(request.overlay))
        settings = build(kind, self.presets[request.preset or "cpu"], request.overlay)
        values = sorted((key, value) for key, value in _fixed(settings).items() if key in asked)
        return f"{self.task}-{request.preset or 'default'}-{digest(values)[:8]}"


def _fixed(settings: Settings) -> Overlay:
    return {key: value for key, value in flatten(settings.model_dump(mode="json")) if not key.startswith(MAY_CHANGE)}
