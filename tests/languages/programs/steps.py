"""Threads, and a pool of forked workers."""

import multiprocessing
import os
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def mix(seed):
    numbers = random.Random(seed)
    return int(sum(numbers.random() for _ in range(4000)) * 1000)


def main(stop, steps, pause):
    Path("state").write_text("1")
    with (
        multiprocessing.get_context("fork").Pool(1) as workers,
        ThreadPoolExecutor(2) as threads,
        open("log", "a", buffering=1) as log,
        open("table", "wb") as table,
    ):
        for step in range(1, steps + 1):
            if os.path.exists(stop):
                break
            state = int(Path("state").read_text())
            elsewhere = workers.apply_async(mix, [state])
            state = (state * 31 + sum(threads.map(mix, [state + 1, state + 2])) + elsewhere.get()) % 1000003
            if step % 25 == 0:
                state = int(subprocess.check_output(["expr", str(state), "+", "1"]))
            Path("state.new").write_text(str(state))
            os.replace("state.new", "state")
            table.seek(state % 64 * 8)
            table.write(b"%7d\n" % step)
            print(step, state, file=log)
            print(step, state)
            time.sleep(pause / 1000)


main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
