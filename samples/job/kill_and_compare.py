#!/usr/bin/env python3
"""Runs job.sh without hkc, and then under `hkc run --supervise` while killing it. Compares all files.

    kill_and_compare.py BUILD

TEST_KILLS replaces the 30 kills, and TEST_SEED picks other moments and victims. The folder of a run that went
wrong is kept.
"""

import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

KILLS = int(os.environ.get("TEST_KILLS", "30"))
SEED = int(os.environ.get("TEST_SEED", "1"))
PATIENCE_SECONDS = 600


class Moment(NamedTuple):
    """Counted from a line of the job's output or the last kill, since restarts set the job back."""

    lines: int
    seconds_later: float


class Run:
    """The job in a folder of its own. Its output goes to `out` there."""

    def __init__(self, top: Path, command: list[str], environment: dict[str, str]) -> None:
        self.top = top
        self.folder = top / "work"
        self.folder.mkdir(parents=True)
        (top / "tmp").mkdir()
        with open(self.folder / "out", "w") as out, open(top / "err", "w") as err:
            self.process = subprocess.Popen(
                command,
                cwd=self.folder,
                env={**environment, "TMPDIR": str(top / "tmp")},
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
            )

    def lines(self) -> int:
        return count_lines(self.folder / "out")

    def restarts(self) -> int:
        return count_lines(self.top / "images/failures.jsonl")

    def has_ended(self) -> bool:
        return self.process.poll() is not None

    def wait_until(self, condition: Callable[[], bool], seconds: float = PATIENCE_SECONDS) -> bool:
        """False if the time ran out, or the job ended."""
        deadline = time.monotonic() + seconds
        while not condition():
            if self.has_ended() or time.monotonic() > deadline:
                return False
            time.sleep(0.01)
        return True

    def files(self) -> dict[str, bytes]:
        paths = (path for path in self.folder.rglob("*") if path.is_file() and "/.hkc" not in str(path))
        return {str(path.relative_to(self.folder)): path.read_bytes() for path in paths}


def count_lines(path: Path) -> int:
    with suppress(FileNotFoundError):
        return path.read_bytes().count(b"\n")
    return 0


def descendants(ancestor: int) -> dict[int, str]:
    """The names of those that live, by pid, with parents before their children."""
    children: dict[int, list[tuple[int, str]]] = {}
    for entry in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            name, _, rest = (entry / "stat").read_text().partition("(")[2].rpartition(") ")
            if rest[0] != "Z":
                children.setdefault(int(rest.split()[1]), []).append((int(entry.name), name))
    found = sorted(children.get(ancestor, []))
    for pid, _ in found:
        found.extend(sorted(children.get(pid, [])))
    return dict(found)


def kill(pids: list[int]) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def choose_moments(line_times: list[float], chance: random.Random) -> list[Moment]:
    """Evenly likely over the undisturbed run, up to shortly before its last line."""
    moments = []
    last = 0.0
    for at in sorted(chance.uniform(0, 0.98 * line_times[-1]) for _ in range(KILLS)):
        before = [0.0, *(each for each in line_times if each <= at)]
        moments.append(Moment(len(before) - 1, at - max(before[-1], last)))
        last = at
    return moments


def strike(run: Run, moment: Moment, victim: str, pick: float) -> str | None:
    """Returns what was killed, once the supervisor has seen it. None if the job has ended or hangs."""
    if not run.wait_until(lambda: run.lines() >= moment.lines):
        return None
    run.wait_until(lambda: run.lines() > moment.lines, moment.seconds_later)
    restarts = run.restarts()
    while not run.has_ended():
        processes = descendants(run.process.pid)
        members = [pid for pid, name in processes.items() if not name.startswith("hkc")]
        if not members:
            time.sleep(0.01)
            continue
        chosen = members[int(pick * len(members))] if victim == "one" else members[0]
        kill(list(processes) if victim == "all" else [chosen])
        # A process that was exiting anyway does not die of the signal.
        if run.wait_until(lambda: run.restarts() > restarts, 60):
            return "all" if victim == "all" else processes[chosen]
        victim = "all"
    return None


def run_undisturbed(run: Run) -> list[float]:
    """Returns the time of each line."""
    began = time.monotonic()
    times: list[float] = []
    while run.wait_until(lambda: run.lines() > len(times)):
        times.append(time.monotonic() - began)
    if run.process.wait() != 0:
        raise SystemExit(f"the job fails without hkc: see {run.top}/err")
    print((run.folder / "out").read_text(), end="")
    print(f"undisturbed: {time.monotonic() - began:.0f} s", flush=True)
    return times


def run_disturbed(run: Run, line_times: list[float]) -> Counter[str]:
    chance = random.Random(SEED)
    killed: Counter[str] = Counter()
    for moment in choose_moments(line_times, chance):
        victim = strike(run, moment, chance.choice(["root", "all", "one", "one"]), chance.random())
        if victim is None:
            break
        killed[victim] += 1
        print(f"killed {victim}, after line {moment.lines}", flush=True)
    run.wait_until(run.has_ended)
    return killed


def main(build: Path) -> None:
    job = [str(Path(__file__).resolve().with_name("job.sh")), str(build / "samples/monte_carlo")]
    environment = {
        **os.environ,
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    scratch = Path(tempfile.mkdtemp(prefix="hkc-job-"))
    plain = Run(scratch / "plain", job, {**environment, "LD_LIBRARY_PATH": str(build / "lib/softgpu")})
    line_times = run_undisturbed(plain)

    # Checkpoints come so often that several may follow a worker's death before torchrun gives up.
    flags = ["--softgpu", "--supervise", "--interval=2s", "--keep=10", "--backoff=0s", f"--retries={KILLS}"]
    run = Run(
        scratch / "killed",
        [str(build / "bin/hkc"), "run", *flags, "--dir=../images", "--", *job],
        environment,
    )
    try:
        killed = run_disturbed(run, line_times)
    finally:
        if not run.has_ended():
            kill([run.process.pid, *descendants(run.process.pid)])

    wanted, got = plain.files(), run.files()
    differing = sorted(path for path in {*wanted, *got} if wanted.get(path) != got.get(path))
    status = run.process.wait()
    saved = (run.top / "err").read_text().count("checkpoint saved")
    print(f"{killed.total()} kills ({dict(killed)}), {run.restarts()} restarts, {saved} checkpoints")
    if status != 0 or differing or killed.total() != KILLS:
        raise SystemExit(f"WRONG: status {status}, differing files {differing}; see {run.top}/err")
    print(f"all {len(wanted)} files are the undisturbed run's, the weights among them")
    shutil.rmtree(scratch)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
