"""The loop with the pose task in one process."""

import numpy as np
import pytest
import torch

from raypipe.pose.inputs import PoseInputs
from raypipe.pose.model import ClassKnowledge
from raypipe.pose.settings import POSE, PoseSettings
from raypipe.pose.task import PoseTask
from raypipe.runs.folder import RunFolder
from raypipe.runs.metrics import read_events
from raypipe.sampleahead.supply import LocalSupply
from raypipe.settings import build
from raypipe.training.averaging import WeightAverage
from raypipe.training.checkpoints import read_latest, read_tensors
from raypipe.training.group import Group
from raypipe.training.loop import Review, RoundEnd, Trainer
from raypipe.training.settings import TrainingSettings
from renderers.errors import InputError

SMALL = {
    "buckets": {"azimuths": 2, "elevations": 1},
    "sampler": {"policy": "published", "alpha": 0, "beta": 100},
    "training": {"samples": 160, "batch": 8, "rounds": 4},
}


class Watched(PoseTask):
    stop_after = None
    scores = ()

    def start(self, sampler):
        super().start(sampler)
        self.seen, self.weights = [], []

    def loss(self, model, batch):
        if len(self.seen) == self.stop_after:
            raise KeyboardInterrupt
        self.seen.append(batch["images"].clone())
        return super().loss(model, batch)

    def review(self, model, *arguments):
        review = super().review(model, *arguments)
        self.weights.append(model.head.linear.weight.clone())
        return Review(review.metrics, self.scores[len(self.weights) - 1]) if self.scores else review

    def finish(self, model):
        self.final = model.head.linear.weight.clone()
        return {}


def fit(folder, overlay=None, **behaviour):
    settings = build(PoseSettings, POSE.presets["tiny"], SMALL, overlay or {})
    folder.mkdir(exist_ok=True)
    group = Group(torch.device("cpu"))
    task = Watched(PoseInputs.open(settings), group, LocalSupply)
    vars(task).update(behaviour)
    Trainer(task, settings.training, settings.placement, RunFolder(folder), group, settings.seed).fit()
    return task


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    return RunFolder(folder), fit(folder)


@pytest.mark.parametrize(("minutes", "stop_after", "resumed_at"), [(10, 12, 10), (1e-9, 7, 7)])
def test_a_resumed_run_sees_the_same_samples_and_ends_with_the_same_state(
    whole, tmp_path, minutes, stop_after, resumed_at
):
    with pytest.raises(KeyboardInterrupt):
        fit(tmp_path, {"placement.checkpoint_minutes": minutes}, stop_after=stop_after)
    resumed = fit(tmp_path)
    assert torch.equal(torch.cat(resumed.seen), torch.cat(whole[1].seen[resumed_at:]))
    ours, theirs = read_latest(RunFolder(tmp_path)), read_latest(whole[0])
    for part in ("model", "optimiser", "sampler"):
        torch.testing.assert_close(getattr(ours, part), getattr(theirs, part), rtol=0, atol=0)


def test_the_adaptive_policy_and_the_weight_average_resume_exactly(tmp_path):
    adaptive = {
        "sampler": {"policy": "adaptive", "beta": 2},
        "factors": ["mesh", "blur"],
        "training.average": 0.5,
        "placement.checkpoint_minutes": 1e-9,
    }
    whole = fit(tmp_path / "whole", adaptive | {"placement.checkpoint_minutes": 10})
    with pytest.raises(KeyboardInterrupt):
        fit(tmp_path / "resumed", adaptive, stop_after=7)
    fit(tmp_path / "resumed", adaptive | {"placement.checkpoint_minutes": 10})
    ours, theirs = (read_latest(RunFolder(tmp_path / name)) for name in ("resumed", "whole"))
    for part in ("model", "optimiser", "sampler", "average"):
        torch.testing.assert_close(getattr(ours, part), getattr(theirs, part), rtol=0, atol=0)
    assert torch.equal(whole.final, whole.weights[-1]) and torch.equal(whole.final, ours.average["head.linear.weight"])
    assert not torch.equal(whole.final, ours.model["head.linear.weight"])


def test_an_average_over_the_whole_run_is_the_mean_and_leaves_the_model_as_it_was():
    model = torch.nn.BatchNorm1d(1)
    average = WeightAverage(model, TrainingSettings(samples=5, batch=1, average=1), {})
    for step in range(1, 6):
        model.weight.data.fill_(step), model.running_mean.fill_(-step)
        average.update(step)
    with average.in_model():
        assert (model.weight.item(), model.running_mean.item()) == pytest.approx((3, -3))
    assert model.weight.item() == 5


def test_steering_changes_the_samples_only_after_those_already_requested(whole, tmp_path):
    uniform = fit(tmp_path, {"sampler.alpha": 1})
    same = [torch.equal(one, other) for one, other in zip(uniform.seen, whole[1].seen, strict=True)]
    assert all(same[:9]) and not all(same[9:])


def test_the_probe_finds_a_planted_hard_region(tmp_path):
    class Knowing(torch.nn.Module):
        """Right about every view but those of class 3 from behind."""

        known = ClassKnowledge(12, 3)

        def forward(self, images, classes):
            azimuth = batches[-1]["angles_deg"][:, 0]
            azimuth = azimuth + 90 * ((classes == 3) & (abs(azimuth - 180) < 90))
            return 50.0 * torch.nn.functional.one_hot(azimuth.long() % 360, 360)[:, None].expand(-1, 3, -1)

    def prefetch(requests):
        for pending in requests:
            batches.append({name: torch.from_numpy(array) for name, array in pending().items()})
            yield batches[-1]

    batches = []
    settings = build(PoseSettings, POSE.presets["tiny"], SMALL, {"sampler.probes": 3})
    task = PoseTask(PoseInputs.open(settings), Group(torch.device("cpu")), LocalSupply)
    task.start(None)
    task.review(Knowing(), RoundEnd(0, 8, 5, prefetch))
    assert task.sampler_state()["difficulty"] == pytest.approx(np.eye(24)[7], abs=1e-6)
    assert (task.request(8, 8)()["classes"] == 3).all()


def test_the_best_round_becomes_the_model(tmp_path):
    task = fit(tmp_path, scores=[0.2, 0.7, 0.6, 0.1])
    assert torch.equal(read_tensors(tmp_path / "model.safetensors")["head.linear.weight"], task.weights[1])
    assert torch.equal(task.final, task.weights[1])


def test_metrics_and_checkpoints_of_a_finished_run(whole):
    events, _ = read_events(whole[0].metrics_file)
    assert [event["samples"] for event in events if event["event"] == "round"] == [40, 80, 120, 160]
    assert events[-1]["images_per_s"] * events[-1]["seconds"] == pytest.approx(160)
    assert [folder.name for folder in whole[0].checkpoints()] == ["000000015", "000000020"]


def test_a_diverging_run_stops_with_its_cause(tmp_path):
    with pytest.raises(InputError, match="loss became"):
        fit(tmp_path, {"training": {"optimiser": "sgd", "rate": 1e30}})
    assert not RunFolder(tmp_path).checkpoints()
