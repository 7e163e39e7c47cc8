"""Runs check.py on small made-up trees, to show that each of its rules can fail."""

import subprocess
import sys
import tempfile
import unittest
from pathlib import Path


def check(tree: dict[str, list[str]]) -> list[str]:
    """What check.py prints about a tree, given as the files and what each of them includes."""
    with tempfile.TemporaryDirectory() as root:
        for name, headers in tree.items():
            file = Path(root, name)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text("".join(f'#include "{header}"\n' for header in headers))
        command = [sys.executable, "-B", str(Path(__file__).with_name("check.py")), root]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr) == (1 if result.stdout else 0, ""), result
    return result.stdout.splitlines()


class Rules(unittest.TestCase):
    def test_accepts_layers(self) -> None:
        tree = {
            "src/base/error.h": [],
            "src/base/error.cpp": ["src/base/error.h", "generated/table.h"],
            "ptx-inject/rewrite.h": ["src/base/error.h"],
            "src/cuda/variants/variants.h": ["ptx-inject/rewrite.h", "src/base/error.h"],
        }
        self.assertEqual(check(tree), [])

    def test_prints_a_circle_of_headers_even_outside_the_product(self) -> None:
        tree = {"tests/a.h": ["tests/b.h"], "tests/b.h": ["c.h"], "tests/c.h": ["../tests/a.h"]}
        expected = [
            "headers include each other in a circle: tests/a.h -> tests/b.h -> tests/c.h -> tests/a.h",
            "  tests/a.h includes tests/b.h",
            "  tests/b.h includes tests/c.h",
            "  tests/c.h includes tests/a.h",
        ]
        self.assertEqual(check(tree), expected)

    def test_prints_a_circle_of_units(self) -> None:
        tree = {"src/x/a.h": [], "src/x/a.cpp": ["src/x/a.h", "src/x/b.h"], "src/x/b.h": ["src/x/a.h"]}
        expected = [
            "units include each other in a circle: src/x/a -> src/x/b -> src/x/a",
            "  src/x/a.cpp includes src/x/b.h",
            "  src/x/b.h includes src/x/a.h",
        ]
        self.assertEqual(check(tree), expected)

    def test_prints_a_circle_of_folders_at_any_depth(self) -> None:
        for one, other in (("src/x", "src/y"), ("hijack", "src/y"), ("src/x/p", "src/x/q")):
            tree = {
                f"{one}/a.h": [],
                f"{one}/deep/b.cpp": [f"{other}/c.h"],
                f"{other}/c.h": [],
                f"{other}/d.cpp": [f"{one}/a.h"],
            }
            expected = [
                f"folders include each other in a circle: {one} -> {other} -> {one}",
                f"  {one}/deep/b.cpp includes {other}/c.h",
                f"  {other}/d.cpp includes {one}/a.h",
            ]
            self.assertEqual(check(tree), expected)

    def test_lets_a_folder_and_its_subfolder_use_each_other(self) -> None:
        tree = {
            "src/x/kind.h": [],
            "src/x/kinds/pipe.h": ["src/x/kind.h"],
            "src/x/table.cpp": ["src/x/kinds/pipe.h"],
        }
        self.assertEqual(check(tree), [])

    def test_counts_the_files_at_the_top_of_a_folder(self) -> None:
        tree: dict[str, list[str]] = {f"docs/{number}.md": [] for number in range(25)}
        self.assertEqual(check(tree | {"docs/more/0.md": []}), [])
        expected = ["docs has 26 files at its top, and may have 25; split it by subject"]
        self.assertEqual(check(tree | {"docs/25.md": []}), expected)

    def test_refuses_a_tree_with_no_sources(self) -> None:
        self.assertIn("is not the top of hkc's source tree", check({"elsewhere/a.h": []})[0])


if __name__ == "__main__":
    unittest.main()
