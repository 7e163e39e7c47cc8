"""One step of the kit: the processes that it starts, their output, and its time limit."""

import os
import re
import select
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import BinaryIO

MOST_LOG_BYTES = 2 << 20
DRIVER_CALL = re.compile(r"^hkc: (?:calling (.+)|cu.* took [\d.]+ s)")

Command = Sequence[str | Path]


class Failed(Exception):
    """The step went wrong. Later steps still run."""


class Skipped(Exception):
    """The step does not apply here, and has tested nothing."""


class Hung(Exception):
    """The step ran out of time. That may be a hang in the driver, so nothing runs after it."""


class Process:
    def __init__(self, popen: subprocess.Popen[bytes], name: str, output: int, shown: str | None) -> None:
        self.popen = popen
        self.pid = popen.pid
        self.name = name
        self.output: int | None = output
        self.shown = shown
        self.lines: list[str] = []
        self.lines_seen = 0
        self.unfinished_line = b""

    def send_line(self) -> None:
        assert self.popen.stdin is not None
        try:
            self.popen.stdin.write(b"\n")
        except BrokenPipeError:
            pass  # Waiting for its answer tells how it ended.

    def close_input(self) -> None:
        assert self.popen.stdin is not None
        self.popen.stdin.close()

    def last_words(self) -> str:
        return self.lines[-1] if self.lines else "it printed nothing"

    def unfinished_call(self) -> str | None:
        """The driver's call that the debug log shows it to be in."""
        for line in reversed(self.lines):
            if match := DRIVER_CALL.search(line):
                return match[1]
        return None


class Step:
    """Waits raise Hung after `seconds`. If `by_line` is set, each line that is shown starts that time afresh."""

    def __init__(
        self,
        log: BinaryIO,
        say: Callable[[str], None],
        environment: Mapping[str, str],
        scratch: Path,
        seconds: float,
        by_line: bool,
    ) -> None:
        self.log = log
        self.say = say
        self.environment = environment
        self.scratch = scratch
        self.seconds = seconds
        self.by_line = by_line
        self.started = time.monotonic()
        self.deadline = self.started + seconds
        self.processes: list[Process] = []

    def start(
        self,
        command: Command,
        environment: Mapping[str, str] | None = None,
        show: str | None = None,
        stdout: BinaryIO | None = None,
    ) -> Process:
        """Every line that it prints is logged, and those that match the pattern `show` are shown too."""
        words = [str(word) for word in command]
        self.write_log("kit", " ".join(words))
        reader, writer = os.pipe()
        try:
            # With a session of its own, and with SIGPIPE ignored as it is here, it outlives Ctrl-C and the kit.
            popen = subprocess.Popen(
                words,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=stdout or writer,
                stderr=writer,
                cwd=self.scratch,
                env={**self.environment, **(environment or {})},
                start_new_session=True,
                restore_signals=False,
            )
        except OSError as error:
            os.close(reader)
            raise Failed(f"can't run {words[0]}: {error.strerror}") from error
        finally:
            os.close(writer)
        self.processes.append(Process(popen, Path(words[0]).name, reader, show))
        return self.processes[-1]

    def expect(self, process: Process, pattern: str) -> re.Match[str]:
        """The next line of its output that matches."""
        while True:
            while process.lines_seen < len(process.lines):
                process.lines_seen += 1
                if match := re.search(pattern, process.lines[process.lines_seen - 1]):
                    return match
            if process.output is None:
                status = self.wait(process)
                raise Failed(f"{process.name} ended early, with status {status}: {process.last_words()}")
            self.read_some()

    def wait(self, process: Process) -> int:
        """Its exit status, as a shell gives it."""
        while process.popen.poll() is None:
            self.read_some()
        while process.output is not None and self.read_some():
            pass
        status = process.popen.returncode
        return status if status >= 0 else 128 - status

    def finish(self, process: Process, wanted_status: int = 0) -> list[str]:
        """Ends its input, waits for it, and returns its lines."""
        process.close_input()
        if (status := self.wait(process)) != wanted_status:
            raise Failed(f"{process.name} ended with status {status}: {process.last_words()}")
        return process.lines

    def run(
        self, command: Command, environment: Mapping[str, str] | None = None, show: str | None = None
    ) -> list[str]:
        return self.finish(self.start(command, environment, show))

    def read_some(self) -> bool:
        """Takes in what any of the processes prints within a moment. False if none did."""
        if time.monotonic() > self.deadline:
            raise Hung(f"no {'line' if self.by_line else 'end'} within {self.seconds:g} s")
        open_ones = {process.output: process for process in self.processes if process.output is not None}
        ready = select.select(list(open_ones), [], [], 0.02)[0]
        for descriptor in ready:
            process = open_ones[descriptor]
            data = os.read(descriptor, 1 << 16)
            if not data:
                os.close(descriptor)
                process.output = None
                data = b"\n" if process.unfinished_line else b""
            *lines, process.unfinished_line = (process.unfinished_line + data).split(b"\n")
            for line in lines:
                self.take_line(process, line.decode(errors="replace"))
        return bool(ready)

    def take_line(self, process: Process, line: str) -> None:
        process.lines.append(line)
        self.write_log(str(process.pid), line)
        if process.shown is not None and re.search(process.shown, line):
            self.say(f"    {line}")
            if self.by_line:
                self.deadline = time.monotonic() + self.seconds

    def write_log(self, source: str, line: str) -> None:
        # The end is what tells of a failure, so a log that grows too large starts again.
        if self.log.tell() > MOST_LOG_BYTES:
            self.log.seek(0)
            self.log.truncate()
            self.log.write(b"(earlier lines were dropped)\n")
        self.log.write(f"{time.monotonic() - self.started:8.3f} {source}: {line}\n".encode(errors="replace"))
