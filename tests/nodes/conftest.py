import itertools
import os
import secrets
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from benchmarks.nodes import wait_for

NUMBERS = itertools.count()


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    """A MinIO server on loopback. The AWS variables point at it, and leave the SDK nothing to look up."""
    if not shutil.which("minio"):
        pytest.skip("needs an S3 server: put `minio` on PATH (conda-forge has it as minio-server)")
    from pyarrow import fs

    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    folder, secret = tmp_path_factory.mktemp("minio"), secrets.token_hex(16)
    own = {"MINIO_ROOT_USER": "raypipe", "MINIO_ROOT_PASSWORD": secret, "MINIO_CI_CD": "on", "HOME": str(folder)}
    own |= dict.fromkeys(("MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"), "off")
    command = [shutil.which("minio"), "server", "--quiet", "--address", address, folder / "data"]
    with pytest.MonkeyPatch.context() as patch, subprocess.Popen(command, env=own) as server:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        aws = {"ENDPOINT_URL": f"http://{address}", "REGION": "us-east-1", "EC2_METADATA_DISABLED": "true"}
        aws |= {"ACCESS_KEY_ID": "raypipe", "SECRET_ACCESS_KEY": secret}
        for name, value in (aws | dict.fromkeys(("CONFIG_FILE", "SHARED_CREDENTIALS_FILE"), os.devnull)).items():
            patch.setenv(f"AWS_{name}", value)
        client = fs.S3FileSystem(endpoint_override=aws["ENDPOINT_URL"], region="us-east-1", allow_bucket_creation=True)

        def answers():
            assert server.poll() is None, "MinIO did not start"
            try:
                client.create_dir("ready")
            except OSError:
                return False
            return True

        try:
            wait_for(answers)
            yield client
        finally:
            server.kill()


class Bucket:
    """Seen from outside raypipe."""

    def __init__(self, client):
        self._client, self.name = client, f"bucket-{next(NUMBERS)}"
        client.create_dir(self.name)

    def __truediv__(self, key):
        return f"s3://{self.name}/{key}"

    def put(self, key, content):
        if isinstance(content, Path) and content.is_dir():
            for file in content.iterdir():
                self.put(f"{key}/{file.name}", file)
            return
        with self._client.open_output_stream(f"{self.name}/{key}", compression=None) as stream:
            stream.write(content.read_bytes() if isinstance(content, Path) else content)

    def read(self, key):
        with self._client.open_input_file(f"{self.name}/{key}") as file:
            return file.read()

    def delete(self, key):
        self._client.delete_file(f"{self.name}/{key}")

    def keys(self, folder):
        from pyarrow.fs import FileSelector

        found = self._client.get_file_info(FileSelector(f"{self.name}/{folder}", True, recursive=True))
        return {info.path.removeprefix(f"{self.name}/{folder}/") for info in found if info.is_file}


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Moves the test to the machine of this name, which at first has no copy of anything."""

    def move(name):
        monkeypatch.setenv("RAYPIPE_SHARED", str(tmp_path / name))

    move("first")
    return move


@pytest.fixture
def bucket(s3, machine):
    return Bucket(s3)
