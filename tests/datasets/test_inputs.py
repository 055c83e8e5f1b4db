import pytest

from raypipe.datasets.inputs import DatasetInputs, dataset_settings
from renderers.errors import InputError
from tests.datasets.parts import write_parts


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        ({"distance": [0.4, 0.9]}, "diagonals are 9.*inside"),
        ({"distance": [400, 1e9]}, "diagonals are 9.*pixels"),
        ({"fill": [25, 70]}, "fill is a share"),
        ({"fill": [1e-6, 0.5]}, "fill is a share"),
        ({"size": [64, 48], "intrinsics": [60, 60, 640, 24]}, "outside the frame"),
        ({"size": [4096, 4097]}, "less than or equal to 4096"),
        ({"size": [4096, 4096], "objects": 60, "distractors": 6}, "limit for frames of this size is 65 "),
        ({"object": 3}, "frame.object is not a setting.*objects"),
    ],
)
def test_useless_frames_are_refused(parts, frame, message):
    with pytest.raises(InputError, match=message):
        DatasetInputs.open(dataset_settings({"meshes": [parts], "frame": frame}))


@pytest.mark.parametrize(("size", "most"), [(299, 100_000_000), (4096, 596_046)])
def test_a_dataset_is_limited_in_views_and_in_pixels(size, most):
    assert dataset_settings({"size": size, "count": most}).count == most
    with pytest.raises(InputError, match=f"limit for views of this size is {most:,}"):
        dataset_settings({"size": size, "count": most + 1})


def test_bop_notices_a_false_symmetry_and_its_correction(tmp_path, caplog):
    parts, seen = write_parts(tmp_path / "parts"), []
    for symmetry in ("{up: 5, front: 2}", 2, 5):
        (parts / "meshes.yaml").write_text(f"classes: {{spike: {{up: +z, front: +x, symmetry: {symmetry}}}}}")
        caplog.clear()
        digests = DatasetInputs.open(dataset_settings({"meshes": [parts], "format": "bop"})).digests()
        seen.append((digests["symmetries"], "declared symmetry" in caplog.text))
    assert len({digest for digest, _ in seen}) == 3
    assert seen[0][1] and not seen[2][1]
