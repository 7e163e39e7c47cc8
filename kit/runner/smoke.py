"""`run smoke` and `run demo`: the questions without hkc, doctor, and the main job."""

import os
import signal
from functools import partial

from .kit import Kit
from .session import Session
from .step import Failed, Step

NOT_DEBUG = r"^(?!hkc: )"

# What the later stages keep of the budget, so that a slow stage does not crowd them out.
SECONDS_FOR_DOCTOR = 70
SECONDS_FOR_DEMO = 30


def identify_machine(session: Session, kit: Kit) -> bool:
    def body(step: Step) -> None:
        system = os.uname()
        step.say(f"    Linux {system.release}, {os.confstr('CS_GNU_LIBC_VERSION')}, {os.cpu_count()} cores")
        step.run([kit.path("programs/questions"), "machine"], show="")

    return session.step("machine", 30, body, reserve=float("-inf"))


def ask(kit: Kit, name: str, text: str, step: Step) -> None:
    step.say(f"    {text}")
    step.run([kit.path("programs/questions"), name], show=NOT_DEBUG)


def ask_questions(session: Session, kit: Kit, wanted: list[str], reserve: float = 0) -> None:
    """Those whose names are in `wanted`, or all if it is empty."""
    questions: list[list[str]] = []

    def list_them(step: Step) -> None:
        questions.extend(line.split(" ", 2) for line in step.run([kit.path("programs/questions"), "list"]))
        known = [name for name, _, _ in questions]
        if unknown := set(wanted) - set(known):
            raise Failed(f"there is no question {min(unknown)!r}; there are {', '.join(known)}")

    if not session.step("list of questions", 10, list_them):
        return
    for name, kind, text in questions:
        if wanted and name not in wanted:
            continue
        if kind == "managed" and not kit.managed:
            session.say(f"not asked: {name} allocates managed memory, which takes --managed")
        else:
            session.step(f"question {name}", 30, partial(ask, kit, name, text), reserve=reserve)


def run_doctor(session: Session, kit: Kit, checks: list[str], reserve: float = 0) -> None:
    def body(step: Step) -> str | None:
        folder = session.results.folder
        command = [str(kit.path("bin/hkc")), "doctor", "--json", f"--patience={step.seconds / 2}s", *checks]
        settings = {"HKC_DIR": str(step.scratch), "HKC_FAILED_TRIALS": str(folder / "failed-trials")}
        with open(folder / f"{session.results.steps:03}-doctor.json", "wb") as report:
            doctor = step.start(command, settings, show="", stdout=report)
        while doctor.popen.poll() is None and session.seconds_left() > reserve:
            step.read_some()
        # This does not kill doctor, which finishes its line and then ends.
        doctor.popen.send_signal(signal.SIGINT)
        status = step.wait(doctor)
        failing = [
            line.split()[0]
            for line in doctor.lines
            if line.split()[1:2] == ["fails"] and not line.startswith((" ", "namespaces"))
        ]
        if failing or status not in (0, 128 + signal.SIGINT):
            raise Failed(f"these fail: {', '.join(failing)}" if failing else doctor.last_words())
        if status == 0:
            return None
        session.left_out.append("the rest of doctor")
        return "stopped early, for lack of time; `run doctor` tries every line"

    session.step("doctor", 60, body, by_line=True, reserve=reserve)


def run_demo(session: Session, kit: Kit) -> None:
    def body(step: Step) -> None:
        sizes = "ctas=24 threads=64 paths=20000" if kit.rehearsal else "ctas=8192 threads=256 paths=200000"
        sample = kit.for_device("samples/monte_carlo")
        command = ["bash", str(kit.path("scripts/demo.sh")), str(kit.root), str(sample), *sizes.split()]
        step.run(command, {"TMPDIR": str(step.scratch)}, show=r"^(?!hkc: (?!checkpoint |warning))")

    # By line, since a small GPU takes many times as long over each run of the sample.
    session.step("demo", 60, body, by_line=True)


def run_smoke(session: Session, kit: Kit) -> None:
    ask_questions(session, kit, [], reserve=SECONDS_FOR_DOCTOR + SECONDS_FOR_DEMO)
    run_doctor(session, kit, [], reserve=SECONDS_FOR_DEMO)
    run_demo(session, kit)
