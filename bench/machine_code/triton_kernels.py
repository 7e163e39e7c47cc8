"""Compiles a matrix product, an attention and two softmaxes with Triton. Needs no GPU.

triton_kernels.py FOLDER SM...: writes FOLDER/KERNEL.sm_SM.ptx for each.
"""

import sys
from pathlib import Path

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def matmul(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    rows: tl.tensor,
    columns: tl.tensor,
    depth: tl.tensor,
    TILE: tl.constexpr,
    STEP: tl.constexpr,
) -> None:
    across = tl.cdiv(columns, TILE)
    row = tl.program_id(0) // across * TILE + tl.arange(0, TILE)
    column = tl.program_id(0) % across * TILE + tl.arange(0, TILE)
    inner = tl.arange(0, STEP)
    left = a + (row % rows)[:, None] * depth + inner[None, :]
    right = b + inner[:, None] * columns + (column % columns)[None, :]
    total = tl.zeros((TILE, TILE), tl.float32)
    for done in range(0, depth, STEP):
        inside = inner < depth - done
        total = tl.dot(tl.load(left, inside[None, :], 0.0), tl.load(right, inside[:, None], 0.0), total)
        left += STEP
        right += STEP * columns
    wanted = (row < rows)[:, None] & (column < columns)[None, :]
    tl.store(c + row[:, None] * columns + column[None, :], total.to(tl.float16), wanted)


@triton.jit
def attention(
    queries: tl.tensor,
    keys: tl.tensor,
    values: tl.tensor,
    out: tl.tensor,
    length: tl.tensor,
    scale: tl.tensor,
    TILE: tl.constexpr,
    STEP: tl.constexpr,
    WIDTH: tl.constexpr,
) -> None:
    head = tl.program_id(1) * length * WIDTH
    feature = tl.arange(0, WIDTH)
    own = head + (tl.program_id(0) * TILE + tl.arange(0, TILE))[:, None] * WIDTH + feature[None, :]
    query = tl.load(queries + own)
    peak = tl.full((TILE,), float("-inf"), tl.float32)
    mass = tl.zeros((TILE,), tl.float32)
    total = tl.zeros((TILE, WIDTH), tl.float32)
    for start in range(0, length, STEP):
        others = head + (start + tl.arange(0, STEP))[:, None] * WIDTH + feature[None, :]
        scores = tl.dot(query, tl.trans(tl.load(keys + others)))
        new_peak = tl.maximum(peak, tl.max(scores, 1) * scale)
        weights = tl.exp2(scores * scale - new_peak[:, None])
        shrink = tl.exp2(peak - new_peak)
        mass = mass * shrink + tl.sum(weights, 1)
        total = tl.dot(weights.to(tl.float16), tl.load(values + others), total * shrink[:, None])
        peak = new_peak
    tl.store(out + own, (total / mass[:, None]).to(tl.float16))


@triton.jit
def softmax(x: tl.tensor, out: tl.tensor, rows: tl.tensor, columns: tl.tensor, WIDTH: tl.constexpr) -> None:
    """Each program takes whole rows, one after another."""
    column = tl.arange(0, WIDTH)
    for row in tl.range(tl.program_id(0), rows, tl.num_programs(0), num_stages=2):
        at = row * columns + column
        scores = tl.load(x + at, column < columns, float("-inf"))
        weights = tl.exp(scores - tl.max(scores, 0))
        tl.store(out + at, weights / tl.sum(weights, 0), column < columns)


@triton.jit
def long_softmax(x: tl.tensor, out: tl.tensor, columns: tl.tensor, STEP: tl.constexpr) -> None:
    """For rows that are too long for registers, as a compiler of reductions writes it."""
    row = tl.program_id(0) * columns
    peaks = tl.full((STEP,), -1e30, tl.float32)
    masses = tl.zeros((STEP,), tl.float32)
    for start in range(0, columns, STEP):
        column = start + tl.arange(0, STEP)
        scores = tl.load(x + row + column, column < columns, float("-inf")).to(tl.float32)
        new_peaks = tl.maximum(peaks, scores)
        masses = masses * tl.exp(peaks - new_peaks) + tl.exp(scores - new_peaks)
        peaks = new_peaks
    peak = tl.max(peaks, 0)
    mass = tl.sum(masses * tl.exp(peaks - peak), 0)
    for start in range(0, columns, STEP):
        column = start + tl.arange(0, STEP)
        scores = tl.load(x + row + column, column < columns).to(tl.float32)
        tl.store(out + row + column, tl.exp(scores - peak) / mass, column < columns)


# Each kernel's name, its function, the types of its arguments, its constants, and its warps and stages.
KERNELS = [
    ("matmul", matmul, ["*fp16"] * 3 + ["i32"] * 3, {"TILE": 128, "STEP": 32}, 4, 4),
    ("small_matmul", matmul, ["*fp16"] * 3 + ["i32"] * 3, {"TILE": 64, "STEP": 64}, 4, 3),
    ("attention", attention, ["*fp16"] * 4 + ["i32", "fp32"], {"TILE": 128, "STEP": 64, "WIDTH": 64}, 4, 3),
    ("softmax", softmax, ["*fp32"] * 2 + ["i32"] * 2, {"WIDTH": 2048}, 8, 2),
    ("long_softmax", long_softmax, ["*fp16"] * 2 + ["i32"], {"STEP": 1024}, 4, 1),
]


def main(folder: Path, targets: list[int]) -> None:
    for name, function, types, constants, warps, stages in KERNELS:
        signature = dict(zip(function.arg_names, types + ["constexpr"] * len(constants), strict=True))
        # Triton specialises on multiples of 16, which a framework's tensors and sizes nearly always are.
        aligned = {(i,): [["tt.divisibility", 16]] for i, kind in enumerate(types) if kind != "fp32"}
        for sm in targets:
            kernel = triton.compile(
                ASTSource(function, signature, constants, aligned),
                target=GPUTarget("cuda", sm, 32),
                options={"num_warps": warps, "num_stages": stages, "enable_fp_fusion": True},
            )
            (folder / f"{name}.sm_{sm}.ptx").write_text(kernel.asm["ptx"])


if __name__ == "__main__":
    main(Path(sys.argv[1]), [int(sm) for sm in sys.argv[2:]])
