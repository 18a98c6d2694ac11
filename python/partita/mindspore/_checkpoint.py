"""Saving and loading MindSpore's .ckpt files. A process reads or writes a whole file."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import partita as pt
from partita import _checkpoint
from partita._caller import warn
from partita._writing import replacing
from partita.mindspore import _ckpt_format
from partita.mindspore._settings import refuse_unless
from partita.mindspore._tensors import read
from partita.mindspore.nn._optimizers import _Respelled

__all__ = ["load_checkpoint", "load_param_into_net", "save_checkpoint"]


def save_checkpoint(
    save_obj: Any,
    ckpt_file_name: Any,
    integrated_save: bool = True,
    async_save: bool = False,
    append_dict: Any = None,
    enc_key: Any = None,
    enc_mode: str = "AES-GCM",
    choice_func: Callable[[str], bool] | None = None,
    crc_check: bool = False,
    format: str = "ckpt",
) -> None:
    """Each process that calls it writes the file that it names. If a tensor is cut, all must."""
    refuse_unless("save_checkpoint", enc_key=(enc_key, None), crc_check=(crc_check, False))
    path = Path(os.fspath(ckpt_file_name).removesuffix(f".{format}") + f".{format}")
    if format == "safetensors":
        pt.save_checkpoint(save_obj, path, append_dict=append_dict, choice_func=choice_func)
        return
    refuse_unless("save_checkpoint", format=(format, "ckpt"))
    named = _checkpoint._by_name([save_obj, append_dict or {}])
    named.pop(_checkpoint._RANDOM_STATE, None)
    cells = save_obj.cells_and_names() if isinstance(save_obj, pt.nn.Cell) else ()
    for _, cell in cells:
        named |= cell._as_in_mindspore() if isinstance(cell, _Respelled) else {}
    values = (
        (name, x if isinstance(x, str) else read(_checkpoint._tensor(name, x)))
        for name, x in named.items()
        if not choice_func or choice_func(name)
    )
    try:
        with replacing(path.resolve()) as new:
            _ckpt_format.write(new, values)
    finally:
        for _ in values:  # After a failure here, the other processes still gather tensors.
            pass


def load_checkpoint(
    ckpt_file_name: Any,
    net: Any = None,
    strict_load: bool = False,
    filter_prefix: Any = None,
    dec_key: Any = None,
    dec_mode: str = "AES-GCM",
    specify_prefix: Any = None,
    choice_func: Callable[[str], bool] | None = None,
    crc_check: bool = False,
    remove_redundancy: bool = False,
    format: str = "ckpt",
) -> dict[str, Any]:
    refuse_unless(
        "load_checkpoint",
        dec_key=(dec_key, None),
        specify_prefix=(specify_prefix, None),
        remove_redundancy=(remove_redundancy, False),
    )
    path = Path(ckpt_file_name)
    if path.suffix != ".ckpt" or path.is_dir():
        return pt.load_checkpoint(path, net, strict_load, filter_prefix, choice_func=choice_func)
    left_out = (filter_prefix,) if isinstance(filter_prefix, str) else tuple(filter_prefix or ())
    loaded = {
        name: value if isinstance(value, str) else pt.Parameter(value, name)
        for name, value in _ckpt_format.read(path).items()
        if not name.startswith(left_out) and (choice_func is None or choice_func(name))
    }
    if net is not None:
        load_param_into_net(net, loaded, strict_load)
    return loaded


def load_param_into_net(
    net: Any,
    parameter_dict: dict[str, Any],
    strict_load: bool = False,
    remove_redundancy: bool = False,
) -> tuple[list[str], list[str]]:
    refuse_unless("load_param_into_net", remove_redundancy=(remove_redundancy, False))
    own = _checkpoint._by_name(net)
    own.pop(_checkpoint._RANDOM_STATE, None)
    tensors = {name: x for name, x in parameter_dict.items() if not isinstance(x, str)}
    missing, unused = [n for n in own if n not in tensors], [n for n in tensors if n not in own]
    prefixes = (a.removesuffix(b) for b in missing for a in unused if a.endswith(f".{b}"))
    if prefix := next(prefixes, ""):  # As in MindSpore, what is missing may have a prefix.
        warn(f'the checkpoint\'s names are also tried without their prefix "{prefix}"')
        tensors |= {n: tensors.pop(prefix + n) for n in missing if prefix + n in tensors}
    elif len(missing) == len(own):
        warn(f"none of the network's {len(own)} Parameters is in the checkpoint")
        return missing, unused
    for name in {"global_step", "learning_rate"} & own.keys() & tensors.keys():
        wanted = _checkpoint._tensor(name, own[name])
        if tensors[name].size == wanted.size:  # Partita's optimizers keep these wider.
            tensors[name] = read(tensors[name]).reshape(wanted.shape).astype(wanted.dtype)
    return pt.load_param_into_net(net, tensors, strict_load)
