"""prepare.py FOLDER: writes shards of noisy points around ten centres, each with the number of its centre."""

import sys
from pathlib import Path

import numpy as np

FEATURES = 64
CLASSES = 10
POINTS_IN_A_SHARD = 512


def main(folder: Path) -> None:
    folder.mkdir()
    random = np.random.default_rng(1)
    centres = random.normal(size=(CLASSES, FEATURES))
    for name in [*(f"train-{number}" for number in range(4)), "test"]:
        labels = random.integers(CLASSES, size=POINTS_IN_A_SHARD)
        points = centres[labels] + 3 * random.normal(size=(POINTS_IN_A_SHARD, FEATURES))
        np.save(folder / f"{name}.points.npy", points.astype(np.float32))
        np.save(folder / f"{name}.labels.npy", labels)
        print("prepared", name, flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
