"""Takes a program that speaks as frameworks/watched.py does through checkpoints, a suspend and a restart."""

import json
import time
from collections.abc import Mapping
from dataclasses import dataclass

from .kit import Kit
from .step import Command, Failed, Process, Step

EXITED_AFTER_CHECKPOINT = 75
NOTEWORTHY = r"^(hkc: (checkpoint |warning)|ready|verified|WRONG)"


@dataclass(frozen=True)
class Observed:
    digest: str
    freeze_ms: float  # These three are of the checkpoint that the program ran on from.
    stall_ms: float
    ctas_in_flight: int
    restart_ms: float  # From the start of hkc-restart until the program runs again.
    suspend_ms: float  # These two are of the whole command.
    resume_ms: float


def await_digest(step: Step, program: Process) -> str:
    return step.expect(program, r"^ready ?(.*)")[1]


def verify(step: Step, program: Process) -> None:
    program.send_line()
    step.expect(program, r"^verified")


def milliseconds_of(step: Step, command: Command) -> float:
    started = time.monotonic()
    step.run(command)
    return 1000 * (time.monotonic() - started)


def checkpoint_and_restart(
    step: Step, kit: Kit, command: Command, environment: Mapping[str, str]
) -> Observed:
    hkc = kit.path("bin/hkc")
    settings = {**environment, "HKC_DIR": str(step.scratch), "HKC_KEEP": "1"}
    program = step.start([hkc, "run", "--", *command], settings, show=NOTEWORTHY)
    digest = await_digest(step, program)
    time.sleep(0.1)  # Into its next kernel.

    image = step.run([hkc, "checkpoint", str(program.pid)])[-1]
    report = json.loads("\n".join(step.run([hkc, "inspect", "--json", image])))
    verify(step, program)

    suspend_ms = milliseconds_of(step, [hkc, "suspend", str(program.pid)])
    resume_ms = milliseconds_of(step, [hkc, "resume", "--no-image", "--wait", "20s", str(program.pid)])
    verify(step, program)

    image = step.run([hkc, "checkpoint", "--exit", str(program.pid)])[-1]
    if (status := step.wait(program)) != EXITED_AFTER_CHECKPOINT:
        raise Failed(f"after its checkpoint the program ended with status {status}: {program.last_words()}")

    started = time.monotonic()
    restarted = step.start([kit.path("bin/hkc-restart"), image], environment, show=NOTEWORTHY)
    step.expect(restarted, "the program runs again")
    restart_ms = 1000 * (time.monotonic() - started)
    verify(step, restarted)
    step.finish(restarted)

    in_flight = sum(launch["ctas"]["in_flight"] for launch in report["launches"])
    timing = report["timing"]
    return Observed(
        digest, timing["freeze_ms"], timing["stall_ms"], in_flight, restart_ms, suspend_ms, resume_ms
    )
