"""Makes hkc's wheel: as pip's build backend (PEP 517), or as `wheel_backend.py BUILD OUT PLATFORM_TAG`.

The wheel holds the tree that `make install` makes, and pip lays that into the environment's prefix. So the
commands are the real programs, with no Python in front of them that would change a job's signals or environment.
"""

from __future__ import annotations

import base64
import hashlib
import os
import re
import shutil
import stat
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[1]
MODULES = Path("share/hkc/python")
VERSION = re.findall(r"project\(hkc VERSION (\S+)", (SOURCE / "CMakeLists.txt").read_text())[0]
INFO = f"hkc-{VERSION}.dist-info"
METADATA = f"""Metadata-Version: 2.1
Name: hkc
Version: {VERSION}
Summary: Transparent checkpoint and restart for CUDA programs
License: Apache-2.0
Requires-Python: >=3.8
Classifier: Operating System :: POSIX :: Linux
Classifier: Typing :: Typed
Description-Content-Type: text/markdown

{(SOURCE / "README.md").read_text(encoding="utf-8")}"""


def cmake_variable(build: Path, name: str) -> str:
    return re.findall(rf"^{name}:\w+=(.*)$", (build / "CMakeCache.txt").read_text(), re.MULTILINE)[0]


def replace_link(link: Path, linker: str) -> None:
    """A wheel can't hold a link such as libcuda.so -> libcuda.so.1, and a copy would be loaded as a second
    driver. So the link becomes an empty library that needs the real one, through which dlsym finds all."""
    library = link.resolve()
    link.unlink()
    options = ["-shared", "--no-as-needed", "--enable-new-dtags", "-rpath=$ORIGIN", "-z", "noexecstack"]
    subprocess.run([linker, *options, "-o", link, library], check=True)


def place_in_wheel(installed: Path) -> str:
    if MODULES in installed.parents:
        return str(installed.relative_to(MODULES))
    if installed.parent == Path("bin"):
        return f"hkc-{VERSION}.data/scripts/{installed.name}"
    return f"hkc-{VERSION}.data/data/{installed}"


def add_file(wheel: zipfile.ZipFile, name: str, content: bytes, executable: bool = False) -> str:
    """Returns the file's line for RECORD."""
    entry = zipfile.ZipInfo(name)
    entry.external_attr = (stat.S_IFREG | (0o755 if executable else 0o644)) << 16
    wheel.writestr(entry, content, zipfile.ZIP_DEFLATED)
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(content)}\n"


def pack(build: Path, out: Path, platform: str) -> str:
    """Packs what `build` would install, and returns the wheel's name in `out`."""
    tag = f"py3-none-{platform}"
    name = f"hkc-{VERSION}-{tag}.whl"
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(out / name, "w") as wheel:
        tree = Path(folder)
        install = [cmake_variable(build, "CMAKE_COMMAND"), "--install", str(build), "--prefix", folder]
        subprocess.run(install, check=True, stdout=subprocess.DEVNULL, env={**os.environ, "DESTDIR": ""})
        record = ""
        for file in sorted(tree.rglob("*")):
            if file.is_symlink():
                replace_link(file, cmake_variable(build, "CMAKE_LINKER"))
            if file.is_file() and "__pycache__" not in file.parts:
                executable = bool(file.stat().st_mode & stat.S_IXUSR)
                record += add_file(
                    wheel, place_in_wheel(file.relative_to(tree)), file.read_bytes(), executable
                )
        description = f"Wheel-Version: 1.0\nGenerator: hkc\nRoot-Is-Purelib: false\nTag: {tag}\n"
        record += add_file(wheel, f"{INFO}/METADATA", METADATA.encode())
        record += add_file(wheel, f"{INFO}/WHEEL", description.encode())
        record += add_file(wheel, f"{INFO}/LICENSE", (SOURCE / "LICENSE").read_bytes())
        add_file(wheel, f"{INFO}/RECORD", f"{record}{INFO}/RECORD,,\n".encode())
    return name


def get_requires_for_build_wheel(config_settings: object = None) -> list[str]:
    """scripts/install-deps.sh reaches conda-forge through py-rattler where it finds no conda."""
    return [] if any(map(shutil.which, ("micromamba", "mamba", "conda"))) else ["py-rattler"]


def prepare_metadata_for_build_wheel(metadata_directory: str, config_settings: object = None) -> str:
    folder = Path(metadata_directory, INFO)
    folder.mkdir()
    (folder / "METADATA").write_text(METADATA, encoding="utf-8")
    return INFO


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    """Builds for this machine. Tools that it lacks go into the checkout's .deps, even for root."""
    if not shutil.which("make"):
        sys.exit("hkc: building from source needs make; install that, or install a wheel of hkc")
    make = ["make", "open-mpi", "product", "BUILD=build", "NO_APT=1", f"FETCH_PYTHON={sys.executable}"]
    if subprocess.run(make, cwd=SOURCE, check=False).returncode != 0:
        sys.exit("hkc: the build failed; the lines above say why")
    # pip shows nothing of a build that succeeds, so nobody would see a warning.
    if left_out := (SOURCE / "build/left-out.txt").read_text():
        sys.exit(f"{left_out}To do without, use `make install` in a checkout instead of pip.")
    return pack(SOURCE / "build", Path(wheel_directory), "linux_x86_64")


class UnsupportedOperation(Exception):
    """PEP 517's way to tell a front end to build the wheel from the tree itself."""


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    raise UnsupportedOperation("hkc has no source distribution; build a wheel, or install from its git URL")


if __name__ == "__main__":
    pack(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3])
