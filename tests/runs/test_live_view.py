import json
import struct
from contextlib import closing
from types import SimpleNamespace

from tensorboardX.proto.event_pb2 import Event

from raypipe.cluster.gauges import GAUGES, Gauges
from raypipe.runs.metrics import MetricsLog
from raypipe.runs.progress import showing_progress
from raypipe.runs.tensorboard import TensorBoard
from tests.conftest import CHECKOUT


def follow(folder, *listeners):
    file, rates = folder / "metrics.jsonl", {"images_per_s": 50, "data_wait_share": 0.25}
    with showing_progress(file, *listeners):
        staged = MetricsLog(file, stage="round 0, model 1")
        staged.add("progress", samples=64, total=128, loss=2.5, seconds_left=1, **rates)
        MetricsLog(file).add("round", round=1, rounds=2, samples=96, probe_difficulty=0.25, sampling_entropy=9)
        MetricsLog(file).add("cleaned", round=1, kept=5, relabelled=2, dropped=1)


def test_tensorboard_events_are_written_although_another_listener_fails(tmp_path, caplog):
    with closing(TensorBoard(tmp_path / "board")) as board:
        follow(tmp_path, lambda _: 1 / 0, board)
    assert caplog.text.count("gets no more metrics") == 1
    (file,) = (tmp_path / "board").glob("events.out.tfevents.*")
    records, found = file.read_bytes(), {}
    while records:  # a length, its checksum, the event, and its checksum
        (length,) = struct.unpack_from("<Q", records)
        event, records = Event.FromString(records[12 : 12 + length]), records[16 + length :]
        found |= {value.tag: (event.step, value.simple_value) for value in event.summary.value}
    assert found["loss/round-0/model-1"] == (64, 2.5)
    assert (found["probe_accuracy"], found["relabelled_share"]) == ((96, 0.75), (1, 0.25))


def test_every_gauge_is_set_and_has_a_grafana_panel(tmp_path, monkeypatch):
    found = {}

    def gauge(name, *_):
        return SimpleNamespace(set=lambda value, tags: found.update({f"ray_{name}": (value, tags["model"])}))

    monkeypatch.setattr("ray.util.metrics.Gauge", gauge)
    follow(tmp_path, Gauges("run"))
    expected = [(50, "1"), (0.25, "1"), (0.75, "all"), (9, "all"), (0.25, "all")]
    assert [found[f"ray_raypipe_{name}"] for name in GAUGES] == expected
    panels = json.loads((CHECKOUT / "docs" / "grafana.json").read_text())["panels"]
    assert {panel["targets"][0]["expr"] for panel in panels} == set(found)
