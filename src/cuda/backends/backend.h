// Device memory gets into an image by one of two data paths, which HKC_DATA_PATH chooses. Each is a
// MemoryBackend:
//
//   DriverBackend  The driver allocates, and its checkpoint call copies all of that memory to the host at
//   once. DirectBackend  hkc serves cuMemAlloc and stream-ordered pools from address ranges that it has
//   reserved, and
//                  follows what the app maps itself. Before the driver's checkpoint call, a MemoryBackup
//                  copies that memory out piece by piece and unmaps it, so the host needs no room for all of
//                  it.
//
// A back end lies below the rest of src/cuda, where the driver does: the handlers order and record a call in
// the same way whichever serves it. Its functions may be called by any thread. Its own mutexes are never held
// across a driver call, and nothing that holds one takes another part's lock.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "src/cuda/backends/block.h"
#include "src/driver/driver.h"
#include "src/image/reader.h"

namespace hkc::cuda {

// What the handlers know about the thread that makes a call.
struct Caller {
  CUcontext context = nullptr;  // Its current one, if any. Only allocations and peer access need it.
  CUdevice gpu = 0;
  bool faulted = false;    // That context has had a fault.
  bool capturing = false;  // A stream capture is under way somewhere in the process.
};

// Memory that the driver's checkpoint call is not to save, and a context that can copy it.
struct ContextMemory {
  CUcontext context = nullptr;
  std::set<CUdevice> peers;  // The other GPUs that may access it.
  std::vector<std::shared_ptr<direct::Releasable>> blocks;
  std::vector<image::Extent> ranges;  // The parts of the blocks that hold data.
};

// One for each GPU that has any, for memory that belongs to no context.
using AnyContexts = std::map<CUdevice, CUcontext>;

namespace direct {
class Pools;
}

class MemoryBackend {
 public:
  virtual ~MemoryBackend() = default;

  // Takes the place of driver::forward() for a call that allocates, frees, shares or describes memory, or
  // that changes peer access. Like the driver, it may block.
  virtual CUresult forward(const driver::Call& call, const Caller& caller) = 0;
  // The driver has just destroyed `context`. This may block too.
  virtual void context_ended(CUcontext context) = 0;

  // Whether the back end has served the address in cuMemAlloc's place.
  virtual bool owns(CUdeviceptr address) const = 0;
  // Null if all stream-ordered memory is the driver's.
  virtual direct::Pools* pools() = 0;
  // Whether a MemoryBackup saves the allocation that starts there.
  virtual bool saves(CUdeviceptr address) const = 0;
  // All such memory. Ask only while the device is frozen.
  virtual std::vector<ContextMemory> own_memory(const AnyContexts& contexts) const = 0;

  virtual const char* advice_if_host_memory_is_short() const = 0;
};

}  // namespace hkc::cuda
