"""Planning with nodes that are not there yet, and a job that waits for one."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from raypipe.cluster import autoscaling
from raypipe.cluster.plan import Node, Plan, Sharing, make_plan, plan_trials
from raypipe.runs.folder import RunFolder
from raypipe.training.settings import Placement
from renderers.errors import InputError
from tests.cluster.scaling import scaling_cluster

HEAD = {"CPU": 4, "node:__internal_head__": 1}
TRAINER, RENDERER = {"CPU": 8, "GPU": 1}, {"CPU": 4}
NEW_TRAINER, NEW_RENDERER = Node(8, 1, up=False), Node(4, up=False)

SMALL = """
shapes_per_class: 2
antialiasing: 1
backbone: {name: test_resnet, size: 32, pretrained: false}
training: {samples: 64, batch: 32, rounds: 1}
placement.device: cpu
"""
COUNT_NODES = """
from raypipe.cluster.session import Session
with Session() as session:
    print(sorted((node.gpus, node.up) for node in session.nodes()))
"""


def config_of(trainers, renderers, most):
    kinds = {"head": ({"CPU": 4}, 0), "renderer": (RENDERER, renderers), "trainer": (TRAINER, trainers)}
    types = {name: {"resources": resources, "max_workers": count} for name, (resources, count) in kinds.items()}
    return {"available_node_types": types, "max_workers": most}


@pytest.mark.parametrize(
    ("limits", "workers", "expected"),
    [
        ((2, 1, 9), [], [NEW_TRAINER, NEW_TRAINER, NEW_RENDERER]),
        ((2, 1, 9), [TRAINER, RENDERER], [NEW_TRAINER]),
        ((2, 5, 3), [RENDERER], [NEW_TRAINER, NEW_TRAINER]),
        ((1, 1, 1), [TRAINER, TRAINER], []),
        ((2**31 - 1, 0, 2**31 - 1), [], [NEW_TRAINER] * autoscaling.MOST_OF_A_TYPE),
    ],
)
def test_nodes_can_be_added_up_to_each_limit(limits, workers, expected):
    assert autoscaling.addable(config_of(*limits), [HEAD, *workers]) == expected


@given(*[st.integers(0, 4)] * 3, st.integers(0, 8))
def test_a_node_that_comes_up_is_counted_once(trainers, renderers, most, started):
    config = config_of(trainers, renderers, most)
    before = autoscaling.addable(config, [HEAD])
    alive = [{"CPU": node.cpus, "GPU": node.gpus} for node in before[:started]]
    assert len(before) == min(most, trainers + renderers)
    assert autoscaling.addable(config, [HEAD, *alive]) == before[started:]


def test_gpu_nodes_are_started_for_work_on_cpus_only_if_there_are_no_others():
    nodes = [Node(0), NEW_TRAINER, NEW_RENDERER]
    assert make_plan(nodes, Placement(), 64) == Plan(1, 4, False, 1, 0, False)
    assert plan_trials(nodes, Placement(), 64, 99, Sharing(), renders=True).side_by_side == 4
    assert make_plan(nodes[:2], Placement(), 64).worker_cpus == 7


def test_what_can_never_fit_is_refused_with_the_numbers():
    with pytest.raises(InputError, match=r"2 GPU\(s\), but 12 CPU\(s\) and 1 GPU.*counting 2 that the autoscaler can"):
        make_plan([Node(0), NEW_TRAINER, NEW_RENDERER], Placement(device="cuda", workers=2), 64)


def test_nodes_on_their_way_and_new_failures_are_named():
    from ray.core.generated.autoscaler_pb2 import AutoscalingState

    state = AutoscalingState(failed_instance_requests=[{"ray_node_type_name": "gpu", "failed_ts": 5}])
    assert autoscaling.describe(state, since=6) == ""
    state.pending_instances.add(ray_node_type_name="gpu")
    state.pending_instance_requests.add(ray_node_type_name="gpu", count=2)
    assert autoscaling.describe(state, since=5.5).splitlines() == [
        "Waiting for the autoscaler to add 3 x gpu",
        "A gpu node could not be started; the autoscaler's monitor.log says why",
    ]


def test_a_job_on_a_bare_head_picks_the_gpu_preset_and_waits_for_the_node_that_it_needs(tmp_path):
    """There is no GPU here, so the preset is shrunk and moved to a CPU."""
    (tmp_path / "small.yaml").write_text(SMALL)
    job = ["python", "jobs/sampleahead_pascal3d.py", "--config", tmp_path / "small.yaml", "--out", tmp_path / "run"]
    with scaling_cluster() as run:
        done = run("ray", "job", "submit", "--", *job)
        assert done.returncode == 0, done.stdout
        after = run("python", "-c", COUNT_NODES).stdout
    assert "Preset: gpu" in done.stdout and "Waiting for the autoscaler to add 1 x renderer" in done.stdout
    assert RunFolder(tmp_path / "run").results()["unseen_shapes"]["count"] == 600
    assert str([(0, False), (0, True), (0, True), *[(1, False)] * 4]) in after
