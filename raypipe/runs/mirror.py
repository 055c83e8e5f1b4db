"""A run in a bucket: trained in a working folder, and sent in an order that leaves the bucket resumable throughout."""

import json
import logging
import re
import shutil
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from os import stat_result
from pathlib import Path

from raypipe.background import alongside
from raypipe.interrupts import interrupt_main
from raypipe.runs import RunFailed
from raypipe.runs.folder import RunFolder
from raypipe.s3 import lease, objects
from raypipe.s3.lease import Lease, LeaseLost
from raypipe.s3.paths import address_of
from renderers.errors import InputError
from renderers.storage import atomic_write

log = logging.getLogger(__name__)

INTERVAL_S = 10.0
CONFIG, STATE = "config.yaml", "state.json"
# Each of these vouches for files of a lower rank. Any other file has rank 1.
RANKS = {CONFIG: 0, "model.safetensors": 2, "kept.json": 2, STATE: 3, "results.json": 4}


def checkpoint_of(name: str) -> str | None:
    match = re.match(r"(.*/)?checkpoints/[0-9]+(?=/)", name)
    return match[0] if match else None


def whole(found: objects.Listing) -> objects.Listing:
    """Without the checkpoints that are only partly there."""
    return {
        name: x for name, x in found.items() if not checkpoint_of(name) or f"{checkpoint_of(name)}/{STATE}" in found
    }


class Mirror:
    def __init__(self, folder: Path) -> None:
        self._folder, self._record, self._links = folder, folder / ".mirror.json", folder / ".sending"
        self._sent: dict[str, list[int]] = {}  # the stamp of each file as the bucket has it
        self.lease = Lease(folder, uuid.uuid4().hex)

    def open(self) -> None:
        """The bucket replaces the working folder, unless that has work which its last command could not send."""
        self._links.mkdir(parents=True, exist_ok=True)
        with suppress(FileNotFoundError, json.JSONDecodeError):
            record = json.loads(self._record.read_bytes())
            if (earlier := Lease(self._folder, record["holder"])).exists():
                earlier.take()
                self.lease, found = earlier, objects.listing(self._folder)
                if self._config():  # else the folder was emptied, and sending that would empty the bucket
                    self._sent = {name: stamp for name, stamp in record["sent"].items() if name in found}
                    return
        self._record.unlink(missing_ok=True)
        before = self._config()
        self._refuse_other_files()
        if not before or before != self._config():  # another run's hidden files would outlast the copying
            for folder in set(self._folder.glob("*/")) - {self._links}:
                shutil.rmtree(folder)
        try:
            self.lease.take()
            found = objects.listing(self._folder)
            with _repeating(self.lease.renew, lease.RENEW_S):
                objects.get_folder(self._folder, whole(found))
        except BaseException:
            with suppress(InputError):
                self.lease.release()
            raise
        here = objects.local_files(self._folder)
        self._sent = {name: _stamp(here[name]) if name in here else [] for name in found}
        self._write_record()

    def _config(self) -> bytes:
        file = self._folder / CONFIG
        return file.read_bytes() if file.exists() else b""

    def _refuse_other_files(self) -> None:
        """Before anything is copied, since the address may be that of a whole data set."""
        found = objects.listing(self._folder)
        objects.get(self._folder / CONFIG, found.get(CONFIG))
        if found and not (CONFIG in found and RunFolder(self._folder).stored()):
            raise InputError(f"{self._folder} holds files that are not a raypipe run. Name a new or empty folder.")

    def send(self) -> bool:
        """Bring the bucket to the state that the folder is in now. Returns whether that left nothing out."""
        before = objects.local_files(self._folder)
        changed = [name for name, status in before.items() if self._sent.get(name) != _stamp(status)]
        links = {name: self._links / uuid.uuid4().hex for name in changed}
        try:
            for name, link in links.items():  # training goes on, and may delete or replace the file
                with suppress(FileNotFoundError):
                    link.hardlink_to(self._folder / name)
            after = objects.local_files(self._folder)
            if not self._record.exists() or (CONFIG in self._sent and CONFIG not in after):
                raise InputError("its working folder was deleted")
            inodes = [{(name, status.st_ino) for name, status in files.items()} for files in (before, after)]
            busy = {_trial_of(name) for name, _ in inodes[0] ^ inodes[1]}
            if "" not in busy:
                for name in sorted(changed, key=lambda name: _turn(name, before[name])):
                    if _trial_of(name) not in busy:
                        self.lease.confirm()
                        objects.put(self._folder / name, links[name].read_bytes())
                        self._sent[name] = _stamp(before[name])
                self._delete([name for name in self._sent if name not in before and _trial_of(name) not in busy])
            return not busy
        finally:
            for link in self._links.glob("*"):
                link.unlink()
            if self._record.exists():
                self._write_record()

    def _delete(self, names: list[str]) -> None:
        for name in sorted(names, key=lambda name: -RANKS.get(Path(name).name, 1)):
            self.lease.confirm()
            objects.delete(self._folder / name)
            del self._sent[name]
        # pyarrow leaves an empty object in the place of each folder that it deletes from.
        for checkpoint in set(filter(None, map(checkpoint_of, names))) - set(map(checkpoint_of, self._sent)):
            objects.delete_folder(self._folder / checkpoint)

    def close(self) -> None:
        with _repeating(self.lease.renew, lease.RENEW_S):
            while not self.send():
                pass
        self.lease.release()

    def _write_record(self) -> None:
        with atomic_write(self._record) as file:
            file.write_text(json.dumps({"holder": self.lease.holder, "sent": self._sent}))


def _stamp(status: stat_result) -> list[int]:
    return [status.st_ino, status.st_size, status.st_mtime_ns]


def _turn(name: str, status: stat_result) -> tuple[int, ...]:
    """A round's results come after its models', a study's after its runs', and the rest as they were written."""
    rank = 1 if checkpoint_of(name) and not name.endswith(STATE) else RANKS.get(Path(name).name, 1)
    depth = name.count("/")
    return rank, 0 if rank == 1 else -depth if rank else depth, status.st_mtime_ns


def _trial_of(name: str) -> str:
    return name.split("/")[1] if name.startswith("runs/") else ""


@contextmanager
def mirrored(folder: Path) -> Iterator[None]:
    """Keep other commands off the run that a working folder stands in for, and the bucket up to date."""
    mirror, address = Mirror(folder), address_of(folder)
    taken_over = RunFailed(f"Another command took {address} over while this one could not reach it.")
    lost, interruptible = threading.Event(), threading.current_thread() is threading.main_thread()

    def renew() -> None:
        try:
            mirror.lease.renew()
        except LeaseLost:
            if not lost.is_set():
                lost.set()
                log.error(taken_over)
                if interruptible:
                    interrupt_main()

    with RunFolder(folder).locked(".mirror.lock"):
        mirror.open()
        try:
            try:
                with _repeating(renew, lease.RENEW_S), _repeating(mirror.send, INTERVAL_S, f"{address} is behind"):
                    yield
            finally:
                if not lost.is_set():
                    _finish(mirror, address)
        except BaseException as error:
            if lost.is_set() or isinstance(error, LeaseLost):
                raise taken_over from None
            raise
        if lost.is_set():
            raise taken_over


def _finish(mirror: Mirror, address: str) -> None:
    try:
        objects.each(Mirror.close, [mirror])
    except (InputError, OSError) as error:
        raise RunFailed(
            f"{address} lacks the latest work: {error}\nRun the same command again on this machine to send it."
        ) from error


@contextmanager
def _repeating(action: Callable[[], object], interval_s: float, warning: str = "") -> Iterator[None]:
    """Training goes on while the bucket cannot be reached."""

    def repeat(finished: threading.Event) -> None:
        failing = False
        while not finished.wait(interval_s):
            try:
                action()
                failing = False
            except (InputError, OSError, LeaseLost) as error:
                if warning and not failing:
                    log.warning(f"{warning}, and will be tried again: {error}")
                failing = True

    with alongside(repeat):
        yield
