// For programs that load NVRTC or nvJitLink themselves, and look its functions up.
#include <dlfcn.h>

#include <atomic>
#include <string_view>
#include <utility>

#include "hijack/compilers/hooks.h"
#include "src/driver/real_dlsym.h"

namespace hkc::hijack {
namespace {

// Enough for every watched function of several copies of each library.
constexpr size_t kMostSwapped = 64;

struct Swapped {
  std::atomic<void*> real{nullptr};
  std::atomic<jit::Watcher> watcher{nullptr};
};
std::array<Swapped, kMostSwapped> swapped;

using SwappedHook = int (*)(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t);

template <size_t kSlot>
int swapped_hook(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e) {
  return swapped[kSlot].watcher.load()(swapped[kSlot].real, {a, b, c, d, e});
}

// Not a table, which every process would have to relocate as it starts.
template <size_t... kSlots>
SwappedHook hook_in_slot(size_t slot, std::index_sequence<kSlots...>) {
  SwappedHook hook = nullptr;
  ((hook = slot == kSlots ? swapped_hook<kSlots> : hook), ...);
  return hook;
}

void* hook_for(void* real, jit::Watcher watcher) {
  for (size_t slot = 0; slot < kMostSwapped; ++slot) {
    void* holder = nullptr;
    if (!swapped[slot].real.compare_exchange_strong(holder, real) && holder != real) continue;
    swapped[slot].watcher = watcher;
    return reinterpret_cast<void*>(hook_in_slot(slot, std::make_index_sequence<kMostSwapped>()));
  }
  return real;
}

}  // namespace

jit::Watcher watcher_of(const char* name) {
  std::string_view plain = name;
  // nvJitLink.h calls nvJitLinkCreate by a name such as __nvJitLinkCreate_13_0.
  if (plain.starts_with("__nvJitLink")) plain = plain.substr(2, plain.find('_', 2) - 2);
  if (plain == "nvrtcCompileProgram") return jit::watch_compile_program;
  if (plain == "nvrtcGetCUBIN") return jit::watch_get_cubin;
  if (plain == "nvrtcDestroyProgram") return jit::watch_destroy_program;
  if (plain == "nvJitLinkCreate") return jit::watch_create_link;
  if (plain == "nvJitLinkAddData") return jit::watch_add_data;
  if (plain == "nvJitLinkAddFile") return jit::watch_add_file;
  if (plain == "nvJitLinkGetLinkedCubin") return jit::watch_get_linked_cubin;
  if (plain == "nvJitLinkDestroy") return jit::watch_destroy_link;
  return nullptr;
}

}  // namespace hkc::hijack

// For dlsym.S. Null leaves the look-up to the real dlsym, which also searches the caller's own libraries for
// RTLD_DEFAULT.
extern "C" void* hkc_dlsym_of_compiler(void* handle, const char* name) {
  const hkc::jit::Watcher watcher = hkc::hijack::watcher_of(name);
  void* real = watcher == nullptr ? nullptr : hkc::driver::real_dlsym()(handle, name);
  return real == nullptr ? nullptr : hkc::hijack::hook_for(real, watcher);
}
