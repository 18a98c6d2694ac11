"""Finds the user's line behind a call into the package, for messages."""

import inspect
import warnings
from types import FrameType


def _users_frame() -> tuple[FrameType, int]:
    frame, depth = inspect.currentframe(), 0
    assert frame is not None
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "partita":
        frame, depth = frame.f_back, depth + 1
    return frame, depth


def users_frame() -> FrameType:
    return _users_frame()[0]


def users_line() -> str:
    frame = users_frame()
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


def warn(message: str) -> None:
    warnings.warn(message, stacklevel=_users_frame()[1])
