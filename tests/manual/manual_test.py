#!/usr/bin/env python3
"""Tests of the manual, and of the checks themselves. TEST_BUILD names the build, and TEST_AVAILABLE the
needs of blocks that this machine meets. TEST_PYTHON may name the Python that the pages get."""

from __future__ import annotations

import os
import re
import subprocess
import sys
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from pages import SOURCE, all_pages, anchors, guide_pages, links, prose, read_blocks
from run_pages import run_page

BUILD = Path(os.environ.get("TEST_BUILD", SOURCE / "build")).resolve()
APP = BUILD / "samples/monte_carlo"
TUTORIALS = [SOURCE / "README.md", *guide_pages()]


def broken_links(root: Path) -> list[str]:
    return [
        f"{page.relative_to(root)}: {os.path.relpath(file, root)}#{anchor}"
        for page in all_pages(root)
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]


@cache
def help_of(command: str) -> str:
    program, *words = command.split()
    return subprocess.check_output([BUILD / "bin" / program, *words, "--help"], text=True)


def unknown_flags(text: str) -> list[str]:
    """Looks at each of hkc's commands in the text, as far as the program that it runs."""
    uses = re.findall(r"(hkc-restart|hkc-ptx [a-z]+|hkc [a-z]+) ((?:(?!-- )[^`|&\n])*)", text)
    flags = ((command, flag) for command, rest in uses for flag in re.findall(r"(?<!\S)--[a-z][a-z-]*", rest))
    return [
        f"{command} {flag}" for command, flag in flags if not re.search(rf"{flag}[\s,]", help_of(command))
    ]


class Scratch(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name).resolve()

    def page(self, text: str, name: str = "page.md") -> Path:
        (self.folder / name).write_text(text)
        return self.folder / name


class Text(Scratch):
    def test_every_link_leads_somewhere(self) -> None:
        self.assertEqual(broken_links(SOURCE), [])

    def test_a_broken_link_is_found(self) -> None:
        self.page("# A `--flag`, here\n```sh\n# comment\n```\n", "b.md")
        self.page("[1](b.md#a---flag-here) [2](b.md#comment) [3](c.md) [4](#none) [5](https://c.md)")
        self.assertEqual(
            broken_links(self.folder), ["page.md: b.md#comment", "page.md: c.md#", "page.md: page.md#none"]
        )

    def test_every_page_is_linked_from_another(self) -> None:
        linked = {file for page in all_pages() for file, _ in links(page) if file != page}
        self.assertEqual(set(all_pages()) - linked, {SOURCE / "README.md"} - linked)

    def test_the_guide_is_short(self) -> None:
        self.assertLessEqual(
            sum(len(page.read_text(encoding="utf-8").split()) for page in guide_pages()), 6000
        )

    def test_the_plots_show_their_tables(self) -> None:
        subprocess.run([sys.executable, SOURCE / "scripts/plot_figures.py", "--check"], check=True)

    def test_every_flag_exists(self) -> None:
        self.assertEqual(unknown_flags("hkc run --resume --nope 1 -- ./app --size"), ["hkc run --nope"])
        for page in TUTORIALS:
            commands = [block.text for block in read_blocks(page) if block.language != "text"]
            self.assertEqual(
                unknown_flags("\n".join([*commands, *re.findall(r"`[^`]*`", prose(page))])), [], page
            )

    def test_commands_that_cannot_run_here_parse(self) -> None:
        for page in TUTORIALS:
            for block in read_blocks(page):
                if block.language == "sh" and block.needs:
                    subprocess.run(["bash", "-n", "-c", block.text], check=True)

    def test_the_help_of_hkc_run_starts_with_a_few_common_flags(self) -> None:
        groups = re.split(r"\n(?=\S.*:\n)", help_of("hkc run"))[1:]
        common = set(re.findall(r"^ +(--[a-z-]+)", groups[0], re.MULTILINE))
        self.assertLessEqual({"--resume", "--supervise", "--interval", "--dir"}, common)
        self.assertLessEqual(len(common), 10)
        self.assertGreater(len(groups), 5)


class Commands(Scratch):
    def test_the_readme_and_the_guide_do_what_they_show(self) -> None:
        available = set(os.environ.get("TEST_AVAILABLE", "").split())
        if python := os.environ.get("TEST_PYTHON"):
            os.environ["PATH"] = f"{Path(python).parent}:{os.environ['PATH']}"
        # Side by side, since most of their time is spent asleep.
        with ThreadPoolExecutor(len(TUTORIALS)) as pool:
            faults = pool.map(lambda page: run_page(page, BUILD, APP, available), TUTORIALS)
        if report := "\n".join(fault for of_page in faults for fault in of_page):
            self.fail(report)

    def faults(self, text: str) -> str:
        return "".join(run_page(self.page(text), BUILD, APP, set()))

    def test_a_wrong_page_fails(self) -> None:
        self.assertEqual(
            self.faults("Save it as `f`:\n\n```c\n1\n```\n```sh\ncat f\n```\n```text\n1\n```\n"), ""
        )
        self.assertIn("status 1", self.faults("```sh\nfalse | cat\ntrue\n```\n"))
        self.assertIn("no line 'total 2'", self.faults("```sh\necho total 1\n```\n```text\ntotal 2\n```\n"))
        self.assertIn("no line 'a'", self.faults("```sh\necho a; echo b\n```\n```text\nb\na\n```\n"))
        self.assertIn("unknown needs", self.faults("<!-- needs: gup -->\n```sh\ntrue\n```\n"))
        self.assertEqual(self.faults("<!-- needs: cloud -->\n```sh\nfalse\n```\n"), "")


if __name__ == "__main__":
    unittest.main()
