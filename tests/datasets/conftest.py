import pytest

from tests.datasets.parts import write_parts


@pytest.fixture(scope="session")
def parts(tmp_path_factory):
    return write_parts(tmp_path_factory.mktemp("meshes") / "parts")
