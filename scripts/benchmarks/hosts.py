"""Several hosts on one machine, as network namespaces on a switch of their own."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Iterator
from pathlib import Path

_ENTER = 'h=$1; shift; exec ip netns exec "$h" unshare --uts sh -c "hostname $h; $*"'


def _ip(*words: str) -> str:
    return subprocess.run(["ip", *words], check=True, capture_output=True, text=True).stdout


def why_not() -> str | None:
    """The reason why this user cannot have hosts, if there is one."""
    name = f"partita{os.getpid()}-probe"
    try:
        _ip("netns", "add", name)
        _ip("netns", "del", name)
    except (OSError, subprocess.CalledProcessError) as error:
        return f"this user may not make network namespaces: {getattr(error, 'stderr', error)}"
    return None


class Hosts:
    """A command that starts with `under` runs on the first host. With `options`, it uses all."""

    def __init__(self, count: int, slots: int, folder: Path) -> None:
        self.names = [f"partita{os.getpid()}-h{i}" for i in range(count)]
        self.switch = f"partita{os.getpid()}-switch"
        agent, hostfile = folder / "agent", folder / "hostfile"
        agent.write_text(f"#!/bin/sh\n{_ENTER}\n")
        agent.chmod(0o755)
        hostfile.write_text("".join(f"{name} slots={slots}\n" for name in self.names))
        self.options = ["--hostfile", str(hostfile)]
        self.under = [
            *("ip", "netns", "exec", self.names[0], "unshare", "--uts"),
            *("sh", "-c", 'hostname "$0" && exec "$@"', self.names[0]),
            # The hosts have fewer cores between them than they have slots.
            *("env", "OMPI_MCA_mpi_yield_when_idle=1"),
            *(f"OMPI_MCA_plm_rsh_agent={agent}", f"PRTE_MCA_plm_ssh_agent={agent}"),  # 4.1 and 5.
        ]

    def cap(self, rate: str) -> None:
        """Of each link, in each direction."""
        shape = ["root", "tbf", "rate", rate, "burst", "256kb", "latency", "50ms"]
        for i, name in enumerate(self.names):
            for space, device in [(name, "eth0"), (self.switch, f"port{i}")]:
                _ip("netns", "exec", space, "tc", "qdisc", "add", "dev", device, *shape)

    def cut(self, host: int) -> None:
        """Its packets are lost from now on, and nothing tells it so."""
        _ip("-n", self.switch, "link", "set", f"port{host}", "nomaster")

    def processes(self) -> list[int]:
        return [int(pid) for name in self.names for pid in _ip("netns", "pids", name).split()]


@contextlib.contextmanager
def hosts(count: int, slots: int, folder: Path) -> Iterator[Hosts]:
    made = Hosts(count, slots, folder)

    def end_processes() -> None:
        for pid in made.processes():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    with contextlib.ExitStack() as undo:
        for name in [made.switch, *made.names]:
            _ip("netns", "add", name)
            undo.callback(_ip, "netns", "del", name)
        undo.callback(end_processes)
        _ip("-n", made.switch, "link", "add", "name", "switch", "up", "type", "bridge")
        for i, name in enumerate(made.names):
            pair = ["type", "veth", "peer", "name", "eth0", "netns", name]
            _ip("-n", made.switch, "link", "add", f"port{i}", "up", "master", "switch", *pair)
            _ip("-n", name, "address", "add", f"10.0.0.{i + 1}/24", "dev", "eth0")
            for device in ("lo", "eth0"):
                _ip("-n", name, "link", "set", device, "up")
        yield made
