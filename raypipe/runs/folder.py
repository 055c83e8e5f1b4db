"""A run's folder. Nothing in it names its own location, so it can be moved."""

import json
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock
import yaml

from raypipe.runs.changes import changed_inputs
from raypipe.s3.paths import is_address
from raypipe.settings import Overlay, read_yaml
from renderers.errors import InputError
from renderers.permits import revoke_permits
from renderers.storage import atomic_write

FORMAT = 1
LOCK = ".lock"


def runs_root() -> Path:
    """A folder, or an s3:// address."""
    root = Path(os.environ.get("RAYPIPE_RUNS") or "~/raypipe-runs")
    return root if is_address(root) else root.expanduser().absolute()


def lasting(out: Path) -> Path:
    """Refuses a place for results that Ray deletes when a job ends."""
    if "/runtime_resources/working_dir_files/" in out.expanduser().resolve().as_posix():
        raise InputError(
            f"{out} is inside the job's temporary copy of its working directory, and would be deleted "
            "with it. Name an absolute path outside it."
        )
    return out


def local_result(out: Path) -> Path:
    """For results that cannot be written to a bucket."""
    if is_address(out):
        raise InputError(f"This is not written to {out.parts[0]}// directly. Name a local path, and copy it there.")
    return lasting(out)


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def config_file(self) -> Path:
        return self.path / "config.yaml"

    @property
    def metrics_file(self) -> Path:
        return self.path / "metrics.jsonl"

    @property
    def model_file(self) -> Path:
        return self.path / "model.safetensors"

    @property
    def results_file(self) -> Path:
        return self.path / "results.json"

    @property
    def report_file(self) -> Path:
        return self.path / "report.html"

    @property
    def checkpoint_folder(self) -> Path:
        return self.path / "checkpoints"

    def checkpoints(self) -> list[Path]:
        """Oldest first."""
        return sorted(folder for folder in self.checkpoint_folder.glob("*") if folder.name.isdecimal())

    def has_progress(self) -> bool:
        """Whether any training would be lost if the run began again."""
        return (
            self.model_file.exists()
            or any(self.path.glob("**/checkpoints/[0-9]*"))
            or any(self.path.glob("*/*/kept.json"))
        )

    def stored(self) -> Overlay | None:
        """The run's config, or None where a run can begin. A folder that holds anything else is refused."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file. Name a folder for the run.")
        if not any(not entry.name.startswith(".") for entry in self.path.glob("*")):
            return None
        config = read_yaml(self.config_file) if self.config_file.is_file() else {}
        if "raypipe_format" not in config:
            raise InputError(f"{self.path} holds files that are not a raypipe run. Name a new or empty folder.")
        version = config.pop("raypipe_format")
        if version != str(FORMAT):
            raise InputError(f"{self.path} has format {version}, and this raypipe reads {FORMAT}. Upgrade raypipe.")
        return config

    def trained(self, task: str) -> Overlay:
        """The config of a run of this task that has a model."""
        stored = self.stored() if self.config_file.is_file() else None
        if stored is None or stored["task"] != task:
            raise InputError(f"{self.path} is not a {task} run. Name the folder that `raypipe {task} train` printed.")
        if not self.model_file.exists():
            raise InputError(f"{self.path} has no model yet. Let its training finish a round.")
        return stored

    def check_inputs(self, inputs: dict[str, str]) -> None:
        """Refuse to go on with a run whose inputs, given as digests by name, are no longer what they were."""
        stored = self.stored()
        if stored and self.has_progress():
            changed = changed_inputs(stored["inputs"], inputs)
            if changed:
                raise InputError(
                    f"These inputs have changed since {self.path} was trained: {', '.join(changed)}. "
                    "Name another folder with --out to train on them, or put them back to resume."
                )

    def store(self, config: Overlay) -> None:
        with atomic_write(self.config_file, durable=True) as file:
            text = yaml.safe_dump({"raypipe_format": FORMAT, **config}, sort_keys=False, allow_unicode=True)
            file.write_text(text, "utf-8")

    def results(self) -> dict[str, Any] | None:
        """The final scores, once the run has finished."""
        try:
            return json.loads(self.results_file.read_text()) if self.results_file.exists() else None
        except ValueError as error:
            raise InputError(f"{self.results_file} is damaged. Delete it, and the run is scored again.") from error

    def store_results(self, results: dict[str, Any]) -> None:
        with atomic_write(self.results_file, durable=True) as file:
            file.write_text(json.dumps(results, indent=2))

    @contextmanager
    def locked(self, name: str = LOCK) -> Iterator[None]:
        """Create the folder and keep other commands out of it."""
        with exclusive(self.path, name):
            if name == LOCK:
                revoke_permits(self.path)  # workers can outlive the command that held it before
            yield


def exclusive(folder: Path, lock: str) -> AbstractContextManager[object]:
    """Take the lock file of this name within the folder, or refuse."""
    (folder / lock).parent.mkdir(parents=True, exist_ok=True)
    try:
        return filelock.FileLock(folder / lock).acquire(blocking=False)
    except filelock.Timeout as error:
        raise InputError(f"Another command is using {folder}. Wait for it, or name another folder.") from error
