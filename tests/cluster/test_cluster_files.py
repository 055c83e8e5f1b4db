"""cluster.yaml and the KubeRay files, read offline by the code that would launch them."""

import re
import shlex
import subprocess
import tomllib
from collections import Counter

import botocore.session
import pytest
import yaml
from botocore.validate import validate_parameters
from packaging.requirements import Requirement

from raypipe.cluster import autoscaling
from raypipe.cluster.plan import Node, Plan, make_plan
from raypipe.cluster.session import TUNING
from raypipe.training.settings import Placement
from tests.conftest import CHECKOUT

DOCKERFILE = (CHECKOUT / "docs/kuberay/Dockerfile").read_text().replace("\\\n", "")
CLAIM, POLICY, RAYCLUSTER = yaml.safe_load_all((CHECKOUT / "docs/kuberay/raycluster.yaml").read_text())
PROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())
MOUNT = "/mnt/raypipe"


@pytest.fixture(scope="module")
def launcher():
    from ray.autoscaler._private.util import prepare_config, validate_config

    config = prepare_config(yaml.safe_load((CHECKOUT / "cluster.yaml").read_text()))
    validate_config(config)
    return config


@pytest.fixture
def kuberay(monkeypatch):
    def get(client, path):
        assert (client._namespace, path) == ("team", f"rayclusters/{RAYCLUSTER['metadata']['name']}")
        return RAYCLUSTER | {"metadata": RAYCLUSTER["metadata"] | {"namespace": "team"}}

    monkeypatch.setattr("ray.autoscaler._private.kuberay.node_provider.KubernetesHttpApiClient.get", get)
    namespace, cluster = RAYCLUSTER["spec"]["headGroupSpec"]["template"]["spec"]["containers"][0]["env"]
    monkeypatch.setenv(cluster["name"], cluster["value"].replace(f"$({namespace['name']})", "team"))
    return autoscaling.read_config()


def pins(text):
    return dict(re.findall(r"([\w-]+)==(\S+)", text))


def test_each_node_type_is_a_valid_request_to_ec2(launcher):
    request = botocore.session.Session().get_service_model("ec2").operation_model("RunInstances").input_shape
    for kind in launcher["available_node_types"].values():
        validate_parameters(kind["node_config"] | {"MinCount": 1, "MaxCount": 1}, request)
        assert kind["node_config"]["InstanceType"] in request.members["InstanceType"].enum


def test_commands_parse_and_the_dashboard_stays_on_loopback(launcher):
    from ray.scripts.scripts import start

    for role in ("head", "worker"):
        for command in launcher[f"{role}_setup_commands"] + launcher[f"{role}_start_ray_commands"]:
            subprocess.run(["bash", "-n", "-c", command], check=True)
            assert "nightly" not in command and "latest" not in command
    head, worker = (
        start.make_context(
            "start", shlex.split(launcher[f"{role}_start_ray_commands"][-1].split("ray start")[1])
        ).params
        for role in ("head", "worker")
    )
    assert (head["dashboard_host"], launcher["auth_mode"]) == ("127.0.0.1", "token")
    assert head["autoscaling_config"] == "~/ray_bootstrap_config.yaml" and worker["address"].endswith(
        f":{head['port']}"
    )


def test_nodes_get_all_that_is_installed_at_versions_that_raypipe_allows(launcher):
    needed = {"pyproject.toml", "jobs", PROJECT["project"]["readme"]}
    needed |= set(PROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"])
    assert launcher["file_mounts"] == {f"~/raypipe/{name}": name for name in needed}
    assert {name for line in re.findall(r"^COPY (.*) \S+$", DOCKERFILE, re.M) for name in line.split()} == needed

    pinned = pins(" ".join(launcher["head_setup_commands"]))
    assert pinned.pop("boto3") and pinned == pins(DOCKERFILE) and pinned["ray"] == RAYCLUSTER["spec"]["rayVersion"]
    required = map(
        Requirement, PROJECT["project"]["dependencies"] + PROJECT["project"]["optional-dependencies"]["cuda"]
    )
    allowed = {requirement.name: requirement.specifier for requirement in required}
    assert all(version in allowed[name] for name, version in pinned.items())


def test_nodes_keep_runs_on_the_mount_and_are_tuned_like_a_local_ray(launcher):
    (profile,) = re.findall(r"echo 'export PATH=\S+ (.*?)'", " ".join(launcher["setup_commands"]))
    (image,) = re.findall(r"^ENV (.*)", DOCKERFILE, re.M)
    assert profile.split() == image.split()
    environment = dict(word.split("=") for word in profile.split())
    assert environment.items() >= TUNING.items()
    assert all(environment[name].startswith(f"{MOUNT}/") for name in ("RAYPIPE_RUNS", "RAYPIPE_SHARED"))
    assert any(re.search(f"mount -t nfs4 .* {MOUNT};", command) for command in launcher["setup_commands"])


@pytest.mark.parametrize("name", ["launcher", "kuberay"])
def test_from_the_head_alone_training_gets_every_gpu_and_work_on_cpus_none(name, request):
    config = request.getfixturevalue(name)
    head = config["available_node_types"][config["head_node_type"]]["resources"]
    nodes = [Node.of(head), *autoscaling.addable(config, [head | {"node:__internal_head__": 1}])]
    assert nodes[0] == Node(0) and Counter(node.gpus for node in nodes[1:]) == {1: 4, 0: 2}
    assert make_plan(nodes, Placement(device="cuda"), 300) == Plan(4, 4, True, 1, 0, True)
    on_cpus = make_plan(nodes, Placement(), 64)
    assert on_cpus.worker_cpus + on_cpus.loaders <= 2 * nodes[-1].cpus


def test_pods_share_one_image_and_volume_and_admit_only_each_other():
    spec = RAYCLUSTER["spec"]
    pods = [group["template"]["spec"] for group in (spec["headGroupSpec"], *spec["workerGroupSpecs"])]
    assert len({pod["containers"][0]["image"] for pod in pods}) == 1 and CLAIM["spec"]["accessModes"] == [
        "ReadWriteMany"
    ]
    for pod in pods:
        (volume,) = pod["volumes"]
        assert volume["persistentVolumeClaim"]["claimName"] == CLAIM["metadata"]["name"]
        assert pod["containers"][0]["volumeMounts"] == [{"name": volume["name"], "mountPath": MOUNT}]
    members = {"matchLabels": {"ray.io/cluster": RAYCLUSTER["metadata"]["name"]}}
    assert (POLICY["spec"]["podSelector"], POLICY["spec"]["ingress"]) == (
        members,
        [{"from": [{"podSelector": members}]}],
    )
    head = spec["headGroupSpec"]
    assert spec["authOptions"] == {"mode": "token"} and spec["enableInTreeAutoscaling"]
    assert (head["serviceType"], head["rayStartParams"]["dashboard-host"]) == ("ClusterIP", "127.0.0.1")
