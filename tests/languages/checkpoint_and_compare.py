#!/usr/bin/env python3
"""Takes a program in each language through checkpoints, kills and restarts at seeded moments, with and without
namespaces, and compares its folder with an undisturbed run's.

    checkpoint_and_compare.py BUILD [LANGUAGE...]

Every program takes STOP STEPS PAUSE_MS, and knows nothing of hkc. In each step it computes, on several threads if its
language has them, reads and replaces `state`, overwrites a record of `table`, appends to `log`, prints a line and
pauses. Every 25th step runs a child. It ends after STEPS, or once the file STOP exists. So a slow machine can't end
it before the last checkpoint, and the undisturbed run is then given as many steps.
"""

import contextlib
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CHECKPOINTS = 20
RESTARTS = 5
SEED = os.environ.get("TEST_SEED", "1")
PATIENCE = 300
PROGRAMS = Path(__file__).resolve().parent / "programs"
DEPS = Path(__file__).resolve().parents[2] / ".deps"
PATH = [str(DEPS / name / "bin") for name in ("go", "julia", "node", "r", "java", "rust", "fortran")]

# How to build each in the working directory, which is {}, and how to run it.
LANGUAGES = {
    "go": (
        ["go", "build", "-ldflags=-linkmode=external", "-o", "steps", PROGRAMS / "steps.go"],
        ["{}/steps"],
    ),
    "java": (["javac", "-d", ".", PROGRAMS / "Steps.java"], ["java", "-Xmx64m", "-cp", "{}", "Steps"]),
    "julia": (None, ["julia", "--startup-file=no", "--threads=2", PROGRAMS / "steps.jl"]),
    "node": (None, ["node", PROGRAMS / "steps.js"]),
    "r": (None, ["Rscript", PROGRAMS / "steps.R"]),
    "python": (None, [sys.executable, "-B", PROGRAMS / "steps.py"]),
    "rust": (["rustc", "-O", "-o", "steps", PROGRAMS / "steps.rs"], ["{}/steps"]),
    "fortran": (["gfortran", "-O1", "-fopenmp", "-o", "steps", PROGRAMS / "steps.f90"], ["{}/steps"]),
}


class WrongError(Exception):
    pass


class Job:
    """One command in a folder of its own. Its output goes to `out` there, as after `> out`."""

    def __init__(self, scratch):
        self.top = Path(tempfile.mkdtemp(dir=scratch))
        self.folder = self.top / "work"
        self.folder.mkdir()
        self.process = None

    def start(self, command):
        with open(self.folder / "out", "w") as out, open(self.top / "err", "a") as err:
            self.process = subprocess.Popen(
                command,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                start_new_session=True,
            )

    def kill(self):
        if self.process is not None and self.process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    def finish(self):
        if status := self.process.wait(PATIENCE):
            raise self.wrong(f"it ended with status {status}")

    def wrong(self, what):
        lines = [
            line for line in (self.top / "err").read_text().splitlines() if "checkpoint saved" not in line
        ]
        return WrongError("\n    ".join([what, *lines[-30:]]))

    def steps(self):
        with contextlib.suppress(FileNotFoundError):
            return (self.folder / "log").read_bytes().count(b"\n")
        return 0

    def await_that(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            if self.process.poll() is not None:
                raise self.wrong(f"it ended early, with status {self.process.returncode}")
            if time.monotonic() > deadline:
                raise self.wrong("it hangs")
            time.sleep(0.01)

    def await_step_after(self, step):
        self.await_that(lambda: self.steps() > step)

    def files(self):
        return {path.name: path.read_bytes() for path in self.folder.iterdir()}


def disturb(job, hkc, machine, command, chance):
    def ask(request):
        return subprocess.run(
            [hkc, request, str(job.process.pid)], capture_output=True, text=True, check=False
        )

    line = [*machine, hkc, "run", "--resume", "--dir", job.top / "images", "--", *command]
    line += [job.top / "stop", "1000000000", "10"]
    kills = chance.sample(range(CHECKPOINTS), RESTARTS)
    job.start(line)
    # The first checkpoint may find the runtime still starting.
    job.await_that(lambda: ask("status").returncode == 0)
    for number in range(CHECKPOINTS):
        time.sleep(chance.uniform(0, 0.1))
        if (asked := ask("checkpoint")).returncode != 0:
            raise job.wrong(f"checkpoint {number + 1} failed: {asked.stderr.strip()}")
        job.await_step_after(job.steps())
        if number in kills:
            time.sleep(chance.uniform(0, 0.1))
            job.kill()
            reached = job.steps()
            job.start(line)
            job.await_step_after(reached)
    (job.top / "stop").touch()
    job.finish()
    if (restarts := (job.top / "err").read_text().count("hkc: resuming")) != RESTARTS:
        raise job.wrong(f"it was resumed {restarts} times")


def check(hkc, machine, command, scratch, chance):
    job, plain = Job(scratch), Job(scratch)
    try:
        disturb(job, hkc, machine, command, chance)
        plain.start([*command, plain.top / "stop", str(job.steps()), "0"])
        plain.finish()
    finally:
        job.kill()
        plain.kill()
    got, wanted = job.files(), plain.files()
    if differing := sorted(name for name in {*got, *wanted} if got.get(name) != wanted.get(name)):
        raise job.wrong(f"these differ from the undisturbed run's: {', '.join(differing)}")
    return job.steps()


def check_language(build, name):
    is_right = True
    make, run = LANGUAGES[name]
    with tempfile.TemporaryDirectory() as scratch:
        if make:
            subprocess.run(make, cwd=scratch, check=True)
        command = [str(word).replace("{}", scratch) for word in run]
        for title, machine in (
            ("with", []),
            ("without", [build / "programs/process_machine", "no_namespaces"]),
        ):
            try:
                steps = check(
                    build / "bin/hkc", machine, command, scratch, random.Random(f"{SEED} {name} {title}")
                )
                verdict = (
                    f"the same files after {steps} steps, {CHECKPOINTS} checkpoints and {RESTARTS} restarts"
                )
            except (WrongError, subprocess.TimeoutExpired) as wrong:
                is_right, verdict = False, f"WRONG: {wrong}"
            print(f"{name}, {title} namespaces: {verdict}", flush=True)
    return is_right


def main():
    names = sys.argv[2:] or list(LANGUAGES)
    if unknown := [name for name in names if name not in LANGUAGES]:
        raise SystemExit(f"there is no program in {', '.join(unknown)}; choose from {', '.join(LANGUAGES)}")
    os.environ["PATH"] = os.pathsep.join([*PATH, os.environ["PATH"]])
    os.environ.update(CGO_ENABLED="1", CC="cc", GOTOOLCHAIN="local", GOCACHE=str(DEPS / "go/cache"))
    os.environ.update(OMP_NUM_THREADS="3", OMP_WAIT_POLICY="passive")
    results = [check_language(Path(sys.argv[1]).resolve(), name) for name in names]
    sys.exit(0 if all(results) else 1)


main()
