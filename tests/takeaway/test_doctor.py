import sys
from types import SimpleNamespace

import pytest

from raypipe.takeaway import doctor, probes
from raypipe.takeaway.doctor import Probe

STAND_IN = f"""
import os, sys, time
for name in sys.argv[1:]:
    if name == "crash": os._exit(139)
    if name == "hang": time.sleep(60)
    print('noise\\n{probes.MARK}["ok", "fine"]', flush=True)
"""


@pytest.fixture
def stand_in(monkeypatch):
    monkeypatch.setattr(doctor, "PROBE", (sys.executable, "-S", "-c", STAND_IN))


def states_of(text):
    return {line[8:].partition("  ")[0]: line.split()[0] for line in text.splitlines()}


def test_this_machine_is_examined(raypipe, monkeypatch):
    monkeypatch.setattr(doctor, "LIMIT_S", 600)
    done = raypipe("doctor")
    states = states_of(done.out)
    assert done.code == 0 and len(states) == 4 + sum(map(len, doctor.GROUPS))
    assert {states[title] for title in ("Versions", "Libraries", "CPU", "Rasteriser, CPU", "STEP", "ONNX")} == {"ok"}


def test_a_crash_or_a_hang_costs_only_its_own_checks(stand_in, monkeypatch):
    monkeypatch.setattr(doctor, "LIMIT_S", 5)
    found = doctor.run_probes([Probe(name, name, "Mend it.") for name in ("a", "crash", "b", "hang", "c")])
    assert [finding.state for finding in found] == ["ok", "broken", "ok", "broken", "unused"]
    assert found[1].text == "crashed with status 139. Mend it." and "no answer in 5 s" in found[3].text


@pytest.mark.parametrize("essential", [False, True])
def test_only_what_every_use_needs_fails_the_command(raypipe, stand_in, monkeypatch, tmp_path, essential):
    (tmp_path / "file").touch()
    for variable in ("RAYPIPE_CACHE", "RAYPIPE_RUNS"):
        monkeypatch.setenv(variable, str(tmp_path / "file" / "folder"))
    monkeypatch.setattr(doctor, "GROUPS", [[Probe("crash", "Part", "Mend it.", essential), Probe("a", "Other", "")]])
    done = raypipe("doctor")
    assert done.code == essential and "Set $RAYPIPE_CACHE" in done.out and "Set $RAYPIPE_RUNS" in done.out
    assert ("Other" in done.out) != essential


def test_little_room_is_noticed(monkeypatch, tmp_path):
    monkeypatch.setattr(doctor, "SHARED_MEMORY", tmp_path)
    monkeypatch.setattr(doctor.shutil, "disk_usage", lambda _: SimpleNamespace(free=64 * 2**20))
    assert "--shm-size=" in doctor.shared_memory().text
    assert doctor.folder("Runs", "RUNS", lambda: tmp_path / "new").state == "broken" and not (tmp_path / "new").exists()


def test_missing_parts_come_with_their_remedy(monkeypatch, tmp_path):
    monkeypatch.setattr(probes, "find_spec", lambda _: None)
    for extra in ("step", "onnx", "pyrender"):
        assert f"pip install '.[{extra}]'" in probes.report(extra)[1]
    monkeypatch.setenv("CC", "false")
    assert probes.report("compiler")[0] != "ok"
    monkeypatch.setattr(probes.sysconfig, "get_path", lambda _: tmp_path)
    assert "-dev" in probes.report("compiler")[1]
    monkeypatch.delenv("CC")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "apt install gcc" in probes.report("compiler")[1]


def test_a_renderer_that_draws_nothing_is_not_passed(monkeypatch):
    from renderers.views import Frames

    blank = Frames.empty(1, 32)
    blank.images[:] = blank.coverage[:] = 0
    renderer = SimpleNamespace(render=lambda _: blank, close=lambda: None)
    monkeypatch.setattr("renderers.backends.open_renderer", lambda *_, **__: renderer)
    assert "came out wrong" in probes.report("raster_cpu")[1]
