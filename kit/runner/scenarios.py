"""`run test`: the scenarios, one GoogleTest test at a time."""

import fnmatch
import itertools
import os
from functools import partial

from .kit import Kit
from .session import Session
from .step import Failed, Skipped, Step

# Each of these tries something that no earlier one does.
MOST_TELLING = [
    "*ExactlyOnce.InFlight/dynamic_shared",
    "DivergentLoop.*",
    "*Streams.FreezeWithWorkBehind/across_streams",
    "*ExactlyOnce.AtCtaBoundaries/early_return",
    "InFlight.NestedLoops*",
    "*Refrozen.*/local_array",
    "*ExactlyOnce.InFlight/variables",
    "*WaitingCtas.*/cub_scan",
    "*CooperativeLaunch.IsFrozenAt*/grid_sync",
    "TierP.Stops*",
    "*DriverApi.*/virtual_memory",
    "TimedOutCheckpoints.*",
    "RandomPrograms.*",
]


def parse_listing(lines: list[str]) -> list[str]:
    """The full names in what --gtest_list_tests printed."""
    names, suite = [], ""
    for line in lines:
        word = line.partition("#")[0].strip()
        if not line.startswith(" "):
            suite = word
        elif suite.endswith("."):
            names.append(suite + word)
    return names


def most_telling_first(names: list[str]) -> list[str]:
    """The chosen ones, then one of each suite in turn, so that a short run is a broad one."""
    seen_in_suite: dict[str, int] = {}
    ranks = {}
    for name in names:
        suite = name.partition(".")[0]
        seen_in_suite[suite] = seen_in_suite.get(suite, 0) + 1
        chosen = (i for i, pattern in enumerate(MOST_TELLING) if fnmatch.fnmatchcase(name, pattern))
        ranks[name] = (next(chosen, len(MOST_TELLING)), seen_in_suite[suite])
    return sorted(names, key=lambda name: ranks[name])


def run_test_program(kit: Kit, flags: list[str], step: Step) -> list[str]:
    return step.run([kit.for_device("tests/scenario_test"), *flags], kit.libraries(dict(step.environment)))


def run_one(kit: Kit, flags: list[str], name: str, step: Step) -> None:
    try:
        lines = run_test_program(kit, [*flags, f"--gtest_filter={name}"], step)
    except Failed:
        for line in step.processes[0].lines[:24] if step.processes else []:
            step.say(f"    {line}")
        raise
    for line, reason in itertools.pairwise(lines):
        if line.endswith(": Skipped"):
            raise Skipped(reason)


def run_scenarios(session: Session, kit: Kit, flags: list[str], skip: int) -> None:
    names: list[str] = []

    def list_them(step: Step) -> str:
        listing = run_test_program(kit, [*flags, "--gtest_list_tests"], step)
        names.extend(most_telling_first(parse_listing(listing)))
        if len(names) <= skip:
            raise Failed(f"{len(names)} tests match, which leaves none to run")
        return f"{len(names)} tests"

    if not session.step("list of tests", 20, list_them):
        return
    if "--gtest_list_tests" in flags:
        for name in names:
            session.say(name)
        return
    seconds = 30 + 25 * max(3, int(os.environ.get("TEST_POINTS") or 3))
    for done, name in enumerate(names[skip:], skip):
        if session.seconds_left() <= 0:
            session.left_out.extend(names[done:])
            session.say(f"The time is up after {done} of {len(names)} tests. To go on, add --skip {done}.")
            return
        session.step(name, seconds, partial(run_one, kit, flags, name))
