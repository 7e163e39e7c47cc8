"""The unpacked kit: where its programs are, and the environment that they run in."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Kit:
    root: Path
    rehearsal: bool  # softgpu stands in for the GPU.
    managed: bool  # Steps may allocate managed memory.

    def path(self, relative: str) -> Path:
        return self.root / relative

    def for_device(self, relative: str) -> Path:
        """A CUDA program, or a test that runs some. softgpu needs them linked in another way."""
        return self.root / "rehearsal" / relative if self.rehearsal else self.root / relative

    def environment(self) -> dict[str, str]:
        """The user's, without what would change how hkc behaves."""
        chosen = {name: value for name, value in os.environ.items() if not name.startswith("HKC_")}
        chosen.pop("LD_PRELOAD", None)
        chosen |= {
            "HKC_CONFIG": os.devnull,
            "HKC_CACHE": "off",
            "HKC_FAILED_TRIALS": "off",
            "HKC_SUSPEND_AT_EXIT": "1",
            "HKC_TIMEOUT": "20s",
            "HKC_LOG": "debug",
            "TEST_GPU": "1",
            "TEST_MANAGED": str(int(self.managed)),
        }
        if self.rehearsal:
            architectures = self.path("architectures").read_text().split()
            chosen.setdefault("SOFTGPU_SM", "90" if "90" in architectures else architectures[0])
            chosen |= {"TEST_CTAS": "64", "TEST_SMALL_SAMPLES": "1"}
            softgpu = [str(self.path("lib/softgpu")), os.environ.get("LD_LIBRARY_PATH")]
            chosen["LD_LIBRARY_PATH"] = ":".join(filter(None, softgpu))
        return chosen

    def libraries(self, environment: dict[str, str]) -> dict[str, str]:
        """For the test programs only: the kit's own libraries, and the toolkit's NVRTC for one scenario."""
        nvcc = Path(shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc").resolve()
        folders = [environment.get("LD_LIBRARY_PATH"), self.path("needed"), nvcc.parent.parent / "lib64"]
        return {"LD_LIBRARY_PATH": ":".join(str(folder) for folder in folders if folder)}
