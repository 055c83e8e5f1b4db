"""That the watch which tests/cluster/test_local.py keeps over a run can fail. Nothing here leaves the namespace."""

import sys

import pytest

from tests.safety.sockets import OWN_ADDRESS, can_watch, watch

CARELESS = f"""
import os, socket, time
if os.fork():
    raise SystemExit(3)
time.sleep(0.2)  # an orphan by now, as Ray's daemons can be
socket.socket().connect_ex(("{OWN_ADDRESS}", 81))
socket.socket().connect_ex(("127.0.0.1", 82))
datagrams = socket.socket(type=socket.SOCK_DGRAM)
datagrams.sendto(b"", ("{OWN_ADDRESS}", 83))
datagrams.sendmsg([b""], [], 0, ("127.0.0.1", 53))
socket.create_server(("127.0.0.1", 0))
socket.socket().listen()
socket.create_server(("{OWN_ADDRESS}", 0))
socket.create_server(("::", 0), family=socket.AF_INET6)
"""


def test_refused_attempts_and_open_ports_are_noticed(tmp_path):
    if not can_watch():
        pytest.skip("needs network namespaces, ip and strace")
    watched = watch([sys.executable, "-c", CARELESS], tmp_path)
    assert (watched.returncode, watched.stderr, watched.left_behind) == (3, "", [])
    assert watched.beyond_loopback() == {
        ("contacted", OWN_ADDRESS, 81),
        ("contacted", OWN_ADDRESS, 83),
        ("contacted", "127.0.0.1", 53),
        ("bound", "0.0.0.0"),
        ("bound", "::"),
        ("bound", OWN_ADDRESS),
    }
