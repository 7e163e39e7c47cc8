// The names by which handlers read a driver call's arguments: `call[arg::bytes]`. A name has one type, and
// means the same in every entry point. The build fails if a row of the table gives it to another type.
#pragma once

// clang-format off
#include "src/driver/call.h"
#include <cuda.h>
// clang-format on

namespace hkc::driver::arg {

constexpr int kKeysBefore = __COUNTER__ + 1;
#define HKC_NEXT_KEY (__COUNTER__ - kKeysBefore)

// Handles. `object` is an event or an executable graph, `module` a module or a library, and `kernel` a
// function or a kernel.
inline constexpr Argument<CUstream> stream{HKC_NEXT_KEY};
inline constexpr Argument<CUcontext> context{HKC_NEXT_KEY};
inline constexpr Argument<CUdevice> gpu{HKC_NEXT_KEY};
inline constexpr Argument<CUevent> event{HKC_NEXT_KEY};
inline constexpr Argument<CUevent> start_event{HKC_NEXT_KEY};
inline constexpr Argument<const void*> object{HKC_NEXT_KEY};
inline constexpr Argument<const void*> module{HKC_NEXT_KEY};
inline constexpr Argument<CUmodule> plain_module{HKC_NEXT_KEY};
inline constexpr Argument<CUlibrary> library{HKC_NEXT_KEY};
inline constexpr Argument<const void*> kernel{HKC_NEXT_KEY};
inline constexpr Argument<CUlinkState> link{HKC_NEXT_KEY};
inline constexpr Argument<CUmemoryPool> pool{HKC_NEXT_KEY};
inline constexpr Argument<CUmemGenericAllocationHandle> physical{HKC_NEXT_KEY};

// What a call gives back. `found` receives a handle, an array of handles, or the address of code.
inline constexpr Argument<void**> found{HKC_NEXT_KEY};
inline constexpr Argument<CUdeviceptr*> address_out{HKC_NEXT_KEY};
inline constexpr Argument<size_t*> bytes_out{HKC_NEXT_KEY};
inline constexpr Argument<size_t*> pitch_out{HKC_NEXT_KEY};
inline constexpr Argument<CUmemoryPool*> pool_out{HKC_NEXT_KEY};
inline constexpr Argument<CUmemGenericAllocationHandle*> physical_out{HKC_NEXT_KEY};
inline constexpr Argument<void*> value_out{HKC_NEXT_KEY};
inline constexpr Argument<void**> values_out{HKC_NEXT_KEY};

// Code.
inline constexpr Argument<const char*> name{HKC_NEXT_KEY};
inline constexpr Argument<const char*> path{HKC_NEXT_KEY};
inline constexpr Argument<const void*> image{HKC_NEXT_KEY};
inline constexpr Argument<unsigned> option_count{HKC_NEXT_KEY};
inline constexpr Argument<const CUjit_option*> options{HKC_NEXT_KEY};
inline constexpr Argument<void* const*> option_values{HKC_NEXT_KEY};
inline constexpr Argument<CUfunc_cache> cache_config{HKC_NEXT_KEY};

// Launches.
inline constexpr Argument<CUfunction> function{HKC_NEXT_KEY};
inline constexpr Argument<unsigned> grid_x{HKC_NEXT_KEY};
inline constexpr Argument<unsigned> grid_y{HKC_NEXT_KEY};
inline constexpr Argument<unsigned> grid_z{HKC_NEXT_KEY};
inline constexpr Argument<unsigned> block_x{HKC_NEXT_KEY};
inline constexpr Argument<unsigned> block_y{HKC_NEXT_KEY};
inline constexpr Argument<unsigned> block_z{HKC_NEXT_KEY};
inline constexpr Argument<unsigned> shared_bytes{HKC_NEXT_KEY};
inline constexpr Argument<const CUlaunchConfig*> config{HKC_NEXT_KEY};
inline constexpr Argument<void**> parameters{HKC_NEXT_KEY};
inline constexpr Argument<void**> extra{HKC_NEXT_KEY};

// Memory. An address may be on the host or on a device.
inline constexpr Argument<CUdeviceptr> address{HKC_NEXT_KEY};
inline constexpr Argument<CUdeviceptr> to{HKC_NEXT_KEY};
inline constexpr Argument<CUdeviceptr> from{HKC_NEXT_KEY};
inline constexpr Argument<size_t> bytes{HKC_NEXT_KEY};
inline constexpr Argument<size_t> width{HKC_NEXT_KEY};
inline constexpr Argument<size_t> height{HKC_NEXT_KEY};
inline constexpr Argument<size_t> pitch{HKC_NEXT_KEY};
inline constexpr Argument<unsigned> element_bytes{HKC_NEXT_KEY};
inline constexpr Argument<const CUDA_MEMCPY2D*> copy_2d{HKC_NEXT_KEY};
inline constexpr Argument<const CUDA_MEMCPY3D*> copy_3d{HKC_NEXT_KEY};
inline constexpr Argument<const CUmemPoolProps*> pool_properties{HKC_NEXT_KEY};
inline constexpr Argument<CUmemPool_attribute> pool_attribute{HKC_NEXT_KEY};
inline constexpr Argument<const CUmemAllocationProp*> physical_properties{HKC_NEXT_KEY};
inline constexpr Argument<size_t> offset{HKC_NEXT_KEY};
inline constexpr Argument<const CUmemAccessDesc*> accesses{HKC_NEXT_KEY};
inline constexpr Argument<size_t> access_count{HKC_NEXT_KEY};
inline constexpr Argument<CUmemAllocationType> allocation_type{HKC_NEXT_KEY};
inline constexpr Argument<CUpointer_attribute> attribute{HKC_NEXT_KEY};
inline constexpr Argument<const CUpointer_attribute*> attributes{HKC_NEXT_KEY};

// Others.
inline constexpr Argument<int> pid{HKC_NEXT_KEY};
inline constexpr Argument<unsigned> flags{HKC_NEXT_KEY};
inline constexpr Argument<unsigned> count{HKC_NEXT_KEY};
inline constexpr Argument<const void*> callback{HKC_NEXT_KEY};
inline constexpr Argument<CUgraph> graph{HKC_NEXT_KEY};
inline constexpr Argument<const CUgraphNodeParams*> node{HKC_NEXT_KEY};

static_assert(HKC_NEXT_KEY <= detail::kMostNames);
#undef HKC_NEXT_KEY

}  // namespace hkc::driver::arg

namespace hkc {
namespace arg = driver::arg;  // NOLINT(misc-unused-alias-decls)
}
