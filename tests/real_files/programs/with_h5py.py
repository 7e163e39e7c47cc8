"""Grows and updates datasets in one HDF5 file that stays open."""

import time

import h5py
import numpy as np

with h5py.File("frames.h5", "w") as file:
    frames = file.create_dataset("frames", (0, 4096), maxshape=(None, 4096), dtype="f8", compression="gzip")
    file.create_dataset("total", data=np.zeros(100_000))
    for step in range(80):
        frames.resize(step + 1, axis=0)
        frames[step] = np.arange(4096) * step
        file["total"][step * 1000 : step * 1000 + 5000] += step
        file.attrs["steps"] = step
        file.flush()
        time.sleep(0.005)
    print(len(frames), file["total"][:].sum())
