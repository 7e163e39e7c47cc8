// Calls that only ever fail. They are here because Python's cuda.core uses no driver that lacks one of them,
// and pycuda does not load with one.
#include "softgpu/driver/entry.h"

namespace softgpu::driver {

#define SOFTGPU_UNMODELLED(symbol, since, ...) \
  SOFTGPU_CALL(symbol, since, __VA_ARGS__) { refuse(CUDA_ERROR_NOT_SUPPORTED, #symbol " is not modelled"); }

SOFTGPU_UNMODELLED(cuCtxFromGreenCtx, 12040, CUcontext*, CUgreenCtx)
SOFTGPU_UNMODELLED(cuDevResourceGenerateDesc, 12040, CUdevResourceDesc*, CUdevResource*, unsigned)
SOFTGPU_UNMODELLED(cuGreenCtxCreate, 12040, CUgreenCtx*, CUdevResourceDesc, CUdevice, unsigned)
SOFTGPU_UNMODELLED(cuGreenCtxDestroy, 12040, CUgreenCtx)
SOFTGPU_UNMODELLED(cuGreenCtxStreamCreate, 12050, CUstream*, CUgreenCtx, unsigned, int)

SOFTGPU_UNMODELLED(cuGraphReleaseUserObject, 11030, CUgraph, CUuserObject, unsigned)
SOFTGPU_UNMODELLED(cuGraphRetainUserObject, 11030, CUgraph, CUuserObject, unsigned, unsigned)
SOFTGPU_UNMODELLED(cuUserObjectCreate, 11030, CUuserObject*, void*, CUhostFn, unsigned, unsigned)
SOFTGPU_UNMODELLED(cuUserObjectRelease, 11030, CUuserObject, unsigned)

SOFTGPU_UNMODELLED(cuMemImportFromShareableHandle, 10020, CUmemGenericAllocationHandle*, void*,
                   CUmemAllocationHandleType)
SOFTGPU_UNMODELLED(cuMemPoolImportFromShareableHandle, 11020, CUmemoryPool*, void*, CUmemAllocationHandleType,
                   unsigned long long)
SOFTGPU_UNMODELLED(cuMemPoolImportPointer, 11020, CUdeviceptr*, CUmemoryPool, CUmemPoolPtrExportData*)

SOFTGPU_UNMODELLED(cuMipmappedArrayCreate, 5000, CUmipmappedArray*, const CUDA_ARRAY3D_DESCRIPTOR*, unsigned)
SOFTGPU_UNMODELLED(cuMipmappedArrayDestroy, 5000, CUmipmappedArray)
SOFTGPU_UNMODELLED(cuMipmappedArrayGetLevel, 5000, CUarray*, CUmipmappedArray, unsigned)
SOFTGPU_UNMODELLED(cuSurfObjectCreate, 5000, CUsurfObject*, const CUDA_RESOURCE_DESC*)
SOFTGPU_UNMODELLED(cuSurfObjectDestroy, 5000, CUsurfObject)

SOFTGPU_UNMODELLED(cuGraphicsUnregisterResource, 3000, CUgraphicsResource)
SOFTGPU_STREAM_CALL(cuGraphicsUnmapResources, _ptsz, 3000, unsigned, CUgraphicsResource*, CUstream) {
  refuse(CUDA_ERROR_NOT_SUPPORTED, "cuGraphicsUnmapResources is not modelled");
}

SOFTGPU_UNMODELLED(cuCtxAttach, 2000, CUcontext*, unsigned)
SOFTGPU_UNMODELLED(cuDeviceGetByPCIBusId, 4010, CUdevice*, const char*)
SOFTGPU_UNMODELLED(cuProfilerInitialize, 4000, const char*, const char*, int)

SOFTGPU_UNMODELLED(cuFuncSetSharedSize, 2000, CUfunction, unsigned)
SOFTGPU_UNMODELLED(cuLaunch, 2000, CUfunction)
SOFTGPU_UNMODELLED(cuLaunchGrid, 2000, CUfunction, int, int)
SOFTGPU_UNMODELLED(cuLaunchGridAsync, 2000, CUfunction, int, int, CUstream)
SOFTGPU_UNMODELLED(cuParamSetSize, 2000, CUfunction, unsigned)
SOFTGPU_UNMODELLED(cuParamSetTexRef, 2000, CUfunction, int, CUtexref)
SOFTGPU_UNMODELLED(cuParamSetf, 2000, CUfunction, int, float)
SOFTGPU_UNMODELLED(cuParamSeti, 2000, CUfunction, int, unsigned)
SOFTGPU_UNMODELLED(cuParamSetv, 2000, CUfunction, int, void*, unsigned)

SOFTGPU_UNMODELLED(cuModuleGetSurfRef, 3000, CUsurfref*, CUmodule, const char*)
SOFTGPU_UNMODELLED(cuModuleGetTexRef, 2000, CUtexref*, CUmodule, const char*)
SOFTGPU_UNMODELLED(cuSurfRefGetArray, 3000, CUarray*, CUsurfref)
SOFTGPU_UNMODELLED(cuSurfRefSetArray, 3000, CUsurfref, CUarray, unsigned)
SOFTGPU_UNMODELLED(cuTexRefCreate, 2000, CUtexref*)
SOFTGPU_UNMODELLED(cuTexRefDestroy, 2000, CUtexref)
SOFTGPU_UNMODELLED(cuTexRefGetAddressMode, 2000, CUaddress_mode*, CUtexref, int)
SOFTGPU_UNMODELLED(cuTexRefGetAddress_v2, 3020, CUdeviceptr*, CUtexref)
SOFTGPU_UNMODELLED(cuTexRefGetArray, 2000, CUarray*, CUtexref)
SOFTGPU_UNMODELLED(cuTexRefGetFilterMode, 2000, CUfilter_mode*, CUtexref)
SOFTGPU_UNMODELLED(cuTexRefGetFlags, 2000, unsigned*, CUtexref)
SOFTGPU_UNMODELLED(cuTexRefGetFormat, 2000, CUarray_format*, int*, CUtexref)
SOFTGPU_UNMODELLED(cuTexRefSetAddress2D_v3, 4010, CUtexref, const CUDA_ARRAY_DESCRIPTOR*, CUdeviceptr, size_t)
SOFTGPU_UNMODELLED(cuTexRefSetAddressMode, 2000, CUtexref, int, CUaddress_mode)
SOFTGPU_UNMODELLED(cuTexRefSetAddress_v2, 3020, size_t*, CUtexref, CUdeviceptr, size_t)
SOFTGPU_UNMODELLED(cuTexRefSetArray, 2000, CUtexref, CUarray, unsigned)
SOFTGPU_UNMODELLED(cuTexRefSetFilterMode, 2000, CUtexref, CUfilter_mode)
SOFTGPU_UNMODELLED(cuTexRefSetFlags, 2000, CUtexref, unsigned)
SOFTGPU_UNMODELLED(cuTexRefSetFormat, 2000, CUtexref, CUarray_format, int)

}  // namespace softgpu::driver
