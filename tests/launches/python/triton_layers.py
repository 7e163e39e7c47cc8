"""Runs one of the machine-code benchmark's Triton kernels as Triton ships, and checks it against NumPy.

triton_layers.py matmul|attention|softmax. Standard output depends only on the argument.
"""

import hashlib
import sys
from pathlib import Path

import numpy
import triton.language as tl
from cuda.bindings import driver

sys.path.insert(0, str(Path(__file__).resolve().parents[3] / "bench" / "machine_code"))
import triton_kernels

RANDOM = numpy.random.default_rng(1)


def check(results):
    if results[0] != driver.CUresult.CUDA_SUCCESS:
        sys.exit(f"the driver says {results[0].name}")
    return results[-1]


class DeviceArray:
    """All that Triton asks of a tensor."""

    def __init__(self, values):
        self.values = values
        self.dtype = tl.float16 if values.dtype == numpy.float16 else tl.float32
        self.address = check(driver.cuMemAlloc(values.nbytes))
        check(driver.cuMemcpyHtoD(self.address, values.ctypes.data, values.nbytes))

    def data_ptr(self):
        return int(self.address)

    def download(self):
        check(driver.cuMemcpyDtoH(self.values.ctypes.data, self.address, self.values.nbytes))
        return self.values


def normal(dtype, *shape):
    return DeviceArray(RANDOM.standard_normal(shape).astype(dtype))


def exact_softmax(scores):
    weights = numpy.exp(scores - scores.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def matmul():
    rows, columns, depth = 256, 128, 16384
    a, b, c = (normal(numpy.float16, *shape) for shape in [(rows, depth), (depth, columns), (rows, columns)])
    triton_kernels.matmul[(2,)](a, b, c, rows, columns, depth, TILE=128, STEP=32, num_stages=4)
    return c, a.values.astype(float) @ b.values.astype(float)


def attention():
    length, width, rows, scale = 4096, 64, 256, 0.25
    queries, out = (normal(numpy.float16, rows, width) for _ in range(2))
    keys, values = (normal(numpy.float16, length, width) for _ in range(2))
    triton_kernels.attention[(2, 1)](
        queries, keys, values, out, length, scale, TILE=128, STEP=64, WIDTH=width
    )
    scores = queries.values.astype(float) @ keys.values.astype(float).T * scale * numpy.log(2)
    return out, exact_softmax(scores) @ values.values.astype(float)


def softmax():
    rows, columns = 768, 2048
    x, out = (normal(numpy.float32, rows, columns) for _ in range(2))
    triton_kernels.softmax[(2,)](x, out, rows, columns, WIDTH=columns, num_warps=8)
    return out, exact_softmax(x.values.astype(float))


def main(name):
    check(driver.cuInit(0))
    check(driver.cuCtxSetCurrent(check(driver.cuDevicePrimaryCtxRetain(0))))
    out, expected = {"matmul": matmul, "attention": attention, "softmax": softmax}[name]()
    result = out.download()
    correct = numpy.abs(result - expected).max() < 2e-3 * numpy.abs(expected).max()
    print(f"{name}: {'correct' if correct else 'WRONG'}, digest {hashlib.sha256(result).hexdigest()[:16]}")
    return 0 if correct else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
