"""`run bench`: a checkpoint and a suspend on each data path, beside the driver alone; the samples' tables."""

import json
import math
from functools import partial

from .kit import Kit
from .session import Session
from .step import Failed, Step
from .subject import checkpoint_and_restart


def time_baselines(kit: Kit, mib: int, round_trips: dict[str, float], step: Step) -> str:
    lines = step.run([kit.path("programs/questions"), "baselines", str(mib)])
    times = json.loads("".join(line for line in lines if line.startswith("{")))
    round_trips["a pinned copy"] = times["pinned_copy_ms"]
    round_trips["the driver's own checkpoint"] = times["suspend_ms"] + times["resume_ms"]
    return (
        f"a pinned copy out and back takes {times['pinned_copy_ms']:.1f} ms; the driver's Lock and Checkpoint "
        f"{times['suspend_ms']:.1f} ms, and its Restore and Unlock {times['resume_ms']:.1f} ms"
    )


def time_data_path(kit: Kit, mib: int, path: str, round_trips: dict[str, float], step: Step) -> str:
    command = [str(kit.for_device("programs/ballast")), f"mib={mib}", f"ctas={4 if kit.rehearsal else 1024}"]
    observed = checkpoint_and_restart(step, kit, command, {"HKC_DATA_PATH": path})
    ratios = "".join(f", {observed.stall_ms / took:.2f} times {what}" for what, took in round_trips.items())
    return (
        f"freeze {observed.freeze_ms:.2f} ms with {observed.ctas_in_flight} CTAs in flight; "
        f"stall {observed.stall_ms:.1f} ms{ratios}; restart {observed.restart_ms:.0f} ms; "
        f"suspend {observed.suspend_ms:.0f} ms, resume {observed.resume_ms:.0f} ms"
    )


def compare_checkpoints(session: Session, kit: Kit, mib: int) -> None:
    round_trips: dict[str, float] = {}
    session.step(f"{mib} MiB without hkc", 60, partial(time_baselines, kit, mib, round_trips))
    for path in ("driver", "direct"):
        body = partial(time_data_path, kit, mib, path, round_trips)
        session.step(f"{mib} MiB on the {path} path", 60, body, by_line=True)


def print_table(session: Session, kit: Kit, table: str, share: float) -> None:
    """It starts no row once it has had `share` of the time that is left."""

    def body(step: Step) -> None:
        seconds = share * session.seconds_left()
        environment = kit.libraries(dict(step.environment))
        environment["TEST_SECONDS"] = "0" if math.isinf(seconds) else str(max(1, int(seconds)))
        lines = step.run([kit.for_device("bench/samples_bench"), table], environment, show="")
        if not any(line.startswith("|") for line in lines):
            raise Failed("it printed no table")
        if any(line.startswith("The time is up") for line in lines):
            session.left_out.append(f"the last rows of the {table} table")

    session.step(f"the samples' {table}", 90, body, by_line=True)


def run_bench(session: Session, kit: Kit) -> None:
    small, large = (2, 8) if kit.rehearsal else (1024, 4096)
    compare_checkpoints(session, kit, small)
    print_table(session, kit, "overhead", 0.6)
    compare_checkpoints(session, kit, large)
    print_table(session, kit, "checkpoints", 1)
