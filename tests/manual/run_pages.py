"""Runs a page's commands as a reader would, and compares what they print with what the page shows.

"The manual" in docs/internals/contributing.md has the conventions.
"""

from __future__ import annotations

import contextlib
import os
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
from itertools import pairwise
from pathlib import Path

from pages import SOURCE, Block, read_blocks

NEEDS = {"gpu", "mpi", "torch", "checkout", "cluster", "docker", "cloud", "download"}
SECONDS_FOR_A_PAGE = 500


def pattern_of(shown: str) -> str:
    """What a line of the page stands for. hkc's own lines have pids, sizes and times that vary."""
    if re.fullmatch(r" *[#>]+[#>.]*", shown):
        return " *[#>.]*>[#>.]*"
    pattern = re.escape(shown).replace(re.escape("..."), ".*")
    if re.match(r"hkc: |== | *CTAs: ", shown):
        pattern = re.sub(r"\d+(\\\.\d+)?(\\ ([KMG]iB|m?s)\b)?", lambda _: r"[\d.]+( \w+)?", pattern)
    return pattern


def first_missing_line(shown: str, printed: str) -> str | None:
    rest = iter(printed.splitlines())
    for line in filter(None, shown.splitlines()):
        if not any(re.fullmatch(pattern_of(line), candidate) for candidate in rest):
            return line
    return None


def commands_of(block: Block, prefix: Path) -> str:
    if block.file:
        return f"printf %s {shlex.quote(block.text)} >{shlex.quote(block.file)}"
    if block.needs == "gpu":
        return f"(export LD_LIBRARY_PATH={shlex.quote(str(prefix / 'lib/softgpu'))}\n{block.text})"
    if block.needs == "checkout":
        return f"(cd {shlex.quote(str(SOURCE))}\n{block.text})"
    return block.text


def run_script(script: str, folder: Path, environment: dict[str, str]) -> str | None:
    """Returns what went wrong. Nothing that the script started is left running."""
    shell = subprocess.Popen(
        ["bash", "-e", "-o", "pipefail", "-c", script],
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        status = shell.wait(SECONDS_FOR_A_PAGE)
        return f"a command ended with status {status}" if status != 0 else None
    except subprocess.TimeoutExpired:
        return "the commands did not end"
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
        shell.wait()


def run_page(page: Path, prefix: Path, app: Path, available: set[str]) -> list[str]:
    """Returns the faults. `prefix` holds hkc, `app` stands for ./app, and `available` names the needs met."""
    blocks = read_blocks(page)
    if unknown := {block.needs for block in blocks if block.needs} - NEEDS:
        return [f"{page}: unknown needs: {sorted(unknown)}"]
    chosen = [b for b in blocks if b.file or (b.language == "sh" and (not b.needs or b.needs in available))]
    with tempfile.TemporaryDirectory() as scratch:
        folder, logs = Path(scratch, "work"), Path(scratch)
        folder.mkdir()
        shutil.copy(app, folder / "app")
        environment = {name: value for name, value in os.environ.items() if not name.startswith("HKC_")}
        environment |= {"PATH": f"{prefix / 'bin'}:{os.environ['PATH']}", "TMPDIR": scratch}
        environment |= {"HKC_CACHE": f"{scratch}/cache", "HKC_FAILED_TRIALS": "off"}
        # Through a pipe, as to a terminal: a restart would cut a file back.
        script = "".join(
            f"exec > >(cat >{shlex.quote(f'{logs}/{block.line}.out')}) 2>&1\nlog=$!\n"
            f"{commands_of(block, prefix)}\nexec &>/dev/null\nwait $log\n"
            for block in chosen
        )
        failure = run_script(script, folder, environment)
        printed = {int(log.stem): log.read_text(errors="replace") for log in logs.glob("*.out")}
    if failure:
        line = max(printed, default=1)
        return [f"{page}:{line}: {failure}, after printing:\n{printed.get(line, '')}"]
    return [
        f"{page}:{shown.line}: no line '{missing}' in:\n{printed[block.line]}"
        for block, shown in pairwise(blocks)
        if shown.language == "text"
        and block.line in printed
        and (missing := first_missing_line(shown.text, printed[block.line]))
    ]
