"""A run's way to a real bucket and back, with small files in the place of weights."""

import json
import shutil
import time
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from benchmarks.nodes import wait_for
from raypipe.runs import RunFailed, mirror
from raypipe.runs.folder import RunFolder
from raypipe.runs.mirror import Mirror, mirrored
from raypipe.s3 import lease, objects
from raypipe.s3.paths import WORKING, stand_in
from renderers.errors import InputError
from renderers.storage import atomic_write
from tests.nodes.conftest import NUMBERS

PARTS = ("state.json", "model.safetensors", "optimiser.safetensors")  # in the order in which a run writes them


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(lease, "RENEW_S", 0.1)
    monkeypatch.setattr(mirror, "INTERVAL_S", 0.1)


def working(bucket, name="my run é"):
    return stand_in(Path(bucket / name), WORKING)


def write(file, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(file) as partial:
        partial.write_text(str(text))


def train(folder, step):
    """An epoch's files, as a web model leaves them."""
    run = RunFolder(folder)
    if not run.config_file.exists():
        run.store({"task": "web"})
    write(folder / f"epoch-{step}.safetensors", step)
    write(folder / "kept.json", step)
    (folder / f"epoch-{step - 1}.safetensors").unlink(missing_ok=True)
    for part in PARTS:
        write(run.checkpoint_folder / ".partial" / part, step)
    write(run.model_file, step)
    (run.checkpoint_folder / ".partial").rename(run.checkpoint_folder / f"{step:09d}")
    for old in run.checkpoints()[:-2]:
        shutil.rmtree(old)


def contents(folder):
    return {name: (folder / name).read_bytes() for name in objects.local_files(folder)}


def resumable_step(folder):
    run = RunFolder(folder)
    assert run.stored() or not contents(folder)
    for checkpoint in run.checkpoints():
        assert {part: int((checkpoint / part).read_text()) for part in PARTS} == dict.fromkeys(
            PARTS, int(checkpoint.name)
        )
    step = int(run.checkpoints()[-1].name) if run.checkpoints() else 0
    if step or (folder / "kept.json").exists():
        kept = int((folder / "kept.json").read_text())
        assert kept >= step and (folder / f"epoch-{kept}.safetensors").exists()
    assert not step or int(run.model_file.read_text()) >= step
    assert run.results() in (None, {"step": step})
    return step


@settings(max_examples=2, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.integers(1, 3), min_size=2, max_size=3), st.integers(0, 12))
@example([2, 3], 3)
def test_the_bucket_can_be_resumed_after_every_request(bucket, machine, strides, overtaken_at):
    """Training also overtakes one upload, and deletes the files that are being sent."""
    name = f"run-{next(NUMBERS)}"
    machine("reader")
    copy = working(bucket, name)
    machine("trainer")
    sender, folder, steps, seen = Mirror(working(bucket, name)), working(bucket, name), [0], []

    def advance(count):
        for _ in range(count):
            steps.append(steps[-1] + 1)
            train(folder, steps[-1])

    def watched(request):
        def watch(*arguments):
            request(*arguments)
            shutil.rmtree(copy, ignore_errors=True)
            objects.get_folder(copy, mirror.whole(objects.listing(copy)))
            seen.append(resumable_step(copy))
            if len(seen) == overtaken_at and not RunFolder(folder).results():
                advance(3)

        return watch

    sender.open()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lease, "RENEW_S", 60)
        for request in ("put", "delete"):
            patch.setattr(objects, request, watched(getattr(objects, request)))
        for stride in strides:
            advance(stride)
            sender.send()
        advance(1)
        RunFolder(folder).store_results({"step": steps[-1]})
        sender.close()
    assert seen == sorted(seen) and seen[-1] == steps[-1]
    assert contents(copy) == contents(folder) and bucket.keys(name) == contents(folder).keys()


def test_a_second_command_is_refused_from_this_machine_and_from_another(bucket, machine):
    with mirrored(folder := working(bucket)):
        train(folder, 1)
        wait_for(lambda: "checkpoints/000000001/state.json" in bucket.keys("my run é"))
        for name in ("first", "second"):
            machine(name)
            with pytest.raises(InputError, match="Another command is using"), mirrored(working(bucket)):
                pass
        train(folder, 2)
    with mirrored(working(bucket)):
        assert resumable_step(working(bucket)) == 2


def died_after_sending(folder):
    """Its second step never left the machine."""
    dead = Mirror(folder)
    dead.open()
    train(folder, 1)
    dead.send()
    train(folder, 2)
    return dead


def test_work_that_was_not_sent_is_kept_and_sent_by_the_next_command(bucket):
    died_after_sending(folder := working(bucket))
    with mirrored(folder):
        assert resumable_step(folder) == 2
    assert bucket.keys("my run é") == contents(folder).keys()


def test_another_machine_takes_a_dead_command_s_run_over_and_then_the_bucket_counts(bucket, machine, monkeypatch):
    monkeypatch.setattr(lease, "EXPIRY_S", 1)
    dead = died_after_sending(first := working(bucket))
    bucket.put("my run é/checkpoints/000000002/model.safetensors", b"the only part that arrived")
    machine("second")
    with mirrored(second := working(bucket)):
        assert resumable_step(second) == 1
        train(second, 5)
    with pytest.raises(lease.LeaseLost):  # it had only been asleep
        dead.send()
    with mirrored(first):
        assert contents(first) == contents(second)
    assert bucket.keys("my run é") == contents(first).keys()


def test_a_command_that_was_taken_over_stops(bucket):
    with pytest.raises(RunFailed, match=r"Another command took s3://.* over"), mirrored(folder := working(bucket)):
        holder = json.loads((folder / ".mirror.json").read_text())["holder"]
        for _ in range(600):  # a renewal under way may undo a deletion
            with suppress(FileNotFoundError):
                bucket.delete(f"my run é/.lease-{holder}")
            time.sleep(0.1)
        pytest.fail("it was not interrupted")


def test_an_outage_does_not_stop_training_and_loses_nothing(bucket, monkeypatch, caplog):
    def refuse(*_):
        raise InputError("no route")

    folder = working(bucket)
    with pytest.raises(RunFailed, match="lacks the latest work"), monkeypatch.context() as patch, mirrored(folder):
        patch.setattr(objects, "put", refuse)
        train(folder, 1)
        wait_for(lambda: "is behind" in caplog.text)
        train(folder, 2)
    with mirrored(folder):
        pass
    assert bucket.read("my run é/kept.json") == b"2"


def test_deleting_the_working_folder_deletes_nothing_in_the_bucket(bucket):
    sender = died_after_sending(folder := working(bucket))
    before = bucket.keys("my run é")
    shutil.rmtree(folder)
    with pytest.raises(InputError, match="working folder was deleted"):
        sender.send()
    assert bucket.keys("my run é") == before


def test_nor_does_emptying_it_after_a_kill(bucket):
    died_after_sending(folder := working(bucket))
    for name in contents(folder):
        (folder / name).unlink()
    with mirrored(folder):
        assert resumable_step(folder) == 1
    assert "checkpoints/000000001/state.json" in bucket.keys("my run é")


@pytest.mark.parametrize("fate", ["kept", "deleted", "replaced"])
def test_hidden_work_stays_only_with_its_own_run(bucket, fate):
    with mirrored(folder := working(bucket)):
        RunFolder(folder).store({"task": "web"})
        write(part := folder / "round-1/.judged/part-0", "labels")
    if fate == "deleted":
        bucket.delete("my run é/config.yaml")
    elif fate == "replaced":
        bucket.put("my run é/config.yaml", b"raypipe_format: 1\ntask: web\npreset: another")
    with mirrored(folder):
        assert part.exists() == (fate == "kept")
        assert (RunFolder(folder).stored() is None) == (fate == "deleted")


@pytest.mark.parametrize("name", ["photo.jpg", "config.yaml"])
def test_a_folder_with_other_files_is_left_alone(bucket, name):
    bucket.put(f"my run é/{name}", b"mine: true")
    with pytest.raises(InputError, match="not a raypipe run"), mirrored(working(bucket)):
        pass
    assert bucket.keys("my run é") == {name}
