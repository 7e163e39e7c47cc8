#!/usr/bin/env python3
"""Tests of the Python module, the wheel, and builds that lack a part. TEST_BUILD names the build."""

from __future__ import annotations

import base64
import csv
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
import textwrap
import unittest
import zipfile
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ["TEST_BUILD"])
sys.path.append(str(SOURCE / "packaging"))
import wheel_backend


class Scratch(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name).resolve()
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith("HKC_")}
        self.environment |= {"HKC_CACHE": "off", "PYTHONPATH": str(BUILD / "share/hkc/python")}

    def call(self, *command: str | Path, status: int = 0) -> subprocess.CompletedProcess[str]:
        done = subprocess.run(
            command,
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )
        self.assertEqual(done.returncode, status, done.stdout + done.stderr)
        return done


class Module(Scratch):
    def python(self, code: str, *launcher: str | Path) -> str:
        return self.call(*launcher, sys.executable, "-u", "-c", "import hkc\n" + textwrap.dedent(code)).stdout

    def under_hkc(self, code: str) -> str:
        return self.python(code, BUILD / "bin/hkc", "run", "--")

    def test_without_hkc_only_a_checkpoint_fails(self) -> None:
        printed = self.python("""
            with hkc.hold(): print(hkc.is_active(), hkc.restarted())
            for function in hkc.checkpoint, hkc.request_checkpoint:
                try: function()
                except hkc.Error as error: print(error)""")
        self.assertRegex(printed, r"^False 0\n(this program does not run under hkc; .*\n){2}$")

    def test_a_checkpoint_returns_again_after_each_restart(self) -> None:
        self.assertEqual(
            self.under_hkc("for _ in 1, 2: print(hkc.checkpoint(), hkc.restarted())"), "False 0\n" * 2
        )
        first = min(self.folder.glob("hkc-images/*.hkc"))
        self.assertEqual(self.call(BUILD / "bin/hkc-restart", first).stdout, "True 1\nFalse 1\n")
        self.assertEqual(self.call(BUILD / "bin/hkc-restart", "hkc-images").stdout, "True 2\n")

    def test_a_hold_keeps_a_request_waiting_and_ends_with_an_exception(self) -> None:
        printed = self.under_hkc("""
            import glob, time
            try:
                with hkc.hold():
                    hkc.request_checkpoint()
                    time.sleep(0.5)
                    print(glob.glob("hkc-images/*.hkc"))
                    hkc.checkpoint()
            except hkc.Error as error: print(error)
            print(hkc.checkpoint())""")
        self.assertRegex(printed, r"^\[\]\nthis thread holds checkpoints off.*\nFalse\n$")


class Wheel(Scratch):
    def test_it_is_whole_and_works_where_an_installer_puts_it(self) -> None:
        with zipfile.ZipFile(self.folder / wheel_backend.pack(BUILD, self.folder, "linux_x86_64")) as wheel:
            record = list(csv.reader(wheel.read(f"{wheel_backend.INFO}/RECORD").decode().splitlines()))
            self.assertEqual([name for name, *_ in record], wheel.namelist())
            for name, digest, _ in record[:-1]:
                self.assertEqual(
                    base64.urlsafe_b64decode(digest[7:] + "="), hashlib.sha256(wheel.read(name)).digest()
                )
                os.chmod(wheel.extract(name, self.folder), wheel.getinfo(name).external_attr >> 16)
        [prefix] = self.folder.glob("*.data/data")
        (prefix.parent / "scripts").rename(prefix / "bin")
        self.assertTrue((self.folder / "hkc/py.typed").exists())
        self.assertEqual((prefix / "lib/mpi").exists(), (BUILD / "lib/mpi/libmpi.so.40").exists())
        self.call(prefix / "bin/hkc", "doctor", "--softgpu", "restart-driver")
        # Both names must lead to one driver.
        self.environment["PYTHONPATH"] = str(self.folder)
        code = """import ctypes, hkc
            first, second = (ctypes.CDLL(name) for name in ("libcuda.so.1", "libcuda.so"))
            print(first.cuInit(0), second.cuDeviceGetCount(ctypes.byref(ctypes.c_int())), hkc.is_active())"""
        command = ["run", "--softgpu", "--", sys.executable, "-c", code.replace("\n            ", "\n")]
        self.assertEqual(self.call(prefix / "bin/hkc", *command).stdout, "0 0 True\n")


class LeftOut(Scratch):
    """A project of the real scripts and CMake files, whose only part needs Open MPI."""

    def setUp(self) -> None:
        super().setUp()
        for folder in ("scripts", "cmake"):
            shutil.copytree(SOURCE / folder, self.folder / folder)
        guard = (SOURCE / "mpi/CMakeLists.txt").read_text().partition("endif()")[0]
        project = "cmake_minimum_required(VERSION 3.22)\nproject(p NONE)\ninclude(cmake/left_out.cmake)\n"
        prefixes = "set(CMAKE_FIND_LIBRARY_PREFIXES lib)\nset(CMAKE_FIND_LIBRARY_SUFFIXES .so)\n"
        (self.folder / "CMakeLists.txt").write_text(
            f"{project}{prefixes}{guard}endif()\nfile(TOUCH has-mpi)\n"
        )
        self.mpi = self.folder / "open-mpi"
        self.mpi.mkdir()
        (self.mpi / "mpicc").write_text(f"#!/bin/sh\necho {self.mpi}\n")
        (self.mpi / "mpicc").chmod(0o755)
        self.environment["PATH"] = f"{self.mpi}:{os.environ['PATH']}"

    def test_an_mpicc_without_headers_is_named_each_time_and_used_once_they_come(self) -> None:
        for _ in range(2):
            warning = " ".join(self.call("scripts/configure.sh", "build").stderr.split())
            self.assertRegex(warning, "lacks support for MPI jobs.*headers or libmpi.so are not installed")
            self.assertFalse((self.folder / "has-mpi").exists())
        self.call("scripts/usable-mpicc.sh", status=1)
        for name in ("mpi_portable_platform.h", "libmpi.so"):
            (self.mpi / name).touch()
        self.assertNotIn("lacks", self.call("scripts/configure.sh", "build").stderr)
        self.assertTrue((self.folder / "has-mpi").exists())
        self.assertEqual((self.folder / "build/left-out.txt").read_text(), "")
        self.assertEqual(self.call("scripts/configure.sh", "build").stdout, "")


if __name__ == "__main__":
    unittest.main()
