import tracemalloc
import zipfile

import numpy as np
import pytest

from raypipe.web import probabilities
from raypipe.web.probabilities import read_mean_probabilities
from renderers.errors import InputError

MODELS = np.random.default_rng(0).dirichlet(np.ones(4), (3, 25))


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(probabilities, "CHUNK_VALUES", 40)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "models.npz"


def with_row(row):
    return np.concatenate([MODELS[0, :17], [row], MODELS[0, 18:]])


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_models_of_any_layout_are_averaged(path, save):
    save(path, a=MODELS[0].astype(np.float16), b=np.asfortranarray(MODELS[1]), c=MODELS[2].astype(">f4"))
    chunks = list(read_mean_probabilities(path, 25, 4))
    assert [len(chunk) for chunk in chunks] == [10, 10, 5]
    assert np.concatenate(chunks) == pytest.approx(MODELS.mean(axis=0), abs=2e-4)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_the_file_is_never_whole_in_memory(path, save, monkeypatch):
    monkeypatch.setattr(probabilities, "CHUNK_VALUES", 10_000)
    save(path, a=np.full((10_000, 100), 0.01))
    tracemalloc.start()
    try:
        assert sum(len(chunk) for chunk in read_mean_probabilities(path, 10_000, 100)) == 10_000
        assert tracemalloc.get_traced_memory()[1] < 2e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (MODELS[0].T, r"'bad' in .* has shape \(4, 25\), but there are 25 images in 4 classes"),
        (np.arange(25), "has shape"),
        (np.log(MODELS[0]), "apply softmax"),
        (with_row([2, -1, 0, 0]), "Row 17 .* not a row of probabilities"),
        (with_row([0, 0, 0, 0]), "Row 17 .* sums to 0"),
        (with_row([np.nan, 1, 0, 0]), "Row 17 .* NaN"),
        (MODELS[0].astype(object), "type object"),
    ],
)
def test_bad_array_is_named(path, array, message):
    np.savez(path, good=MODELS[1], bad=array)
    with pytest.raises(InputError, match=message):
        list(read_mean_probabilities(path, 25, 4))


def test_large_column_major_array_is_refused(path):
    np.savez(path, a=np.full((200, 4), 0.25, order="F"))
    with pytest.raises(InputError, match="ascontiguousarray"):
        list(read_mean_probabilities(path, 200, 4))


def test_bad_files_are_explained(path):
    def refused(message):
        with pytest.raises(InputError, match=message):
            list(read_mean_probabilities(path, 25, 4))

    refused("Cannot read")
    path.write_text("id,probability")
    refused("not an .npz")
    np.savez(path)
    refused("no arrays")
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("notes.txt", "no array here")
    refused("not a NumPy array")
    np.savez(path, a=MODELS[0])
    content = bytearray(path.read_bytes())
    content[content.index(MODELS[0].tobytes())] ^= 1
    path.write_bytes(content)
    refused("damaged")
