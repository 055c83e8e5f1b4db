"""Reading through Ray Data, in a process of its own."""

import subprocess
import sys

PROGRAM = """
import time
from unittest import mock

import numpy as np
from raypipe.cluster.session import Session

with Session() as session:
    session.connect()
    import ray
    from raypipe.cluster import data

    def read(rows):
        return {"row": rows, "read_at": np.full(len(rows), time.time())}

    data.WINDOW_BLOCKS, data.BLOCK_ROWS, rows = 3, 10, np.arange(95)[::-1]
    for batch in (4, 25):
        batches = [loaded["row"] for loaded in data.Readers(1, 0, 1).map(read, rows, batch)]
        assert [part.tolist() for part in batches] == [rows[at : at + batch].tolist() for at in range(0, 95, batch)]

    data.WINDOW_BLOCKS = 100
    stream = data.Readers(1, 0, 1).map(read, np.arange(600), 10)
    next(stream)
    time.sleep(1)
    asked = data.FewBlocksAhead.can_add_input
    with mock.patch.object(data.FewBlocksAhead, "can_add_input", autospec=True, side_effect=asked) as turns:
        time.sleep(0.5)
    assert turns.call_count < 60, "a stream that nobody reads should rest"
    resumed = time.time()
    assert sum(loaded["read_at"][0] < resumed for loaded in stream) < 20

with mock.patch("ray.init") as init:
    try:
        ray.put(1)
    except ray.exceptions.RaySystemError:
        pass
assert not init.called
"""


def test_a_stream_keeps_its_order_across_datasets_reads_little_ahead_and_starts_no_ray():
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
