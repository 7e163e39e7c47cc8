#include "src/audit/cupti.h"

#ifdef HKC_HAS_CUPTI_HEADERS

#include <cupti_activity.h>
#include <dlfcn.h>

#include <cstdlib>
#include <vector>

#include "src/base/log.h"

#define HKC_CUPTI(name) reinterpret_cast<decltype(&(name))>(entry_point(#name))

namespace hkc::audit {
namespace {

// CUPTI 12 and 13 only add fields behind those that are read here.
using KernelRecord = CUpti_ActivityKernel9;
using MemoryRecord = CUpti_ActivityMemory3;

constexpr size_t kBufferBytes = 4 << 20;

void* library = nullptr;
void (*deliver)(std::string_view) = nullptr;
bool collecting = false;

void* entry_point(const char* name) {
  void* found = dlsym(library, name);
  if (found == nullptr) fail(error("CUPTI has no {}", name));
  return found;
}

void check(CUptiResult result, std::string_view what) {
  if (result == CUPTI_SUCCESS) return;
  const char* name = "an unknown error";
  HKC_CUPTI(cuptiGetResultString)(result, &name);
  fail(error("CUPTI can't {}: {}", what, name)
           .advise("it needs a real GPU, a driver as new as itself, and no other profiler in the process"));
}

// One that the app has brought comes first, since a process can use only one.
std::string load(const std::string& file) {
  std::vector<std::string> folders{""};
  const char* home = getenv("CUDA_HOME");
  for (const std::string root : {home != nullptr ? home : "/usr/local/cuda", "/usr/local/cuda"})
    folders.insert(folders.end(), {root + "/lib64/", root + "/extras/CUPTI/lib64/", root + "/lib/"});
  if (!file.empty()) {
    library = dlopen(file.c_str(), RTLD_NOW);
    if (library == nullptr) fail(error("can't load CUPTI: {}", dlerror()));
    return file;
  }
  for (const int flags : {RTLD_NOW | RTLD_NOLOAD, RTLD_NOW}) {
    for (const std::string& folder : folders) {
      for (const char* name : {"libcupti.so.13", "libcupti.so.12"}) {
        library = dlopen((folder + name).c_str(), flags);
        if (library != nullptr) return folder + name;
      }
    }
  }
  dlerror();
  fail(error("can't find libcupti.so.13 or libcupti.so.12").advise("name it with --cupti, or set CUDA_HOME"));
}

std::string describe(const KernelRecord& kernel) {
  const auto product = [](uint64_t x, uint64_t y, uint64_t z) { return x * y * z; };
  // The casts copy, since a packed field can't be bound to a reference.
  return fmt::format(
      "ran\t{}\t{}\t{}\t{}\t{}\t{}\t{}\n", printable(kernel.name != nullptr ? kernel.name : ""),
      uint64_t{kernel.queued}, uint64_t{kernel.start}, uint64_t{kernel.end},
      product(kernel.gridX, kernel.gridY, kernel.gridZ), product(kernel.blockX, kernel.blockY, kernel.blockZ),
      kernel.graphId != 0 ? uint64_t{kernel.correlationId} + 1 : 0);
}

// Arrays and a module's variables are the driver's to keep, and no hook is meant to see them.
std::string describe(const MemoryRecord& memory) {
  const bool hookable = memory.memoryKind == CUPTI_ACTIVITY_MEMORY_KIND_DEVICE ||
                        memory.memoryKind == CUPTI_ACTIVITY_MEMORY_KIND_MANAGED;
  if (memory.memoryOperationType != CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_ALLOCATION || !hookable ||
      memory.address == 0)
    return "";
  return fmt::format("allocated\t{}\t{}\n", uint64_t{memory.address}, uint64_t{memory.bytes});
}

std::string describe_dropped() {
  size_t dropped = 0;
  HKC_CUPTI(cuptiActivityGetNumDroppedRecords)(nullptr, 0, &dropped);
  return dropped == 0 ? "" : fmt::format("dropped\t{}\n", dropped);
}

void CUPTIAPI lend_buffer(uint8_t** buffer, size_t* size, size_t* most_records) {
  *buffer = static_cast<uint8_t*>(std::calloc(1, kBufferBytes));
  *size = *buffer != nullptr ? kBufferBytes : 0;
  *most_records = 0;
}

void CUPTIAPI take_buffer(CUcontext, uint32_t, uint8_t* buffer, size_t, size_t used) {
  const Status taken = attempt([&] {
    const auto next = HKC_CUPTI(cuptiActivityGetNextRecord);
    std::string lines;
    CUpti_Activity* record = nullptr;
    CUptiResult result = CUPTI_ERROR_MAX_LIMIT_REACHED;
    while (used != 0 && (result = next(buffer, used, &record)) == CUPTI_SUCCESS) {
      if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
        lines += describe(*reinterpret_cast<const KernelRecord*>(record));
      if (record->kind == CUPTI_ACTIVITY_KIND_MEMORY2)
        lines += describe(*reinterpret_cast<const MemoryRecord*>(record));
    }
    if (result != CUPTI_ERROR_MAX_LIMIT_REACHED) lines += "dropped\t1\n";
    deliver(lines + describe_dropped());
  });
  if (!taken) log_error("the audit has lost records: {}", taken.error().message());
  std::free(buffer);
}

}  // namespace

Result<std::string> start_cupti(const std::string& file, void (*sink)(std::string_view)) {
  return attempt([&] {
    deliver = sink;
    std::string loaded = load(file);
    // Without these times, the wait for a queue counts only its longest kernel.
    HKC_CUPTI(cuptiActivityEnableLatencyTimestamps)(1);
    check(HKC_CUPTI(cuptiActivityRegisterCallbacks)(lend_buffer, take_buffer), "start");
    check(HKC_CUPTI(cuptiActivityEnable)(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL), "record kernels");
    check(HKC_CUPTI(cuptiActivityEnable)(CUPTI_ACTIVITY_KIND_MEMORY2), "record allocations");
    collecting = true;
    return loaded;
  });
}

void flush_cupti() {
  if (!collecting) return;
  const Status flushed = attempt([] {
    check(HKC_CUPTI(cuptiActivityFlushAll)(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED), "hand over its last records");
    deliver(describe_dropped());
  });
  if (!flushed) deliver("no-cupti\t" + flushed.error().message() + "\n");
}

}  // namespace hkc::audit

#else

namespace hkc::audit {

Result<std::string> start_cupti(const std::string&, void (*)(std::string_view)) {
  return error("hkc was built without CUPTI's headers").advise("build it with a whole CUDA toolkit");
}

void flush_cupti() {}

}  // namespace hkc::audit

#endif
