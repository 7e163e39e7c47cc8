#!/usr/bin/env python3
"""Checks the layout of the source tree, and prints each fault. Usage: check.py [ROOT]

1. No headers include each other in a circle.
2. No units of the product do. A unit is x.h together with x.cpp.
3. No folders of the product do. A folder, with all that it holds, is compared with the folders beside it,
   and those in src/ count as lying beside the top folders. The files at a folder's own top hold its interface
   and its shared types, so they may both use its subfolders and be used by them.
4. No folder has more than 25 files at its top.
"""

from __future__ import annotations

import os
import re
import sys
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

PRODUCT = ("hijack", "include", "mpi", "ptx-inject", "python", "restore", "softgpu", "src", "tools")
OTHERS = ("bench", "cmake", "docs", "kit", "packaging", "samples", "scripts", "tests")
SOURCES = (".c", ".cpp", ".cu", ".cuh", ".h", ".inc", ".S")
MOST_FILES = 25


class Include(NamedTuple):
    source: Path
    header: Path


# For each node, the nodes that it uses, and one include that shows it.
Graph = dict[Path, dict[Path, Include]]


def list_files(root: Path) -> list[Path]:
    found = (path.relative_to(root) for top in PRODUCT + OTHERS for path in (root / top).rglob("*"))
    return sorted(
        path
        for path in found
        if (root / path).is_file() and not any(part.startswith((".", "__pycache__")) for part in path.parts)
    )


def read_includes(root: Path, files: list[Path]) -> Iterator[Include]:
    known = set(files)
    for source in files:
        if source.suffix not in SOURCES:
            continue
        text = (root / source).read_text(errors="replace")
        for name in re.findall(r'^\s*#\s*include\s*["<]([^">]+)', text, re.MULTILINE):
            places = (Path(os.path.normpath(source.parent / name)), Path(name))
            if header := next((place for place in places if place in known), None):
                yield Include(source, header)


def as_files(include: Include) -> tuple[Path, Path]:
    return include.source, include.header


def as_units(include: Include) -> tuple[Path, Path]:
    return include.source.with_suffix(""), include.header.with_suffix("")


def folders_around(file: Path) -> list[Path]:
    return [folder for folder in reversed(file.parents) if folder not in (Path("."), Path("src"))]


def as_folders(include: Include) -> tuple[Path, Path] | None:
    """The outermost two folders that differ, or None if the folder of one file holds the other file too."""
    pairs = zip(folders_around(include.source), folders_around(include.header))
    return next(((user, used) for user, used in pairs if user != used), None)


def make_graph(includes: Iterable[Include], nodes_of: Callable[[Include], tuple[Path, Path] | None]) -> Graph:
    graph: Graph = defaultdict(dict)
    for include in includes:
        nodes = nodes_of(include)
        if nodes and nodes[0] != nodes[1]:
            graph[nodes[0]].setdefault(nodes[1], include)
    return graph


def shortest_circle(graph: Graph, start: Path) -> list[Path]:
    """The nodes of a shortest way from `start` back to itself; empty if there is none."""
    ways = deque([[start]])
    seen = set()
    while ways:
        way = ways.popleft()
        for node in graph.get(way[-1], {}):
            if node == start:
                return way
            if node not in seen:
                seen.add(node)
                ways.append([*way, node])
    return []


def describe_circles(what: str, graph: Graph) -> Iterator[str]:
    """Enough circles, the shortest first, to name every node that is on one."""
    named: set[Path] = set()
    for circle in sorted((shortest_circle(graph, node) for node in sorted(graph)), key=len):
        if named.issuperset(circle):
            continue
        named.update(circle)
        steps = zip(circle, [*circle[1:], circle[0]])
        lines = [f"{what} include each other in a circle: {' -> '.join(map(str, circle))} -> {circle[0]}"]
        lines += ["  {} includes {}".format(*graph[user][used]) for user, used in steps]
        yield "\n".join(lines)


def describe_crowded_folders(files: list[Path]) -> Iterator[str]:
    folders = [file.parent for file in files]
    for folder in sorted(set(folders)):
        if (count := folders.count(folder)) > MOST_FILES:
            yield f"{folder} has {count} files at its top, and may have {MOST_FILES}; split it by subject"


def find_faults(root: Path) -> list[str]:
    files = list_files(root)
    if not files:
        return [f"{root} is not the top of hkc's source tree"]
    includes = list(read_includes(root, files))
    of_product = [include for include in includes if include.source.parts[0] in PRODUCT]
    return [
        *describe_circles("headers", make_graph(includes, as_files)),
        *describe_circles("units", make_graph(of_product, as_units)),
        *describe_circles("folders", make_graph(of_product, as_folders)),
        *describe_crowded_folders(files),
    ]


if __name__ == "__main__":
    faults = find_faults(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).resolve().parents[2])
    for fault in faults:
        print(fault)
    sys.exit(1 if faults else 0)
