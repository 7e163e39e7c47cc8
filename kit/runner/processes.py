"""Finds the processes that the kit has started, and describes those that hang. It never signals one."""

import contextlib
import ctypes
import os
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

PR_SET_CHILD_SUBREAPER = 36


@dataclass(frozen=True)
class Entry:
    pid: int
    parent: int
    name: str
    ended: bool
    started: str  # With the pid, this tells a process from a later one.


def adopt_orphans() -> None:
    """Keeps a process among our descendants after its parent has gone."""
    zero = ctypes.c_ulong(0)
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1), zero, zero, zero)


def look_up(pid: int) -> Entry | None:
    try:
        before, _, after = Path(f"/proc/{pid}/stat").read_text(errors="replace").rpartition(")")
    except OSError:
        return None
    fields = after.split()
    if len(fields) < 20:
        return None
    # A zombie with threads left is still ending, perhaps in the driver.
    ended = fields[0] in "ZX" and int(fields[17]) <= 1
    return Entry(pid, int(fields[1]), before.partition("(")[2], ended, fields[19])


def descendants() -> list[Entry]:
    everyone = [entry for name in os.listdir("/proc") if name.isdigit() and (entry := look_up(int(name)))]
    found = [entry for entry in everyone if entry.parent == os.getpid()]
    for ancestor in found:
        found.extend(entry for entry in everyone if entry.parent == ancestor.pid)
    return found


def still_running() -> list[Entry]:
    return [entry for entry in descendants() if not entry.ended]


def reap_orphans() -> None:
    """Call this only when every process that was started directly has been waited for."""
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0] != 0:
            pass


def read_or_explain(path: Path) -> str:
    try:
        return os.readlink(path) if path.is_symlink() else path.read_text(errors="replace").rstrip()
    except OSError as error:
        return f"({error.strerror})"


def numbered(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir(), key=lambda path: int(path.name))
    except OSError:
        return []


def describe(entry: Entry, out: TextIO) -> None:
    process = Path(f"/proc/{entry.pid}")
    print(f"== status\n{read_or_explain(process / 'status')}\n\n== threads", file=out)
    for thread in numbered(process / "task"):
        for name in ("stat", "wchan", "syscall", "stack"):
            print(f"{thread.name} {name}: {read_or_explain(thread / name)}", file=out)
    print("\n== descriptors", file=out)
    for descriptor in numbered(process / "fd"):
        print(descriptor.name, read_or_explain(descriptor), file=out)
    print(f"\n== maps\n{read_or_explain(process / 'maps')}", file=out)


def dump(entries: list[Entry], folder: Path, prefix: str) -> None:
    """Writes a file for each. Reading /proc can block on a process that is stuck, so each gets a thread."""

    def write(entry: Entry) -> None:
        with open(folder / f"{prefix}-{entry.pid}.txt", "w", buffering=1, encoding="utf-8") as out:
            describe(entry, out)

    threads = [threading.Thread(target=write, args=(entry,), daemon=True) for entry in entries]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(3)
