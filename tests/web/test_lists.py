import json
import pickle
import shutil
import threading
import uuid
import zipfile

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from fsspec.implementations.memory import MemoryFileSystem
from hypothesis import given
from hypothesis import strategies as st

from raypipe.web.lists import read_list, read_unlabelled
from renderers.errors import InputError


def put(root, files):
    """Write text files; a file given no text holds its own name, which stands for its image."""
    for name, text in (files if isinstance(files, dict) else dict.fromkeys(files)).items():
        with fsspec.open(f"{root}/{name}", "wb", auto_mkdir=True) as file:
            file.write((name if text is None else text).encode())
    return str(root)


def shard(path, metadata=None, **columns):
    with fsspec.open(str(path), "wb", auto_mkdir=True) as file:
        pq.write_table(pa.table(columns, metadata=metadata), file, row_group_size=2)
    return str(path)


def names(images):
    return [images.classes[label] for label in images.labels]


def contents(images):
    return images.source.read(np.arange(len(images)))


@pytest.fixture(params=["local", "file", "memory"])
def root(request, tmp_path):
    return {"local": str(tmp_path), "file": tmp_path.as_uri(), "memory": f"memory://{uuid.uuid4()}"}[request.param]


def test_real_webvision_lists_have_their_counts(data):
    folder = data / "web/webvision"
    counts = np.loadtxt(folder / "class_counts_0-9.tsv", int, skiprows=1)
    images = read_list(str(folder), "train")
    assert (len(images), len(images.classes), images.classes[0]) == (25_744, 1000, "n01440764")
    assert np.bincount(images.labels).tolist() == counts[:, 3].tolist()
    ids = images.ids.to_pylist()
    assert len(set(ids)) == 25_744
    assert images.labels[ids.index("google/q0019/vrAys78ZIZcTjM.jpg")] == 9
    assert len(pickle.dumps(images)) < 48 * len(images)
    assert "no such file" in str(images.source.read(np.array([0]))[0])
    mini = read_list(str(folder), "train", mini=True)
    assert (len(mini.classes), np.bincount(mini.labels).tolist()) == (50, counts[:, 1].tolist())


@pytest.mark.parametrize(("train", "val"), [("", "val_images_256"), ("train_images_256/", "val_images_resized")])
def test_webvision_layouts(root, train, val):
    google = "\ufeffgoogle/q00001/-a.jpg 0\r\n\r\ngoogle/q00002/a b.jpg\t50 \r\n"
    files = {
        "info/synsets.txt": "".join(f"n{label:02} a thing, or two\n" for label in range(60)),
        "info/train_filelist_google.txt": google,
        "info/train_filelist_all.txt": google + "flickr/q00001/-a.jpg 1",
        "info/val_filelist.txt": "val1.jpg 49\nval2.jpg 50\n",
        "info/test_filelist.txt": "test1.jpg\n",
    }
    put(root, files)
    put(root, [f"{train}google/q00001/-a.jpg", f"{val}/val1.jpg", "test_images/test1.jpg"])
    images = read_list(root, "train")
    assert images.ids.to_pylist() == ["google/q00001/-a.jpg", "google/q00002/a b.jpg", "flickr/q00001/-a.jpg"]
    assert names(images) == ["n00", "n50", "n01"]
    assert contents(images)[0] == f"{train}google/q00001/-a.jpg".encode()
    assert names(read_list(root, "train", mini=True)) == ["n00"]
    assert read_list(root, "test", classes=["n50", "n49"]).labels.tolist() == [1, 0]
    assert contents(read_list(root, "val", mini=True)) == [f"{val}/val1.jpg".encode()]
    test = read_unlabelled([root])
    assert (test.ids.to_pylist(), contents(test)) == (["test1.jpg"], [b"test_images/test1.jpg"])


@pytest.mark.parametrize("line", ["b.jpg", "b.jpg 2", "b.jpg -1", "b.jpg cat", "b.jpg 99999999999"])
def test_a_bad_webvision_line_is_named(tmp_path, line):
    put(tmp_path, {"info/synsets.txt": "n1 a\nn2 b\n", "info/val_filelist.txt": f"a.jpg 0\n\n{line}\n"})
    with pytest.raises(InputError, match=f"val_filelist.txt, line 3: '{line}'"):
        read_list(str(tmp_path), "val")


def test_imagenette_parts(data):
    train = read_list(str(data / "web/imagenette224"), "train")
    val = read_list(str(data / "web/imagenette224"), "val", classes=train.classes[::-1])
    assert (np.bincount(train.labels).tolist(), np.bincount(val.labels).tolist()) == ([80] * 10, [20] * 10)
    assert names(val) == [path.split("/")[0] for path in val.ids.to_pylist()]


def test_class_folders(root):
    put(root, ["train/a.JPG", "bus/deep/b.png", "bus/._b.png", "bus/notes.txt", ".cache/c.jpg", "preview.png"])
    images = pickle.loads(pickle.dumps(read_list(root, "train")))
    assert (names(images), images.ids.to_pylist()) == (["bus", "train"], ["bus/deep/b.png", "train/a.JPG"])
    assert contents(images) == [b"bus/deep/b.png", b"train/a.JPG"]
    assert names(read_list(root, "val", mini=True, classes=["car", "bus"])) == ["bus"]
    with pytest.raises(InputError, match=r"a.JPG: the label 'train' is not among the 2 classes \(car, bus\)"):
        read_list(root, "val", classes=["car", "bus"])


def test_a_zip_archive(tmp_path):
    with zipfile.ZipFile(tmp_path / "pets.zip", "w") as archive:
        for name in ("pets/cat/a.jpg", "pets/dog/b.jpg"):
            archive.writestr(name, name)
    images = pickle.loads(pickle.dumps(read_list(f"zip://pets::{tmp_path}/pets.zip", "train")))
    assert (names(images), contents(images)) == (["cat", "dog"], [b"pets/cat/a.jpg", b"pets/dog/b.jpg"])


def test_remote_reads_overlap(monkeypatch):
    images = read_list(put(f"memory://{uuid.uuid4()}", ["a/1.jpg", "a/2.jpg", "b/3.jpg"]), "train")
    together = threading.Barrier(3, timeout=5)
    monkeypatch.setattr(MemoryFileSystem, "cat_file", lambda self, path: bytes([together.wait()]))
    assert set(contents(images)) == {b"\0", b"\1", b"\2"}


def test_csv(root):
    table = "My list\nImage;Label;checked\n..\\pics\\a.jpg;dog;10\nb.jpg;cat;9\nb.jpg;dog;9\n"
    put(root, {"lists/all.csv": table, "pics/a.jpg": "A", "lists/b.jpg": "B"})
    images = read_list(f"{root}/lists/all.csv", "train")
    assert (images.classes, images.labels.tolist()) == (("cat", "dog"), [1, 0, 1])
    assert images.ids.to_pylist() == ["..\\pics\\a.jpg", "b.jpg", "b.jpg#2"]
    assert contents(images) == [b"A", b"B", b"B"]
    assert read_list(f"{root}/lists/all.csv", "train", label_column="checked").classes == ("9", "10")
    with pytest.raises(InputError, match="line 4: the label 'cat' is not among"):
        read_list(f"{root}/lists/all.csv", "val", classes=["dog", "cow"])


@given(paths=st.lists(st.sampled_from(["a", "b", "a#2", "a#3", "a#2#2"]), min_size=2, max_size=12))
def test_ids_are_unique(paths):
    table = "image,label\n" + "".join(f"{path},{row}\n" for row, path in enumerate(paths))
    ids = read_list(put("memory://unique", {"list.csv": table}) + "/list.csv", "train").ids.to_pylist()
    assert len(set(ids)) == len(paths)
    assert all(map(str.startswith, ids, paths))


def test_cifar10n(data):
    folder = str(data / "web/cifar10n")
    worse, clean = (read_list(folder, "train", label_column=column) for column in ("worse_label", "clean_label"))
    assert (len(worse), worse.classes[3], worse.ids[49_999].as_py()) == (50_000, "cat", "49999")
    assert (worse.labels != clean.labels).mean() == pytest.approx(0.4021, abs=1e-4)
    for path in (folder, f"{folder}/test-00.parquet", f"{folder}/test*"):
        test = read_list(path, "test", label_column="worse_label", classes=worse.classes)
        assert np.bincount(test.labels).tolist() == [1000] * 10
    stored = pq.read_table(f"{folder}/test-00.parquet")["image"]
    assert test.source.read(np.array([9999, 0, 2000])) == stored.take([9999, 0, 2000]).to_pylist()
    with pytest.raises(InputError, match=r"several label columns: clean_label, .*worse_label"):
        read_list(folder, "train")
    with pytest.raises(InputError, match=r"no column 'worst'.*worse_label"):
        read_list(folder, "train", label_column="worst")


def test_hugging_face_shards(root):
    metadata = {"huggingface": json.dumps({"info": {"features": {"label": {"names": ["crane", "owl", "crane"]}}}})}
    for name, encoded, labels in [("train-0", [b"a", None], [2, 0]), ("train-1", [b"c"], [1]), ("test", [b"t"], [1])]:
        cells = [{"bytes": image, "path": "x.jpg"} for image in encoded]
        shard(f"{root}/data/{name}.parquet", metadata, image=cells, label=labels)
    images = read_list(root, "train")
    assert (names(images), images.ids.to_pylist()) == (["crane (2)", "crane", "owl"], ["0", "1", "2"])
    first, missing, last = contents(images)
    assert (first, last) == (b"a", b"c")
    assert "train-0.parquet, row 1: holds no image" in str(missing)
    assert contents(read_list(root, "val")) == contents(read_unlabelled([root])) == [b"t"]


def test_parquet_is_unpacked_lazily_and_again_when_lost_or_changed(tmp_path, monkeypatch):
    monkeypatch.setenv("RAYPIPE_CACHE", str(tmp_path / "cache"))
    path = shard(tmp_path / "a.parquet", image=[b"a", b"bb", b"ccc"], label=[0, 1, 0])
    images = read_list(path, "train")
    assert not (tmp_path / "cache").exists()
    assert images.source.read(np.array([2, 0, 2])) == [b"ccc", b"a", b"ccc"]
    shutil.rmtree(tmp_path / "cache")
    assert contents(pickle.loads(pickle.dumps(images))) == [b"a", b"bb", b"ccc"]
    shard(path, image=[b"xxxx", b"yy", b"z"], label=[0, 1, 0])
    assert contents(read_list(path, "train")) == [b"xxxx", b"yy", b"z"]


@pytest.mark.parametrize(
    ("stored", "classes", "expected"),
    [
        ([10, 2, 2], None, [1, 0, 0]),
        ([1.0, 0.0], ["dog", "cat"], [1, 0]),
        ([10, 2], ["10", "2", "3"], [0, 1]),
        ([7, 12], ["012", "007"], [1, 0]),
        (["1", "0"], ["other", "0", "1"], [2, 1]),
        (pa.array(["Dog ", "cat"]).dictionary_encode(), ["dog", "cat"], [0, 1]),
        ([0, 2], ["dog", "cat"], "row 1: the label '2' is outside the 2 classes"),
        ([0, -1], ["dog", "cat"], "row 1: the label '-1' is outside"),
        ([1, 0], ["1", "2"], "row 1: the label '0' is not among"),
        ([1, None], None, "row 1: the label '' is empty"),
        ([[1], [0]], None, "must hold one name or number a row"),
    ],
)
def test_labels_are_matched_to_classes(tmp_path, stored, classes, expected):
    path = shard(tmp_path / "a.parquet", image=[b"x"] * len(stored), label=stored)
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            read_list(path, "val", classes=classes)
    else:
        assert read_list(path, "val", classes=classes).labels.tolist() == expected


def test_named_numbers_are_matched_by_name(tmp_path):
    put(tmp_path, {"classes.txt": "dog\ncat\nunused\n"})
    path = shard(tmp_path / "a.parquet", image=[b"x", b"y"], label=[0, 1])
    assert read_list(path, "train").classes == ("dog", "cat", "unused")
    assert read_list(path, "val", classes=["cat", "dog"]).labels.tolist() == [1, 0]


def test_unlabelled_inputs_keep_their_order(tmp_path):
    put(tmp_path, {"one.jpg": "1", "many/b.png": "3", "many/a.png": "2", "list.csv": "image\nmany/a.png\n"})
    shard(tmp_path / "a.parquet", id=["p"], image=[b"4"])
    images = read_unlabelled([f"{tmp_path}/{name}" for name in ("one.jpg", "many", "a.parquet", "list.csv")])
    assert images.ids.to_pylist() == [f"{tmp_path}/one.jpg", "a.png", "b.png", "p", "many/a.png"]
    assert images.source.read(np.array([3, 2, 0, 1, 4])) == [b"4", b"3", b"1", b"2", b"2"]
    assert (images.labels.tolist(), images.source.name(2)) == ([-1] * 5, f"{tmp_path}/many/b.png")


@pytest.mark.parametrize(
    ("files", "name", "message"),
    [
        ([], "absent", "does not exist"),
        (["a.jpg"], "", "no folders of images"),
        (["a.jpg"], "a.jpg", "not a list of labelled images"),
        (["images/cat/a.jpg"], "", "only the class 'images'"),
        (["q0001/a.jpg", "q0002/a.jpg"], "", "queries, not classes"),
        (["val/cat/a.jpg"], "", "no folder train"),
        (["test-0.parquet"], "", "no shards named train"),
        (["a.parquet"], "", "cannot be read as Parquet"),
        ({"a.csv": "image,size\na.jpg,3\n"}, "a.csv", "no label column among image, size"),
        ({"info/val_filelist.txt": "", "info/synsets.txt": "n1\n"}, "", "train_filelist_all.txt does not exist"),
    ],
)
def test_unusable_data_is_explained(tmp_path, files, name, message):
    with pytest.raises(InputError, match=message):
        read_list(f"{put(tmp_path, files)}/{name}", "train")


def test_an_unknown_protocol_is_explained():
    with pytest.raises(InputError, match="nonesuch://pets cannot be opened"):
        read_list("nonesuch://pets", "train")
