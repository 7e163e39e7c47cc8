"""evaluate.py DATA MODEL: prints how many of the test points the trained network gets right."""

import sys
from pathlib import Path

import torch
from model import load_shards, make_network


def main(data: Path, folder: Path) -> None:
    network = make_network().eval()
    network.load_state_dict(torch.load(folder / "weights.pt"))
    points, labels = load_shards(data, "test")
    right = (network(points).argmax(dim=1) == labels).sum().item()
    print(f"{right} of {len(labels)} test points are right")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
