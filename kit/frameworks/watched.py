"""What the frameworks' scripts share. They know nothing of hkc.

A script repeats one round of work on data that stays on the device, beside a thread that allocates and
verifies host memory. It prints "ready DIGEST" after its first rounds, and "verified" for each line of input
once two more have given the same bits. It exits when its input ends, or prints "WRONG: ..." and fails.
"""

import collections
import ctypes
import hashlib
import itertools
import mmap
import os
import select
import sys
import threading
import time
from collections.abc import Callable
from typing import NoReturn

# A round returns its result, and the value of a counter on the device to which each round adds 1.
Round = Callable[[], tuple[bytes, int]]

BLOCKS_HELD = 32


def say(line: str) -> None:
    os.write(sys.stdout.fileno(), f"{line}\n".encode())


def leave(status: int) -> NoReturn:
    """Through the C library's exit, so that the interpreter does not take the CUDA context apart first."""
    ctypes.CDLL(None).exit(status)
    raise AssertionError("exit returned")


class AllocatingThread(threading.Thread):
    """The driver unmaps its own ranges during a checkpoint, and maps over them afterwards.

    This thread loses data if it is given one of those addresses in between. Its sizes are those of the ranges.
    """

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.blocks_made = 0
        self.overwritten: mmap.mmap | None = None  # Kept, since the mapping is now someone else's.

    def run(self) -> None:
        held: collections.deque[tuple[mmap.mmap, bytes]] = collections.deque()
        for serial in itertools.count(1):
            size = 2 << 20 if serial % 16 == 0 else 64 << 10 if serial % 4 == 0 else 4096
            block = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
            stamp = serial.to_bytes(8, "little")
            block[:8] = block[-8:] = stamp
            held.append((block, stamp))
            if len(held) > BLOCKS_HELD:
                block, stamp = held.popleft()
                if block[:8] != stamp or block[-8:] != stamp:
                    self.overwritten = block
                else:
                    block.close()
            self.blocks_made = serial
            time.sleep(0.0002)

    def await_all_verified(self) -> None:
        until = self.blocks_made + BLOCKS_HELD
        while self.is_alive() and self.blocks_made <= until:
            time.sleep(0.001)


def serve(run_round: Round) -> NoReturn:
    expected, rounds = run_round()
    allocator = AllocatingThread()
    allocator.start()

    def checked_round() -> None:
        nonlocal rounds
        result, count = run_round()
        rounds += 1
        for holds, complaint in (
            (result == expected, "the result has changed"),
            (count == rounds, f"the device has counted {count} rounds"),
            (allocator.overwritten is None, "a thread's host memory was overwritten"),
            (allocator.is_alive(), "the allocating thread has died"),
        ):
            if not holds:
                say(f"WRONG: in round {rounds}, {complaint}")
                leave(1)

    checked_round()
    say(f"ready {hashlib.sha256(expected).hexdigest()[:16]}")
    while True:
        checked_round()
        if select.select([sys.stdin], [], [], 0)[0]:
            if not os.read(sys.stdin.fileno(), 1):
                leave(0)
            allocator.await_all_verified()
            checked_round()
            checked_round()
            say("verified")
