// Whether managed memory could be carried across a checkpoint by freeing it and allocating it again.
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>

#include "kit/questions/gpu.h"
#include "kit/questions/mappings.h"
#include "kit/questions/questions.h"

namespace hkc::questions {
namespace {

constexpr size_t kManagedBytes = 4 << 20;

// The calls of mmap that leave the address to Linux, on this thread, during one allocation.
struct Steering {
  std::array<void*, 16> addresses{};  // Given as hints where not null, and then replaced by the results.
  size_t calls = 0;
};

thread_local Steering* steering = nullptr;

CUdeviceptr use_managed_memory(Steering* with = nullptr) {
  constexpr uint32_t kWord = 7;
  CUdeviceptr address = 0;
  steering = with;
  const CUresult result = HKC_CU(cuMemAllocManaged)(&address, kManagedBytes, CU_MEM_ATTACH_GLOBAL);
  steering = nullptr;
  driver::check(result, "cuMemAllocManaged");
  HKC_MUST(cuMemsetD32_v2, address, kWord, kManagedBytes / sizeof kWord);
  HKC_MUST(cuStreamSynchronize, nullptr);
  const bool seen = *reinterpret_cast<volatile uint32_t*>(address) == kWord;
  HKC_MUST(cuMemFree_v2, address);
  if (!seen) fail(error("the host does not see what the GPU wrote to managed memory"));
  return address;
}

Status suspend_and_resume() {
  return attempt([] {
    suspend();
    resume();
  });
}

}  // namespace

void ask_about_freed_managed_memory() {
  use_managed_memory();
  const Status survived = suspend_and_resume();
  if (survived) open_gpu();
  say_line(survived ? "yes, and a kernel runs" : "no: " + survived.error().what);
}

void ask_about_managed_address() {
  Steering first;
  const CUdeviceptr old_address = use_managed_memory(&first);
  say("the allocation calls mmap {} times without MAP_FIXED; once it is freed, its place is {}", first.calls,
      describe_range(read_mappings(), old_address, old_address + kManagedBytes));
  suspend_and_resume().value();
  say("after a checkpoint and a restore, its place is {}",
      describe_range(read_mappings(), old_address, old_address + kManagedBytes));
  Steering again{first.addresses};
  const CUdeviceptr steered = use_managed_memory(&again);
  const CUdeviceptr unsteered = use_managed_memory();
  say("{}: with the old addresses as hints to its {} calls it is at {} address, and without hints at {}",
      steered == old_address ? "yes" : "no", again.calls, steered == old_address ? "the old" : "another",
      unsteered == old_address ? "the old one" : "another");
}

}  // namespace hkc::questions

// These stand in for libc's in the whole process, and only forward unless this thread is steering.
extern "C" [[gnu::visibility("default")]] void* mmap(void* address, size_t bytes, int protection, int flags,
                                                     int fd, off_t offset) noexcept {
  hkc::questions::Steering* with = (flags & MAP_FIXED) == 0 ? hkc::questions::steering : nullptr;
  void** slot =
      with != nullptr && with->calls < with->addresses.size() ? &with->addresses[with->calls++] : nullptr;
  if (slot != nullptr && *slot != nullptr) address = *slot;
  void* mapped = reinterpret_cast<void*>(
      syscall(SYS_mmap, address, bytes, long{protection}, long{flags}, long{fd}, offset));
  if (slot != nullptr && mapped != MAP_FAILED) *slot = mapped;
  return mapped;
}

extern "C" [[gnu::visibility("default")]] void* mmap64(void* address, size_t bytes, int protection, int flags,
                                                       int fd, off64_t offset) noexcept {
  return mmap(address, bytes, protection, flags, fd, offset);
}
