"""Checkpoints at moments of the program's own choice, for a program that was started with `hkc run`.

    with hkc.hold():
        upload(results)       # No checkpoint catches this half done.
    if hkc.checkpoint():
        reconnect()           # This process was restarted from that checkpoint.

The functions are those of hkc.h. The module never loads libhkc.so, which has to be in a process from its start.
Without it `hold` and `restarted` still work, so one script can run with and without hkc.
"""

from __future__ import annotations

import contextlib
import ctypes
from collections.abc import Iterator

__all__ = ["Error", "checkpoint", "hold", "is_active", "request_checkpoint", "restarted"]

# From hkc.h.
_ERROR = -1
_RESTARTED = 1

# Calls through it release the GIL, so other threads run while one waits for its checkpoint.
_process = ctypes.CDLL(None)


class Error(RuntimeError):
    """hkc refused or failed. The message says why, and what to do. The program can run on."""


def is_active() -> bool:
    """Whether this process runs under hkc."""
    return hasattr(_process, "hkc_checkpoint")


def _call(name: str) -> int:
    if not is_active():
        raise Error("this program does not run under hkc; start it with `hkc run -- python ...`")
    result: int = getattr(_process, name)()
    if result == _ERROR:
        _process.hkc_error.restype = ctypes.c_char_p
        raise Error(_process.hkc_error().decode(errors="backslashreplace"))
    return result


def checkpoint() -> bool:
    """Saves the whole job, and returns False once the image is safe.

    In each process that is restarted from that image, the same call returns again, with True.
    Raises Error if the checkpoint is refused, or the program does not run under hkc.
    """
    return _call("hkc_checkpoint") == _RESTARTED


def request_checkpoint() -> None:
    """Asks for a checkpoint, and does not wait for it. Raises Error if the program does not run under hkc."""
    _call("hkc_request_checkpoint")


def restarted() -> int:
    """How many restarts lie between the program's start and now: 0 in the original process."""
    return _call("hkc_restarted") if is_active() else 0


@contextlib.contextmanager
def hold() -> Iterator[None]:
    """No checkpoint is taken while the calling thread is in this block. Holds nest.

    A request waits for the block's end, and is refused after HKC_TIMEOUT. The block must end in the thread
    in which it began.
    """
    if not is_active():
        yield
        return
    _call("hkc_hold")
    try:
        yield
    finally:
        _call("hkc_release")
