#include "hijack/libc/children/spare_stack.h"

#include <pthread.h>

#include <atomic>
#include <bit>
#include <csignal>
#include <memory>

#include "src/sys/mapped_vector.h"
#include "src/sys/signals.h"

extern "C" long hkc_call_on_stack(long (*work)(const void*), const void* context, char* top);

namespace hkc::hijack {
namespace {

size_t stack_size_for(size_t entries) { return std::bit_ceil((192 << 10) + entries * sizeof(char*)); }

// It lies at the top of its stack.
struct alignas(16) LastingStack {
  pthread_t owner;
  char* bottom;
  LastingStack* next;

  char* top() { return reinterpret_cast<char*>(this); }
  size_t size() { return top() + sizeof *this - bottom; }
};

constinit std::atomic<LastingStack*> lasting_stacks{nullptr};

LastingStack* add_lasting_stack(size_t size) {
  const long mapped =
      sys::call(SYS_mmap, 0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped < 0) return nullptr;
  char* const bottom = reinterpret_cast<char*>(mapped);
  LastingStack* const stack = std::construct_at(reinterpret_cast<LastingStack*>(bottom + size) - 1,
                                                LastingStack{pthread_self(), bottom, lasting_stacks});
  while (!lasting_stacks.compare_exchange_weak(stack->next, stack)) continue;
  return stack;
}

// If a handler left its alternate stack, the kernel would put the next handler over its frames.
bool is_on_alternate_stack() {
  stack_t alternate{};
  return sys::call(SYS_sigaltstack, nullptr, &alternate) == 0 && (alternate.ss_flags & SS_ONSTACK) != 0;
}

}  // namespace

long StackWork::run_below(char* top) const { return hkc_call_on_stack(run_, context_, top); }

long on_spare_stack(size_t entries, StackWork work) {
  const sys::SignalSet mask = sys::set_signal_mask(sys::kAllSignals);
  sys::MappedVector<char> stack;
  const long result = stack.resize(stack_size_for(entries)) ? work.run_below(stack.end()) : work.run_here();
  sys::set_signal_mask(mask);
  return result;
}

long on_lasting_stack(size_t entries, StackWork work) {
  if (is_on_alternate_stack()) return work.run_here();
  const auto* const here = static_cast<const char*>(__builtin_frame_address(0));
  LastingStack* chosen = nullptr;
  for (LastingStack* stack = lasting_stacks; stack != nullptr; stack = stack->next) {
    // A handler has interrupted such work.
    if (here >= stack->bottom && here < stack->top()) return work.run_here();
    if (stack->owner == pthread_self() && stack->size() >= stack_size_for(entries)) chosen = stack;
  }
  if (chosen == nullptr) chosen = add_lasting_stack(stack_size_for(entries));
  return chosen != nullptr ? work.run_below(chosen->top()) : work.run_here();
}

}  // namespace hkc::hijack
