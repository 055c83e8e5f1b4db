"""Run a command in a network namespace of its own, and record every address that it or its descendants name.

Nothing can be reached from there, so a failed attempt would go unnoticed; strace sees the attempt itself.
"""

import ipaddress
import re
import shlex
import shutil
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass

import psutil

OWN_ADDRESS = "192.0.2.1"  # reserved for examples; the namespace holds it beside loopback
DNS_PORT = 53
NAMESPACE = ["unshare", "--net", "--map-root-user"]
STRACE = "strace --follow-forks --seccomp-bpf --decode-fds=path --signal=none --quiet=all"
CALLS = "bind,listen,connect,sendto,sendmsg,sendmmsg"

CALL = re.compile(r"(\w+)\(\d+<socket:\[(\d+)\]>")
ADDRESS = re.compile(r'sin6?_port=htons\((\d+)\)[^{}]*?(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"')


@dataclass(frozen=True)
class Watched:
    returncode: int
    stdout: str
    stderr: str
    bound: set[tuple[str, int]]
    contacted: set[tuple[str, int]]
    left_behind: list[str]

    def beyond_loopback(self):
        """A resolver on loopback would pass a question on, so it counts too."""
        bound = {("bound", host) for host, _ in self.bound if not _is_loopback(host)}
        return bound | {
            ("contacted", host, port) for host, port in self.contacted if not _is_loopback(host) or port == DNS_PORT
        }


def can_watch():
    tools = all(map(shutil.which, ("unshare", "ip", "strace")))
    return tools and not subprocess.run([*NAMESPACE, "strace", "true"], capture_output=True).returncode


def watch(command, folder):
    trace, status, out, err = (folder / name for name in ("trace", "status", "out", "err"))
    script = f'ip link set lo up && ip address add {OWN_ADDRESS}/32 dev lo && exec {STRACE} --trace={CALLS} "$@"'
    noting = ["sh", "-c", f'"$@"; echo $? > {shlex.quote(str(status))}', "sh", *command]
    with out.open("w") as stdout, err.open("w") as stderr:
        tracer = subprocess.Popen(
            [*NAMESPACE, "sh", "-c", script, "sh", f"--output={trace}", *noting], stdout=stdout, stderr=stderr
        )
    while tracer.poll() is None and not status.exists():
        time.sleep(0.1)
    with suppress(subprocess.TimeoutExpired):
        tracer.wait(30)  # it lives as long as any descendant does
    left_behind = [] if tracer.poll() is not None else _end_traced(tracer)
    assert status.exists(), err.read_text()
    return Watched(int(status.read_text()), out.read_text(), err.read_text(), *_addresses(trace), left_behind)


def _addresses(trace):
    bound, contacted, placed = set(), set(), set()
    for line in trace.read_text(errors="replace").splitlines():
        call, socket = found.groups() if (found := CALL.search(line)) else (None, None)
        named = {(host, int(port)) for port, host in ADDRESS.findall(line)}
        (bound if call == "bind" else contacted).update(named)
        if call == "bind":
            placed.add(socket)
        elif call == "listen" and socket not in placed:  # the kernel then binds it to every interface
            bound.add(("0.0.0.0", 0))
    return bound, contacted


def _end_traced(tracer):
    """Orphans are no longer its children, but they still name it as their tracer."""
    names = []
    for process in psutil.process_iter():
        with suppress(OSError, psutil.Error), open(f"/proc/{process.pid}/status") as status:  # noqa: PTH123
            if f"TracerPid:\t{tracer.pid}\n" in status:
                names.append(process.name())
                process.kill()
    tracer.wait()
    return names


def _is_loopback(host):
    address = ipaddress.ip_address(host)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback
