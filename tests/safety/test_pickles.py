"""Pickles that would create a file, planted wherever a user's files are read. None may be opened."""

import ast
import io
import pickle
import re
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
import yaml

from raypipe.pose.pascal3d import read_mat
from raypipe.report.writing import write_report
from raypipe.runs.folder import RunFolder
from raypipe.runs.request import Request
from raypipe.settings import parse_assignments, read_yaml
from raypipe.training.backbones import build_backbone
from raypipe.training.settings import BackboneSettings
from raypipe.web.label_table import read_label_table
from raypipe.web.lists import read_list
from raypipe.web.probabilities import read_mean_probabilities
from renderers.errors import InputError
from renderers.images import read_rgb
from renderers.meshes.assets import Assets
from renderers.meshes.loading import READERS, load_surfaces
from renderers.meshes.sources import MeshSource, find_meshes
from tests.conftest import CHECKOUT
from tests.stored.runs import answers, reopen, train, unpack

UNSAFE = re.compile(
    r"(pickle|dill|joblib|marshal|shelve|torch|torch\.jit)\.(loads?|Unpickler|open)$|read_pickle"
    r"|yaml\.(unsafe_|full_)?load(_all)?$|ray\.data\.read_|Tuner\.restore"
)
REVIEWED = {
    ("renderers/meshes/workers.py", "pickle.load"),  # from the pipe between a process and its own child
    ("renderers/plain_yaml.py", "yaml.load"),  # with a loader that makes only text, lists and dicts
}


class Trap:
    def __init__(self, file):
        self.file = file

    def __reduce__(self):
        return Path.touch, (self.file,)

    def as_bytes(self, suffix):
        """In the form that a careless reader of such a file would open."""
        stream, array = io.BytesIO(), np.array([self], object)
        if suffix == ".npz":
            np.savez(stream, difficulty=array)
        elif suffix == ".npy":
            np.save(stream, array)
        elif suffix in (".safetensors", ".pt"):
            torch.save(self, stream)
        elif suffix == ".yaml":
            return f"seed: !!python/object/apply:builtins.open [{self.file}, w]".encode()
        else:
            pickle.dump(self, stream)
        return stream.getvalue()

    def plant(self, file):
        file.write_bytes(self.as_bytes(file.suffix))
        return file


@pytest.fixture
def trap(tmp_path):
    trap = Trap(tmp_path / "sprung")
    yield trap
    assert not trap.file.exists()


@pytest.mark.parametrize(
    ("suffix", "careless"),
    [
        (".pkl", pickle.load),
        (".npy", lambda file: np.load(file, allow_pickle=True)),
        (".npz", lambda file: dict(np.load(file, allow_pickle=True))),
        (".pt", lambda file: torch.load(file, weights_only=False)),
        (".yaml", lambda file: yaml.unsafe_load(file)["seed"].close()),
    ],
)
def test_the_traps_work(tmp_path, suffix, careless):
    careless(io.BytesIO(Trap(tmp_path / "sprung").as_bytes(suffix)))
    assert (tmp_path / "sprung").exists()


def test_the_source_calls_nothing_that_unpickles():
    found = set()
    for file in (file for package in ("raypipe", "renderers", "jobs") for file in (CHECKOUT / package).rglob("*.py")):
        names = []
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Attribute):
                names.append(ast.unparse(node))
            elif isinstance(node, ast.ImportFrom):
                names += [f"{node.module}.{alias.name}" for alias in node.names]
            elif isinstance(node, ast.keyword) and node.arg == "allow_pickle":
                assert ast.unparse(node.value) == "False", file
        found |= {(file.relative_to(CHECKOUT).as_posix(), name) for name in names if UNSAFE.search(name)}
    assert found == REVIEWED


def mesh(file):
    return load_surfaces(MeshSource(file, "car", "+y", "+z"), Assets(file, []))


def weights(file):
    return build_backbone(BackboneSettings(name="stored_resnet", weights=file), initialise=True)


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("weights.pt", weights),
        ("weights.safetensors", weights),
        ("probabilities.npz", lambda file: list(read_mean_probabilities(file, 1, 1))),
        ("probabilities.pkl", lambda file: list(read_mean_probabilities(file, 1, 1))),
        ("boxes.mat", lambda file: read_mat(file, simplify_cells=True)),
        ("photo.png", read_rgb),
        ("images.parquet", lambda file: read_list(str(file), "train")),
        ("mesh.pkl", lambda file: find_meshes([file])),
        *((f"mesh{suffix}", mesh) for suffix in READERS),
    ],
)
def test_an_input_that_is_a_pickle_is_refused(trap, tmp_path, name, read):
    with pytest.raises(InputError):
        read(trap.plant(tmp_path / name))


def test_yaml_s_tags_make_no_objects(trap, tmp_path):
    file = trap.plant(tmp_path / "meshes.yaml")
    plain = {"seed": [str(trap.file), "w"]}
    assert read_yaml(file) == plain == parse_assignments([file.read_text().replace(": ", "=", 1)])
    (tmp_path / "car.obj").touch()
    with pytest.raises(InputError, match=r"meshes\.yaml"):
        find_meshes([tmp_path])


@pytest.mark.parametrize("shard", [0, 1])
@pytest.mark.parametrize("column", ["image", "image.bytes", "label", "id"])
def test_ray_s_arrow_type_for_pickles_is_never_opened(trap, tmp_path, shard, column):
    """Wherever Ray Data is imported, pyarrow unpickles such a column as it turns it into Python values."""
    from ray.data._internal.object_extensions.arrow import ArrowPythonObjectArray

    pickled = ArrowPythonObjectArray.from_objects([trap, trap])
    if column == "image.bytes":
        pickled = pa.StructArray.from_arrays([pickled], ["bytes"])
    for number in (0, 1):
        columns = {"image": [b"a", b"b"], "label": ["cat", "dog"], "id": [f"{number}a", f"{number}b"]}
        planted = {column.partition(".")[0]: pickled} if number == shard else {}
        pq.write_table(pa.table(columns | planted), tmp_path / f"{number}.parquet")
    with pytest.raises(InputError, match="column"):
        read_list(str(tmp_path / "*.parquet"), "train").source.read(np.arange(4))


@pytest.mark.parametrize("name", ["pose", "web"])
def test_a_run_from_a_stranger_is_only_data(trap, tmp_path, name):
    root = unpack(1, tmp_path / "stored")
    run = RunFolder(root / name)
    for file in run.path.rglob("*"):
        if file.suffix in (".safetensors", ".npz", ".npy"):
            trap.plant(file)
    with suppress(InputError):
        write_report(run)
    with pytest.raises(InputError, match="damaged"):
        answers(root, name)
    with pytest.raises(InputError, match="damaged"):
        train(*reopen(name, Request(run.path)))


def test_a_label_table_s_record_is_only_data(trap, tmp_path):
    root = unpack(1, tmp_path / "stored")
    table = root / "web/round-1/labels.csv"
    table.write_text(table.read_text().replace(",keep,", ",drop,", 1))
    trap.plant(*table.parent.glob(".labels.*.npy"))
    with pytest.raises(InputError, match=r"\.npy"):
        read_label_table(table, read_list(str(root / "inputs/colours"), "train"))
