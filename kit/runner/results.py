"""The one folder that all output goes to, and its archive."""

import json
import os
import re
import tarfile
from pathlib import Path

from . import processes


def printable(text: str) -> str:
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text.expandtabs())


class Results:
    """Later runs add to the same folder, so that one archive holds a whole visit to a machine."""

    def __init__(self, folder: Path, archive: Path) -> None:
        self.folder = folder
        self.archive = archive
        self.hang_file = folder / "hang.json"
        folder.mkdir(parents=True, exist_ok=True)
        self.steps = len(list(folder.glob("*.log")))

    def say(self, line: str = "") -> None:
        line = printable(line)
        with open(self.folder / "summary.txt", "a", encoding="utf-8") as summary:
            print(line, file=summary)
        try:
            print(line, flush=True)
        except OSError:  # Whoever was reading has gone, which is no reason to leave a step half done.
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)

    def new_prefix(self, step: str) -> str:
        """What the names of a step's files start with."""
        self.steps += 1
        return f"{self.steps:03}-{re.sub(r'[^A-Za-z0-9.]+', '-', step)[:100]}"

    def pack(self) -> None:
        partial = self.archive.with_name(self.archive.name + ".part")
        with tarfile.open(partial, "w:gz", compresslevel=6) as archive:
            for path in sorted(set(self.folder.iterdir()) - {self.archive, partial}):
                archive.add(path, f"{self.folder.name}/{path.name}")
        partial.replace(self.archive)

    def note_hang(self, left: list[processes.Entry]) -> None:
        self.hang_file.write_text(json.dumps([[entry.pid, entry.started] for entry in left]) + "\n")

    def left_by_earlier_hang(self) -> list[int]:
        try:
            noted = {int(pid): started for pid, started in json.loads(self.hang_file.read_text())}
        except (OSError, ValueError, TypeError):
            return []
        entries = filter(None, map(processes.look_up, noted))
        return [entry.pid for entry in entries if not entry.ended and entry.started == noted[entry.pid]]
