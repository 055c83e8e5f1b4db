import pytest
from hypothesis import given
from hypothesis import strategies as st

from raypipe.cluster.plan import Node, Plan, Sharing, make_plan, plan_trials
from raypipe.training.settings import Placement
from renderers.errors import InputError


@pytest.mark.parametrize(
    ("nodes", "placement", "expected"),
    [
        ([Node(1)], {}, Plan(1, 1, False, 1, 0, False)),
        ([Node(2)], {"workers": 2}, Plan(2, 1, False, 1, 0, False)),
        ([Node(32)], {}, Plan(1, 28, False, 4, 1, False)),
        ([Node(16, 1)], {"device": "cuda"}, Plan(1, 4, True, 1, 0, True)),
        ([Node(4), Node(8, 4), Node(8, 4)], {"device": "cuda"}, Plan(8, 2, True, 1, 0, True)),
        ([Node(4, 1), Node(16)], {"device": "cuda", "loaders": 16}, Plan(1, 4, True, 16, 1, False)),
    ],
)
def test_plans(nodes, placement, expected):
    assert make_plan(nodes, Placement(**placement), 64) == expected


@pytest.mark.parametrize(
    ("placement", "message"),
    [
        ({"workers": 3}, r"need 3 CPU\(s\) and 0 GPU\(s\), but 2 CPU\(s\) and 0 GPU\(s\) are free"),
        ({"device": "cuda"}, r"1 GPU\(s\), but 2 CPU\(s\) and 0 GPU.*--preset cpu"),
        ({"loaders": 4}, r"need 5 CPU"),
        ({"workers": 65}, "cannot share a batch of 64"),
    ],
)
def test_refusals_give_the_numbers(placement, message):
    with pytest.raises(InputError, match=message):
        make_plan([Node(2)], Placement(**placement), 64)


@given(
    nodes=st.lists(st.builds(Node, st.integers(0, 40), st.integers(0, 4)), min_size=1, max_size=4),
    device=st.sampled_from(["cpu", "cuda"]),
    workers=st.none() | st.integers(1, 6),
    loaders=st.none() | st.integers(1, 6),
)
def test_an_accepted_plan_can_be_placed(nodes, device, workers, loaders):
    try:
        plan = make_plan(nodes, Placement(device=device, workers=workers, loaders=loaders), 64)
    except InputError:
        return
    free = [[node.cpus, node.gpus] for node in nodes]
    for _ in range(plan.workers):
        node = next(node for node in free if node[0] >= plan.worker_cpus and node[1] >= plan.gpu)
        node[:] = node[0] - plan.worker_cpus, node[1] - plan.gpu
    assert sum(node[0] for node in free) >= plan.workers * plan.loaders * plan.loader_cpus


@pytest.mark.parametrize(
    ("nodes", "placement", "trials", "sharing", "expected"),
    [
        ([Node(16)], {}, 32, {}, (16, False, 1, 0)),
        ([Node(16)], {}, 3, {}, (3, False, 5, 0)),
        ([Node(3), Node(3)], {}, 32, {"concurrency": 3}, (3, False, 1, 0)),
        ([Node(16, 1)], {"device": "cuda"}, 50, {}, (1, False, 16, 1)),
        ([Node(16, 1)], {"device": "cuda"}, 50, {"per_gpu": 3}, (3, False, 5, 0.3333)),
        ([Node(4), Node(8, 4), Node(8, 4)], {"device": "cuda", "workers": 3}, 50, {}, (2, True, 0, 0)),
        ([Node(16)], {"workers": 2, "loaders": 2}, 50, {}, (2, True, 0, 0)),
    ],
)
def test_trial_plans(nodes, placement, trials, sharing, expected):
    plan = plan_trials(nodes, Placement(**placement), 64, trials, Sharing(**sharing), renders=True)
    assert (plan.side_by_side, plan.nested, plan.cpus, plan.gpus) == expected


@given(
    nodes=st.lists(st.builds(Node, st.integers(0, 40), st.integers(0, 4)), min_size=1, max_size=4),
    device=st.sampled_from(["cpu", "cuda"]),
    workers=st.none() | st.integers(1, 3),
    loaders=st.none() | st.integers(1, 3),
    trials=st.integers(1, 50),
)
def test_trials_side_by_side_never_want_more_than_there_is(nodes, device, workers, loaders, trials):
    placement = Placement(device=device, workers=workers, loaders=loaders)
    try:
        plan = plan_trials(nodes, placement, 64, trials, Sharing(), renders=False)
    except InputError:
        return
    each = plan.each
    cpus = each.workers * (each.worker_cpus + each.loaders * each.loader_cpus) if plan.nested else plan.cpus
    assert 1 <= plan.side_by_side <= trials and each.workers == (workers or 1)
    assert 0 < plan.side_by_side * cpus <= sum(node.cpus for node in nodes)
    assert plan.side_by_side * each.workers * each.gpu <= sum(node.gpus for node in nodes)


@pytest.mark.parametrize(("cpus", "models", "workers"), [(2, 3, 2), (2, 1, 1), (16, 5, 4), (7, 3, 1)])
def test_models_get_a_worker_each_as_far_as_the_cpus_divide(cpus, models, workers):
    assert make_plan([Node(cpus)], Placement(), 64, renders=False, models=models).workers == workers
