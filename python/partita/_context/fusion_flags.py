"""Reads the setting graph_kernel_flags."""

import contextlib
import itertools
import re
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from partita import _core
from partita._caller import warn


@dataclass(frozen=True)
class FusionFlags:
    enable_cluster_ops: tuple[str, ...] = ()
    disable_cluster_ops: tuple[str, ...] = ()
    enable_cluster_ops_only: tuple[str, ...] = ()
    opt_level: int = 2
    dump_as_text: bool = False

    def options(self) -> _core.FusionOptions:
        return _core.FusionOptions(
            self.opt_level,
            self.enable_cluster_ops,
            self.disable_cluster_ops,
            self.enable_cluster_ops_only,
        )


def dump_plan(name: str, table: str) -> None:
    """Writes graph_kernel_dump/NAME-N.txt, with the first N that is free."""
    folder = Path("graph_kernel_dump")
    folder.mkdir(exist_ok=True)
    stem = re.sub(r"\W", "_", name)[:50]
    for number in itertools.count():
        with (
            contextlib.suppress(FileExistsError),
            (folder / f"{stem}-{number}.txt").open("x") as file,
        ):
            file.write(table)
            return


def parse_fusion_flags(text: str, quiet: bool = False) -> FusionFlags:
    flags: dict[str, Any] = {}
    known = [f"--{field.name}" for field in fields(FusionFlags)]
    for word in text.split():
        flag, _, value = word.partition("=")
        if flag not in known:
            if not quiet:
                warn(f"graph_kernel_flags: {word} is ignored; the flags are {', '.join(known)}")
        elif flag == "--opt_level":
            if value not in ("0", "1", "2", "3"):
                raise ValueError(f'graph_kernel_flags: --opt_level is 0 to 3, not "{value}"')
            flags["opt_level"] = int(value)
        elif flag == "--dump_as_text":
            if value not in ("", "true", "false"):
                raise ValueError(f'graph_kernel_flags: {flag} is true or false, not "{value}"')
            flags["dump_as_text"] = value != "false"
        else:
            flags[flag[2:]] = tuple(filter(None, value.split(",")))
    return FusionFlags(**flags)
