"""Runs steps one after another, within a budget of time, until one hangs.

A timeout can't be told from a hang in the driver, and killing a process that is inside the driver, or that
it has restored, can hang the machine. So no process is ever killed, and no step starts while a process of an
earlier one is still running.
"""

import shutil
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from . import processes
from .results import Results
from .step import Failed, Hung, Skipped, Step

SECONDS_TO_END = 15


class Session:
    def __init__(
        self, results: Results, environment: Mapping[str, str], budget: float, timeout: float | None = None
    ) -> None:
        """`budget` is in seconds, and may be infinite. `timeout` replaces every step's own."""
        self.results = results
        self.say = results.say
        self.environment = environment
        self.timeout = timeout
        self.budget_ends = time.monotonic() + budget
        self.interrupted = False
        self.passed = 0
        self.skipped = 0
        self.failed: list[str] = []
        self.left_out: list[str] = []
        self.after_each_step: Callable[[], None] = lambda: None  # May raise Failed.
        processes.adopt_orphans()

    def seconds_left(self) -> float:
        return 0 if self.interrupted else self.budget_ends - time.monotonic()

    def step(
        self,
        name: str,
        seconds: float,
        body: Callable[[Step], str | None],
        by_line: bool = False,
        reserve: float = 0,
    ) -> bool:
        """Runs `body`, which may return a remark, unless no more than `reserve` seconds of the budget are left.

        Returns whether it passed. Raises Hung.
        """
        if self.seconds_left() <= reserve:
            self.left_out.append(name)
            return False
        self.say(f"-- {name}")
        prefix = self.results.new_prefix(name)
        scratch = Path(tempfile.mkdtemp(prefix="hkc-kit-"))
        with open(self.results.folder / f"{prefix}.log", "wb", buffering=0) as log:
            step = Step(log, self.say, self.environment, scratch, self.timeout or seconds, by_line)
            try:
                verdict, remark = self.run_to_end(step, body)
            except Hung as hang:
                self.report_hang(name, step, prefix, str(hang))
                raise
        shutil.rmtree(scratch, ignore_errors=True)
        took = time.monotonic() - step.started
        self.say(f"{verdict}: {name}, {took:.1f} s{f': {remark}' if remark else ''}")
        self.passed += verdict == "ok"
        self.skipped += verdict == "skipped"
        if verdict == "FAILED":
            self.failed.append(name)
            self.say(f"    see {log.name}")
        self.results.pack()
        return verdict == "ok"

    def run_to_end(self, step: Step, body: Callable[[Step], str | None]) -> tuple[str, str | None]:
        try:
            verdict, remark = "ok", body(step)
        except Skipped as reason:
            verdict, remark = "skipped", str(reason)
        except Failed as failure:
            verdict, remark = "FAILED", str(failure)
        except (LookupError, ValueError, OSError) as error:
            verdict, remark = "FAILED", f"the kit can't use what it got: {error!r}"
        self.await_all(step, remark)
        try:
            self.after_each_step()
        except Failed as failure:
            return "FAILED", f"{remark}; {failure}" if remark else str(failure)
        return verdict, remark

    @staticmethod
    def await_all(step: Step, remark: str | None) -> None:
        for process in step.processes:
            process.close_input()
        step.by_line = False
        step.deadline = time.monotonic() + min(step.seconds, SECONDS_TO_END)
        try:
            for process in step.processes:
                step.wait(process)
            while processes.still_running():
                step.read_some()
        except Hung:
            raise Hung(f"{f'{remark}; then ' if remark else ''}it left processes that do not end") from None
        processes.reap_orphans()

    def report_hang(self, name: str, step: Step, prefix: str, why: str) -> None:
        left = processes.still_running()
        calls = [call for process in step.processes if (call := process.unfinished_call())]
        self.say(f"HUNG: {name}: {why}{f'; the driver has not returned from {calls[0]}' if calls else ''}")
        self.results.note_hang(left)
        processes.dump(left, self.results.folder, prefix)
        names = ", ".join(f"{entry.pid} ({entry.name})" for entry in left)
        self.say(f"    Left running: {names or 'nothing'}. Killing these could hang the machine.")
        self.say(f"    Their threads, maps and descriptors are in {self.results.folder}/{prefix}-PID.txt.")
