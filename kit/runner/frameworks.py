"""`run frameworks`: checkpoints and restarts the scripts in frameworks/."""

from dataclasses import dataclass
from functools import partial

from .kit import Kit
from .session import Session
from .step import Failed, Step
from .subject import await_digest, checkpoint_and_restart


@dataclass(frozen=True)
class Framework:
    script: str
    on_gpu: list[str]  # The script's arguments.
    rehearsed: list[str] | None  # None if it can't run without a GPU.


FRAMEWORKS = {
    "torch": Framework("with_torch.py", [], ["--cpu"]),
    "triton": Framework("with_triton.py", [], ["--cpu"]),
    "cupy": Framework("with_cupy.py", [], None),
    "jax": Framework("with_jax.py", [], ["--cpu"]),
    "numba": Framework("with_numba.py", [], []),
}


def try_framework(kit: Kit, python: str, script: str, arguments: list[str], step: Step) -> str:
    command = [python, str(kit.path("frameworks") / script), *arguments]
    environment = {"PYTHONDONTWRITEBYTECODE": "1", "HKC_CACHE": str(step.scratch / "cache")}
    if "--cpu" in arguments:
        # softgpu's runtime would be loaded in place of the framework's own.
        environment["LD_LIBRARY_PATH"] = step.environment["LD_LIBRARY_PATH"].partition(":")[2]
    elif kit.rehearsal:
        step.say("    once under hkc, which keeps the PTX that softgpu needs:")
        first = step.start([kit.path("bin/hkc"), "run", "--", *command], environment, show="^ready")
        await_digest(step, first)
        step.finish(first)
    step.say("    without hkc:")
    try:
        plain = step.start(command, environment, show="^ready")
        digest = await_digest(step, plain)
        step.finish(plain)
    except Failed as failure:
        raise Failed(f"it fails without hkc: {failure}") from None
    step.say("    under hkc:")
    # hkc learns a cubin's PTX from its compilation.
    environment["CUPY_CACHE_DIR"] = str(step.scratch / "cupy")
    observed = checkpoint_and_restart(step, kit, command, environment)
    if observed.digest != digest:
        raise Failed(f"under hkc it gives {observed.digest}")
    where = (
        "on the CPU, with no CUDA" if "--cpu" in arguments else f"{observed.ctas_in_flight} CTAs in flight"
    )
    return f"the same bits after a checkpoint and after a restart ({where})"


def run_frameworks(session: Session, kit: Kit, names: list[str], python: str) -> None:
    for name in names or FRAMEWORKS:
        framework = FRAMEWORKS[name]
        arguments = framework.rehearsed if kit.rehearsal else framework.on_gpu
        if arguments is None:
            session.say(f"not run: {name} needs a real GPU")
            continue
        body = partial(try_framework, kit, python, framework.script, arguments)
        session.step(f"framework {name}", 90, body, by_line=True)
