"""PyTorch: a forward and a backward pass, a second stream, pinned memory and the caching allocator.

The values are small whole numbers, so that the bits do not depend on which kernels cuBLAS picks.
"""

import sys

import torch
import watched

ON_GPU = "--cpu" not in sys.argv
DEVICE = torch.device("cuda" if ON_GPU else "cpu")
SIZE = 1024 if ON_GPU else 128


def main() -> None:
    generator = torch.Generator().manual_seed(1)
    inputs = torch.randint(-2, 3, (SIZE, SIZE), generator=generator).float().to(DEVICE)
    weights = torch.randint(-2, 3, (SIZE, SIZE), generator=generator).float().to(DEVICE).requires_grad_()
    gradient = torch.empty((SIZE, SIZE), pin_memory=ON_GPU)
    rounds = torch.zeros((), dtype=torch.int64, device=DEVICE)
    side = torch.cuda.Stream() if ON_GPU else None

    def run_round() -> tuple[bytes, int]:
        weights.grad = None
        for _ in range(20):
            torch.relu(inputs @ weights).sum().backward()
        rounds.add_(1)
        assert weights.grad is not None
        if side is None:
            gradient.copy_(weights.grad)
        else:
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                gradient.copy_(weights.grad, non_blocking=True)
            side.synchronize()
        return gradient.numpy().tobytes(), int(rounds.item())

    watched.serve(run_round)


if __name__ == "__main__":
    main()
