"""Several hosts on one machine, as network namespaces on a switch of their own."""

import contextlib
import json
import os
import shlex
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.command import PARTITA

# Stands in for ssh. A host's own script, beside this one, sets it up.
_ENTER = 'h=$1; shift; exec ip netns exec "$h" unshare --uts sh -c ". ${0%/*}/$h.sh; $*"'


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
        self._folder = folder
        for name in self.names:
            (folder / f"{name}.sh").write_text(f"hostname {name}\n")
        hostfile.write_text("".join(f"{name} slots={slots}\n" for name in self.names))
        self.options = ["--hostfile", str(hostfile)]
        self.under = [
            *("ip", "netns", "exec", self.names[0], "unshare", "--uts"),
            *("sh", "-c", '. "$0" && exec "$@"', str(folder / f"{self.names[0]}.sh")),
            # The hosts have fewer cores between them than they have slots.
            *("env", "OMPI_MCA_mpi_yield_when_idle=1"),
            *(f"OMPI_MCA_plm_rsh_agent={agent}", f"PRTE_MCA_plm_ssh_agent={agent}"),  # 4.1 and 5.
        ]

    @staticmethod
    def address(host: int) -> str:
        return f"10.0.0.{host + 1}"

    def call(self, command: str, *words: object) -> str:
        """What a command of Partita prints when it runs on all hosts."""
        line = [*self.under, PARTITA, command, *self.options, *words]
        done = subprocess.run(list(map(str, line)), capture_output=True, text=True)
        if done.returncode != 0:
            raise SystemExit(done.stderr)
        return done.stdout

    def _set_up(self, host: int, *words: object) -> None:
        with (self._folder / f"{self.names[host]}.sh").open("a") as script:
            script.write(shlex.join(map(str, words)) + " >/dev/null\n")

    def cap(self, rate: str, delay: str = "", burst: str = "256kb") -> bool:
        """Of each link, in each direction. Returns whether the kernel could add the delay too."""
        shape = ["root", "handle", "1:", "tbf", "rate", rate, "burst", burst, "latency", "50ms"]
        for i, name in enumerate(self.names):
            for space, device in [(name, "eth0"), (self.switch, f"port{i}")]:
                _ip("netns", "exec", space, "tc", "qdisc", "add", "dev", device, *shape)
        try:
            for i in range(len(self.names) if delay else 0):
                late = ["dev", f"port{i}", "parent", "1:1", "netem", "delay", delay]
                _ip("netns", "exec", self.switch, "tc", "qdisc", "add", *late)
        except subprocess.CalledProcessError:
            return False
        return bool(delay)

    def separate(self, folder: Path) -> list[Path]:
        """Gives each host but the first an empty folder in the place of this one. Returns where
        those really are."""
        disks = [Path(tempfile.mkdtemp(dir=self._folder)) for _ in self.names[1:]]
        for host, disk in enumerate(disks, 1):
            self._set_up(host, "mount", "--bind", disk, folder)
            self._set_up(host, "cd", folder)
        return disks

    def confine(self, host: int, cpu: int) -> None:
        """Lets the host run on one CPU only."""
        self._set_up(host, "eval", f"taskset -cp {cpu} $$")

    def received(self, host: int) -> int:
        """The bytes that its link has carried to it so far, with all headers."""
        (link,) = json.loads(_ip("-n", self.names[host], "-s", "-j", "link", "show", "eth0"))
        return int(link["stats64"]["rx"]["bytes"])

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
            _ip("-n", name, "address", "add", f"{made.address(i)}/24", "dev", "eth0")
            for device in ("lo", "eth0"):
                _ip("-n", name, "link", "set", device, "up")
        yield made
