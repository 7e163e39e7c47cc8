#!/usr/bin/env python3
"""Kills real programs at seeded moments, resumes them, and compares their folders with an undisturbed run's.

    kill_and_compare.py BUILD [PROGRAM...]

It needs gfortran and GNU sort, and runs in a Python that has h5py, netCDF4 and torch.
"""

import os
import random
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

MOMENTS = int(os.environ.get("TEST_POINTS", "20"))
PROGRAMS = Path(__file__).resolve().parent / "programs"


def commands(scratch):
    subprocess.run(["gfortran", PROGRAMS / "units.f90", "-o", scratch / "units"], check=True)
    numbers = random.Random(1)
    (scratch / "numbers").write_text("".join(f"{numbers.getrandbits(60)}\n" for _ in range(400_000)))
    python = [sys.executable, "-B"]
    return {
        "sqlite-delete": [*python, PROGRAMS / "with_sqlite.py", "delete"],
        "sqlite-wal": [*python, PROGRAMS / "with_sqlite.py", "wal"],
        "h5py": [*python, PROGRAMS / "with_h5py.py"],
        "netcdf": [*python, PROGRAMS / "with_netcdf.py"],
        "sort": ["sort", "-n", "-S", "200K", "-T", ".", "-o", "sorted", scratch / "numbers"],
        "gfortran": [scratch / "units"],
        "torch": [*python, PROGRAMS / "with_torch.py"],
    }


def tree(folder):
    return {
        str(path.relative_to(folder)): (path.stat().st_mode, path.is_file() and path.read_bytes())
        for path in folder.rglob("*")
        if "/.hkc" not in str(path)
    }


class Job:
    """One command in a folder of its own. Its output goes to `out` there, as after `> out`."""

    def __init__(self, scratch):
        self.top = Path(tempfile.mkdtemp(dir=scratch))
        self.folder = self.top / "work"
        self.folder.mkdir()

    def start(self, command):
        with open(self.folder / "out", "w") as out, open(self.top / "err", "a") as err:
            return subprocess.Popen(
                command, cwd=self.folder, stdin=subprocess.DEVNULL, stdout=out, stderr=err
            )

    def await_first_file(self, process):
        while len(os.listdir(self.folder)) < 2 and process.poll() is None:
            time.sleep(0.002)


def disturbed(hkc, command, job, seconds, chance, wanted):
    """Returns the status of the resumed run, or None if the program ended before it could be killed."""
    line = [hkc, "run", "--resume", "--dir", job.top / "images", "--", *command]
    process = job.start(line)
    job.await_first_file(process)
    # One time in six, the kill comes before any checkpoint.
    checkpoints = chance.choice([0, 1, 1, 1, 2, 3])
    moments = sorted(chance.uniform(0, 0.9 * seconds) for _ in range(checkpoints + 1))
    for index, moment in enumerate(moments):
        time.sleep(moment - (moments[index - 1] if index > 0 else 0))
        if index == checkpoints:
            break
        asked = subprocess.run(
            [hkc, "checkpoint", str(process.pid)], capture_output=True, text=True, check=False
        )
        if asked.returncode != 0:
            process.wait()
            if "refused" in asked.stderr and not re.search("is exiting|program ended", asked.stderr):
                raise SystemExit(asked.stderr)
            return None
    process.kill()
    # A program that is killed in its exit handlers has finished, and the same line would run it afresh.
    if process.wait() != -9 or tree(job.folder) == wanted:
        return None
    return job.start(line).wait()


def check(hkc, name, command, scratch):
    plain = Job(scratch)
    process = plain.start(command)
    plain.await_first_file(process)
    began = time.monotonic()
    if process.wait() != 0:
        raise SystemExit(f"{name} fails without hkc: {(plain.top / 'err').read_text()}")
    seconds = time.monotonic() - began
    wanted = tree(plain.folder)
    killed = wrong = 0
    for seed in range(5 * MOMENTS):
        job = Job(scratch)
        status = disturbed(hkc, command, job, seconds, random.Random(seed), wanted)
        if status is None:
            # The undisturbed run may have been slower, or have spent its last part in exit handlers.
            seconds *= 0.9
            continue
        got = tree(job.folder)
        if status != 0 or got != wanted:
            wrong += 1
            differ = sorted(path for path in {*got, *wanted} if got.get(path) != wanted.get(path))
            print(
                f"{name}, seed {seed}: status {status}, differing: {differ}\n{(job.top / 'err').read_text()}"
            )
        killed += 1
        if killed == MOMENTS:
            break
    print(f"{name}: {killed - wrong} of {killed} killed runs ended with the undisturbed files", flush=True)
    return killed == MOMENTS and wrong == 0


def main():
    hkc = Path(sys.argv[1]).resolve() / "bin/hkc"
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        chosen = {name: each for name, each in commands(scratch).items() if name in (sys.argv[2:] or [name])}
        results = [check(hkc, name, command, scratch) for name, command in chosen.items()]
    sys.exit(0 if results and all(results) else 1)


main()
