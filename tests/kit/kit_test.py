"""The promises of the GPU kit's runner. `make rehearse-gpu-kit` runs the whole kit."""

import contextlib
import fnmatch
import io
import json
import math
import os
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
import textwrap
import unittest
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2] / "kit"
BUILD = Path(os.environ["TEST_BUILD"])
sys.path.insert(0, str(SOURCE))

from runner import processes, scenarios
from runner.results import Results
from runner.session import Session
from runner.step import Hung, Step

AMPLE = 120


def is_running(pid: int) -> bool:
    entry = processes.look_up(pid)
    return entry is not None and not entry.ended


class InFolder(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="hkc-test-"))
        self.out = self.folder / "results"
        tempfile.tempdir = str(self.folder)
        processes.adopt_orphans()

    def tearDown(self) -> None:
        # What the kit has left running is this test's own, and has no GPU.
        while left := processes.still_running():
            for entry in left:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(entry.pid, signal.SIGKILL)
        processes.reap_orphans()
        tempfile.tempdir = None
        shutil.rmtree(self.folder)

    def summary(self) -> str:
        return (self.out / "summary.txt").read_text()

    def left_running(self) -> list[int]:
        return [pid for pid, _ in json.loads((self.out / "hang.json").read_text())]


class Steps(InFolder):
    def setUp(self) -> None:
        super().setUp()
        quiet = contextlib.redirect_stdout(io.StringIO())
        quiet.__enter__()
        self.addCleanup(quiet.__exit__, None, None, None)
        self.session = Session(Results(self.out, self.folder / "results.tar.gz"), os.environ, math.inf)

    def shell(self, name: str, script: str, seconds: float = AMPLE, reserve: float = 0) -> bool:
        def body(step: Step) -> None:
            step.run(["sh", "-c", script], show="")

        return self.session.step(name, seconds, body, reserve=reserve)

    def test_a_line_is_shown_as_text_while_its_process_still_runs(self) -> None:
        def body(step: Step) -> None:
            process = step.start(["sh", "-c", r"printf 'early \033[2J\n'; cat"], show="")
            step.expect(process, "early")
            self.assertIn(r"early \x1b[2J", self.summary())
            self.assertTrue(is_running(process.pid))

        self.assertTrue(self.session.step("streams", AMPLE, body))

    def test_a_failure_is_reported_and_the_next_step_runs(self) -> None:
        self.assertFalse(self.shell("first", "echo because; exit 7"))
        self.assertTrue(self.shell("second", "true"))
        self.assertRegex(self.summary(), "FAILED: first, .*status 7: because")
        self.assertEqual(self.session.failed, ["first"])

    def test_a_timeout_dumps_the_process_and_leaves_it_running(self) -> None:
        def body(step: Step) -> None:
            process = step.start(["sh", "-c", "exec 7</dev/zero; echo open; while sleep 600; do :; done"])
            step.expect(process, "open")
            step.deadline = 0
            step.wait(process)

        with self.assertRaises(Hung):
            self.session.step("stuck", AMPLE, body)
        pid = self.left_running()[0]
        self.assertTrue(is_running(pid))
        dump = (self.out / f"001-stuck-{pid}.txt").read_text()
        for wanted in (f"{pid} stat: {pid} (sh)", "7 /dev/zero", "[stack]"):
            self.assertIn(wanted, dump)

    def test_a_process_that_outlives_its_step_is_a_hang(self) -> None:
        with self.assertRaises(Hung):
            self.shell("orphan", "setsid sleep 600 >/dev/null 2>&1 &", seconds=1)
        self.assertTrue(all(map(is_running, self.left_running())))
        self.assertIn("(sleep)", self.summary())

    def test_no_step_starts_beyond_the_budget_or_within_its_reserve(self) -> None:
        self.session = Session(self.session.results, os.environ, 1000)
        self.shell("reserved", f"touch {self.folder}/reserved", reserve=2000)
        self.shell("in time", f"touch {self.folder}/in-time")
        self.session.budget_ends -= 1000
        self.shell("late", f"touch {self.folder}/late")
        ran = [name for name in ("reserved", "in-time", "late") if (self.folder / name).exists()]
        self.assertEqual(ran, ["in-time"])
        self.assertEqual(self.session.left_out, ["reserved", "late"])


class Modes(InFolder):
    """The real entry point, in a kit that has only the questions and softgpu."""

    def setUp(self) -> None:
        super().setUp()
        self.kit = self.folder / "the kit"
        (self.kit / "programs").mkdir(parents=True)
        shutil.copy(SOURCE / "run.py", self.kit / "run")
        (self.kit / "architectures").write_text("80 90\n")
        (self.kit / "runner").symlink_to(SOURCE / "runner")
        (self.kit / "lib").symlink_to(BUILD / "lib")
        (self.kit / "programs/questions").symlink_to(BUILD / "programs/questions")

    def run_kit(self, *arguments: str, **environment: str) -> int:
        command = [sys.executable, "-B", self.kit / "run", "--softgpu", "--out", self.out, *arguments]
        environment = {**os.environ, "TMPDIR": str(self.folder), **environment}
        return subprocess.run(command, env=environment, capture_output=True, check=False).returncode

    def test_each_question_is_answered_and_managed_memory_is_left_alone(self) -> None:
        self.assertEqual(self.run_kit("questions", SOFTGPU_FAIL="cuMemAllocManaged"), 0, self.summary())
        for answer in (
            "yes: 32 of 32 lanes stopped",
            "is a hole after Checkpoint (by libc's munmap)",
            "yes, and a kernel runs; the",
            "pinned: yes; 0 faults",
            "yes: memory can be mapped there again",
            "not asked: managed-freed",
        ):
            self.assertIn(answer, self.summary())
        self.assertEqual(self.run_kit("questions", "--managed", "managed-freed", "managed-address"), 0)
        self.assertIn("ok: question managed-address", self.summary())

    def test_a_hang_in_the_driver_stops_this_run_and_the_next(self) -> None:
        status = self.run_kit(
            "questions", "holes", "exportable", "--timeout=5", SOFTGPU_HANG="cuCheckpointProcessRestore"
        )
        self.assertEqual(status, 3)
        self.assertRegex(self.summary(), "HUNG: question holes: .* from cuCheckpointProcessRestore")
        (pid,) = self.left_running()
        with tarfile.open(f"{self.out}.tar.gz") as archive:
            self.assertIn(f"results/003-question-holes-{pid}.txt", archive.getnames())
        self.assertEqual(self.run_kit("questions", "exportable"), 3)
        self.assertNotIn("question exportable", self.summary())
        self.assertTrue(is_running(pid))

    def test_a_rehearsal_notices_a_process_that_ends_with_a_restored_context(self) -> None:
        careless = self.kit / "programs/questions"
        careless.unlink()
        script = f"""\
            #!{sys.executable}
            import ctypes, os
            driver = ctypes.CDLL("libcuda.so.1")
            assert driver.cuInit(0) == 0
            for call in ("Lock", "Checkpoint", "Restore", "Unlock"):
                assert getattr(driver, "cuCheckpointProcess" + call)(os.getpid(), None) == 0
            """
        careless.write_text(textwrap.dedent(script))
        careless.chmod(0o755)
        self.assertEqual(self.run_kit("questions"), 1)
        self.assertIn("ended with a restored context", self.summary())

    def test_without_a_gpu_nothing_is_tested(self) -> None:
        self.assertEqual(self.run_kit("smoke", SOFTGPU_DEVICES="0"), 1)
        self.assertIn("nothing was tested", self.summary())
        self.assertNotIn("-- demo", self.summary())

    def test_wrong_usage_starts_nothing(self) -> None:
        for words in ("frob", "smoke extra", "frameworks frob", "bench --budget=0", "demo --gtest_filter=x"):
            self.assertEqual(self.run_kit(*words.split()), 2, words)
        self.assertFalse(self.out.exists())


class Order(unittest.TestCase):
    def test_the_chosen_tests_exist_and_go_first(self) -> None:
        listing = subprocess.check_output([BUILD / "tests/scenario_test", "--gtest_list_tests"], text=True)
        names = scenarios.parse_listing(listing.splitlines())
        ordered = scenarios.most_telling_first(names)
        self.assertCountEqual(ordered, names)
        chosen = [fnmatch.filter(names, pattern) for pattern in scenarios.MOST_TELLING]
        self.assertNotIn([], chosen)
        first = [name for matches in chosen for name in matches]
        self.assertEqual(first, ordered[: len(first)])

    def test_the_others_take_turns_by_suite(self) -> None:
        self.assertEqual(scenarios.most_telling_first(["A.x", "A.y", "B.x"]), ["A.x", "B.x", "A.y"])


class Watched(unittest.TestCase):
    """What the frameworks' scripts share can tell right from wrong."""

    def serve(self, result: str, count: str, each_round: str = "pass") -> str:
        script = f"""\
            import gc, mmap, threading, watched
            rounds = 0
            def spoil_held_blocks():
                for holder in gc.get_objects():
                    if isinstance(holder, mmap.mmap) and not holder.closed:
                        try:
                            holder[:8] = bytes(8)
                        except ValueError:
                            pass
            def run_round():
                global rounds
                rounds += 1
                {each_round}
                return {result}, {count}
            watched.serve(run_round)
            """
        command = [sys.executable, "-B", "-c", textwrap.dedent(script)]
        done = subprocess.run(
            command, cwd=SOURCE / "frameworks", input=b"\n\n", capture_output=True, check=False
        )
        self.assertEqual(done.returncode, int(b"WRONG" in done.stdout), done.stderr)
        return done.stdout.decode()

    def test_right_rounds_are_verified(self) -> None:
        self.assertRegex(self.serve("b'same'", "rounds"), r"^ready [0-9a-f]{16}\nverified\nverified\n$")

    def test_each_kind_of_fault_is_named(self) -> None:
        self.assertIn("the result has changed", self.serve("bytes(rounds // 4)", "rounds"))
        self.assertIn("has counted 3 rounds", self.serve("b'same'", "min(rounds, 3)"))
        self.assertIn("was overwritten", self.serve("b'same'", "rounds", "spoil_held_blocks()"))


if __name__ == "__main__":
    unittest.main(warnings="ignore")
