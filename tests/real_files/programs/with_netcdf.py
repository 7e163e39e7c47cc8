"""Opens a file in each of netCDF's two formats at every step, and adds a record after the last."""

import time

import netCDF4
import numpy as np

FORMATS = ["NETCDF3_CLASSIC", "NETCDF4"]
for kind in FORMATS:
    with netCDF4.Dataset(f"{kind}.nc", "w", format=kind) as file:
        file.createDimension("time", None)
        file.createDimension("x", 2000)
        file.createVariable("field", "f8", ("time", "x"))
for step in range(50):
    for kind in FORMATS:
        with netCDF4.Dataset(f"{kind}.nc", "a") as file:
            file["field"][len(file.dimensions["time"])] = np.arange(2000) + step
    time.sleep(0.005)
