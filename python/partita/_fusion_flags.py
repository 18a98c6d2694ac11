"""Reads the setting graph_kernel_flags."""

from dataclasses import dataclass, fields

from partita._caller import warn


@dataclass
class FusionFlags:
    enable_cluster_ops: tuple[str, ...] = ()
    disable_cluster_ops: tuple[str, ...] = ()
    enable_cluster_ops_only: tuple[str, ...] = ()
    opt_level: int = 2
    dump_as_text: bool = False


def parse_fusion_flags(text: str) -> FusionFlags:
    flags = FusionFlags()
    known = [f"--{field.name}" for field in fields(flags)]
    for word in text.split():
        flag, _, value = word.partition("=")
        if flag not in known:
            warn(f"graph_kernel_flags: {word} is ignored; the flags are {', '.join(known)}")
        elif flag == "--opt_level":
            if value not in ("0", "1", "2", "3"):
                raise ValueError(f'graph_kernel_flags: --opt_level is 0 to 3, not "{value}"')
            flags.opt_level = int(value)
        elif flag == "--dump_as_text":
            if value not in ("", "true", "false"):
                raise ValueError(f'graph_kernel_flags: {flag} is true or false, not "{value}"')
            flags.dump_as_text = value != "false"
        else:
            setattr(flags, flag[2:], tuple(filter(None, value.split(","))))
    return flags
