#include "hijack/driver_hooks.h"

#include <dlfcn.h>

#include <atomic>
#include <cstring>
#include <utility>

#include "hijack/driver_exports.h"
#include "src/cuda/api/dispatch.h"
#include "src/cuda/registry/context.h"
#include "src/driver/driver.h"
#include "src/ids/ids.h"
#include "src/jobs/gpu_fault.h"
#include "src/voting/device/witness.h"

namespace hkc::hijack {
namespace {

using driver::Word;

// Entry points of a driver that is newer than the table. Their types are unknown, so these hooks pass on the
// floating-point registers too, and more of the stack than any entry point has yet needed.
constexpr size_t kMostUnknown = 256;

struct Unknown {
  std::atomic<void*> address{nullptr};
  std::atomic<const char*> name{"an unknown driver call"};
};
std::array<Unknown, kMostUnknown> unknowns;

struct ManyWords {
  std::array<Word, 16> words;
};
using Real = double;
using AnyAtAll = int (*)(Word, Word, Word, Word, Word, Word, Real, Real, Real, Real, ManyWords);

[[gnu::noinline]] int call_unknown(Word a, Word b, Word c, Word d, Word e, Word f, Real p, Real q, Real r,
                                   Real s, const ManyWords& stack, const Unknown& unknown) {
  const auto call = reinterpret_cast<AnyAtAll>(unknown.address.load());
  return cuda::call_unknown(unknown.name, [&] { return call(a, b, c, d, e, f, p, q, r, s, stack); });
}

template <size_t kSlot>
int unknown_hook(Word a, Word b, Word c, Word d, Word e, Word f, Real p, Real q, Real r, Real s,
                 ManyWords stack) {
  return call_unknown(a, b, c, d, e, f, p, q, r, s, stack, unknowns[kSlot]);
}

template <size_t... kSlots>
constexpr std::array<AnyAtAll, kMostUnknown> make_unknown_hooks(std::index_sequence<kSlots...>) {
  return {unknown_hook<kSlots>...};
}

void* hook_for_unknown(void* address, const char* name) {
  static constexpr auto kHooks = make_unknown_hooks(std::make_index_sequence<kMostUnknown>());
  for (size_t slot = 0; slot < kMostUnknown; ++slot) {
    void* holder = nullptr;
    if (unknowns[slot].address.compare_exchange_strong(holder, address)) {
      if (const char* copy = strdup(name)) unknowns[slot].name = copy;
    } else if (holder != address) {
      continue;
    }
    return reinterpret_cast<void*>(kHooks[slot]);
  }
  cuda::call_unknown(name, [] { return 0; });  // We won't see it called, so it counts as called.
  return address;
}

int dispatch_and_watch(driver::Call& call) {
  voting::Witness* witness = voting::Witness::on_duty();
  const auto result =
      static_cast<CUresult>(witness != nullptr ? witness->dispatch(call) : cuda::dispatch(call));
  if (result != CUDA_SUCCESS && cuda::is_sticky(result))
    jobs::report_gpu_fault("the GPU has had a fault (" + driver::result_name(result) + ")");
  return result;
}

}  // namespace

void* swap_for_hook(void* found, const char* name, const void* caller) {
  if (found == nullptr || !driver::attach()) return found;
  const std::optional<driver::Id> id = driver::entry_point_at(found);
  if (!id) return driver::contains(found) ? hook_for_unknown(found, name) : found;
  cuda::note_look_up(*id, caller);
  const driver::AnyFunction hook = hook_of(*id);
  return hook != nullptr ? reinterpret_cast<void*>(hook) : found;
}

int enter(driver::Call& call, const void* caller) {
  if (call.entry().kind == driver::Kind::name_process) {
    call.set(arg::pid, ids::as_real(call[arg::pid]));
    return driver::forward(call);
  }
  if (call.entry().kind != driver::Kind::look_up) return dispatch_and_watch(call);
  const CUresult result = driver::forward(call);
  if (void** found = call[arg::found]; result == CUDA_SUCCESS && found != nullptr) {
    *found = swap_for_hook(*found, call[arg::name], caller);
  }
  return result;
}

}  // namespace hkc::hijack
