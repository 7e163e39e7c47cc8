"""The network and its data, for training and evaluation."""

from pathlib import Path

import numpy as np
import torch
from prepare import CLASSES, FEATURES
from torch import nn


def make_network() -> nn.Module:
    width = 1024
    return nn.Sequential(
        nn.Linear(FEATURES, width),
        nn.ReLU(),
        nn.Dropout(0.1),
        nn.Linear(width, width),
        nn.ReLU(),
        nn.Linear(width, CLASSES),
    )


def load_shards(folder: Path, pattern: str) -> tuple[torch.Tensor, torch.Tensor]:
    def load(kind: str) -> torch.Tensor:
        shards = [np.load(path) for path in sorted(folder.glob(f"{pattern}.{kind}.npy"))]
        return torch.from_numpy(np.concatenate(shards))

    return load("points"), load("labels")
