"""The kit's modes and options."""

import argparse
import math
import os
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

from . import bench, frameworks, scenarios, smoke
from .kit import Kit
from .results import Results
from .session import Session
from .step import Failed, Hung

FAILED = 1
HUNG = 3

# Seconds. The usual one leaves a last step three minutes of a ten-minute slot.
BUDGETS = {"smoke": 160.0, "all": math.inf}
USUAL_BUDGET = 420.0

MODES = """modes:
  smoke                   the questions, doctor and the demo, in under three minutes
  demo                    catches a sample in mid-kernel, ends it, restarts it and compares the result
  questions [NAME...]     what the driver does, without hkc
  doctor [CHECK]          hkc doctor
  frameworks [NAME...]    checkpoints and restarts torch, triton, cupy, jax and numba
  test [--gtest_FLAG...]  the scenarios; TEST_POINTS=N freezes each at N points (3)
  bench                   times overhead, freeze, stall and restart
With no mode it runs the demo and then every scenario. The status is 1 if a step fails, and 3 if one hangs."""


def seconds(text: str) -> float:
    if not (value := float(text)) > 0:
        raise ValueError(text)
    return value


def parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "run",
        description="Tries hkc on this machine's first GPU. See docs/reference/gpu-kit.md.",
        epilog=MODES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    modes = ["all", "smoke", "demo", "questions", "doctor", "frameworks", "test", "bench"]
    add("mode", nargs="?", default="all", choices=modes, metavar="MODE")
    add("names", nargs="*", metavar="NAME")
    add("--softgpu", action="store_true", help="rehearse on the software device, which tests no GPU")
    add("--managed", action="store_true", help="also run the steps that allocate managed memory")
    add("--budget", type=seconds, metavar="SECONDS", help="start no step after this long (420); or inf")
    add("--timeout", type=seconds, metavar="SECONDS", help="replaces each step's own time limit")
    add("--skip", type=int, default=0, metavar="COUNT", help="leave out the first so many tests")
    add("--python", default=sys.executable, help="the interpreter that has the frameworks")
    add("--out", type=Path, default="hkc-gpu-results", metavar="FOLDER", help="default: %(default)s")
    add("--archive", type=Path, metavar="FILE", help="where that folder is packed (FOLDER.tar.gz)")
    flags = [word for word in arguments if word.startswith("--gtest_")]
    options = parser.parse_intermixed_args([word for word in arguments if word not in flags])
    options.flags = flags
    most_names = {"doctor": 1, "questions": math.inf, "frameworks": math.inf}.get(options.mode, 0)
    if len(options.names) > most_names:
        parser.error(f"{options.mode} can't use {options.names[-1]!r}")
    if options.mode == "frameworks" and not set(options.names) <= set(frameworks.FRAMEWORKS):
        parser.error(f"the frameworks are {', '.join(frameworks.FRAMEWORKS)}")
    if options.mode != "test" and (flags or options.skip):
        parser.error("only the mode test takes --skip and GoogleTest's flags")
    if options.skip < 0 or not (os.environ.get("TEST_POINTS") or "0").isdecimal():
        parser.error("--skip and TEST_POINTS take a whole number")
    if options.timeout == math.inf:
        parser.error("--timeout takes a finite time")
    # Steps run in folders of their own. Not resolve(), since a virtual environment's python is a link.
    options.python = os.path.abspath(shutil.which(options.python) or options.python)
    return options


def run_mode(session: Session, kit: Kit, options: argparse.Namespace) -> None:
    if not smoke.identify_machine(session, kit):
        session.say("No NVIDIA GPU was found on this machine, so nothing was tested. --softgpu rehearses.")
        return
    if options.mode == "smoke":
        smoke.run_smoke(session, kit)
    if options.mode == "questions":
        smoke.ask_questions(session, kit, options.names)
    if options.mode == "doctor":
        smoke.run_doctor(session, kit, options.names)
    if options.mode in ("all", "demo"):
        smoke.run_demo(session, kit)
    if options.mode == "frameworks":
        frameworks.run_frameworks(session, kit, options.names, options.python)
    if options.mode in ("all", "test"):
        scenarios.run_scenarios(session, kit, options.flags, options.skip)
    if options.mode == "bench":
        bench.run_bench(session, kit)


def expect_no_restored_context(folder: Path) -> None:
    """softgpu keeps a file in `folder` for as long as a process has a context that it has restored."""
    files = list(folder.iterdir())
    names = ", ".join(sorted(file.read_text(errors="replace").strip() for file in files))
    for file in files:
        file.unlink()
    if files:
        raise Failed(f"these ended with a restored context, without being suspended: {names}")


def run_session(kit: Kit, results: Results, options: argparse.Namespace) -> int:
    environment = kit.environment()
    budget = options.budget or BUDGETS.get(options.mode, USUAL_BUDGET)
    session = Session(results, environment, budget, options.timeout)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: setattr(session, "interrupted", True))
    started = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="hkc-kit-") as restored:
        if kit.rehearsal:
            session.say("This is a rehearsal. Its answers and figures are softgpu's, and no GPU's.")
            environment["SOFTGPU_RESTORED_DIR"] = restored
            session.after_each_step = lambda: expect_no_restored_context(Path(restored))
        try:
            run_mode(session, kit, options)
        except Hung:
            session.say("The kit has stopped, and has killed nothing.")
            return HUNG
    session.say(
        f"{session.passed} steps ok, {session.skipped} skipped and {len(session.failed)} failed, in {time.monotonic() - started:.0f} s"
    )
    for name in session.failed:
        session.say(f"    failed: {name}")
    if session.left_out:
        more = f" and {len(session.left_out) - 8} more" if len(session.left_out) > 8 else ""
        session.say(f"    left out for lack of time: {', '.join(session.left_out[:8])}{more}")
    return FAILED if session.failed or session.interrupted else 0


def main(root: Path, arguments: list[str]) -> int:
    options = parse(arguments)
    folder = options.out.resolve()
    try:
        results = Results(folder, (options.archive or Path(f"{folder}.tar.gz")).resolve())
        if left := results.left_by_earlier_hang():
            results.say(f"An earlier run hung, and left these running: {', '.join(map(str, left))}.")
            results.say(f"To run more beside them all the same, delete {results.hang_file}.")
            results.pack()
            return HUNG
        results.say(f"== run {' '.join(arguments)}")
        results.pack()
        status = run_session(Kit(root, options.softgpu, options.managed), results, options)
        results.say(f"The results are in {folder}, and packed as {results.archive}.")
        results.pack()
        return status
    except OSError as error:
        print(f"run: {error}", file=sys.stderr)
        return FAILED
