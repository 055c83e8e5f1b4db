"""Refuse a job whose folder or inputs a node cannot reach.

The nodes that are up are asked before any work. One that joins later checks for itself, in each call that is `checked`.
"""

import os
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from raypipe.cluster.session import Session
from raypipe.s3.paths import address_of, shared_folder
from renderers.errors import InputError

if TYPE_CHECKING:
    from raypipe.web.locations import Location

Place: TypeAlias = "Path | Location"


@dataclass(frozen=True)
class _Needs:
    tests: list[tuple[Callable[[], bool], str]]  # each with what a node cannot do if it fails
    job: uuid.UUID = field(default_factory=uuid.uuid4)

    def complaints(self) -> str:
        import ray

        node = f"The node {ray.util.get_node_ip_address()} ({ray.get_runtime_context().get_node_id()[:8]})"
        return "\n".join(f"{node} cannot {what}" for test, what in self.tests if not test())


_needs: _Needs | None = None  # of the job that this process runs, or has passed the check for


def checked(function: Callable[..., Any]) -> Callable[..., Any]:
    """For what is sent to another process, where an image out of reach would otherwise pass for a broken one."""
    return partial(_call, _needs, function) if _needs else function


def _call(needs: _Needs, function: Callable[..., Any], *arguments: Any) -> Any:
    global _needs
    if not (_needs and _needs.job == needs.job) and (complaints := needs.complaints()):
        raise InputError(complaints)
    _needs = needs
    return function(*arguments)


@contextmanager
def reaching(session: Session, folder: Path | None, inputs: Iterable[Place]) -> Iterator[None]:
    """Every node must be able to write in `folder`, and to read those of the `inputs` that the driver can."""
    global _needs
    if session.local:
        yield
        return
    session.connect()
    tests = [(partial(_readable, _first_file(x)), _complaint("read", x)) for x in dict.fromkeys(inputs)]
    with ExitStack() as stack:
        if folder:  # a node may have a folder of its own by the same name
            token = Path(stack.enter_context(tempfile.NamedTemporaryFile(prefix=".reach-", dir=folder)).name)
            tests.insert(0, (partial(os.access, token, os.W_OK), _complaint("write in", folder)))
            token.chmod(folder.stat().st_mode & 0o666)
        _ask_nodes(needs := _Needs([(test, what) for test, what in tests if test()]))
        _needs = needs
        try:
            yield
        finally:
            _needs = None


def _ask_nodes(needs: _Needs) -> None:
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    here, check = ray.get_runtime_context().get_node_id(), ray.remote(num_cpus=0, max_retries=0)(_Needs.complaints)
    others = [x["NodeID"] for x in ray.nodes() if x["Alive"] and x["Resources"].get("CPU") and x["NodeID"] != here]
    asked = [check.options(scheduling_strategy=NodeAffinitySchedulingStrategy(x, False)).remote(needs) for x in others]
    for answer in asked:
        with suppress(ray.exceptions.RayError):  # such as a node that is leaving; one that stays checks for itself
            if complaints := ray.get(answer):
                raise InputError(complaints)


def _first_file(place: Place) -> Place:
    """A mount point with nothing mounted is there too, but empty."""
    walk = os.walk(place, followlinks=True) if isinstance(place, Path) else ()
    return next((Path(parent, name) for parent, _, names in walk for name in names if name[0] != "."), place)


def _readable(file: Place) -> bool:
    try:
        return os.access(file, os.R_OK) if isinstance(file, Path) else file.exists()
    except Exception:  # each file system has errors of its own
        return False


def _complaint(verb: str, place: Place) -> str:
    if not isinstance(place, Path):
        return f"{verb} {place}. Give every node the credentials for it, and a route to it."
    if place.is_relative_to(shared_folder("")):
        return (
            f"{verb} the driver's copy of {address_of(place)}. "
            "Set RAYPIPE_SHARED to a folder that every node mounts at the same path."
        )
    return f"{verb} {place}. Put it on storage that every node mounts at the same path."
