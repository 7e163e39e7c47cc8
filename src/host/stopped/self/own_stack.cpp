#include "src/host/stopped/self/own_stack.h"

#include <asm/prctl.h>
#include <sys/mman.h>

#include <new>

#include "src/sys/syscall.h"

namespace hkc::host {

extern "C" long hkc_call_on_stack(long (*work)(const void*), const void* context, char* top);

namespace {

// The kernel's frame takes 3.4 KiB with AVX-512.
constexpr size_t kSmallestUsableStack = 5 << 10;

[[gnu::tls_model("initial-exec")]] constinit thread_local OwnStack* own_stack = nullptr;

long make_alternate(OwnStack& stack, stack_t* old) {
  const stack_t own{stack.bottom(), 0, OwnStack::kBytes - sizeof stack};
  return sys::call(SYS_sigaltstack, &own, old);
}

bool is_usable(const stack_t& stack) {
  return (stack.ss_flags & SS_DISABLE) == 0 && stack.ss_size >= kSmallestUsableStack;
}

}  // namespace

OwnStack* OwnStack::make() {
  const long at = sys::call(SYS_mmap, 0, kBytes, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
  return at < 0 ? nullptr : new (reinterpret_cast<OwnStack*>(at + kBytes) - 1) OwnStack;
}

void OwnStack::adopt() {
  own_stack = this;
  stack_t earlier = apps;
  make_alternate(*this, &earlier);
  if ((earlier.ss_flags & SS_DISABLE) == 0) swap_alternate_stack(&earlier, nullptr);
}

// A thread that ends inside a handler still stands on it.
void OwnStack::give_back() {
  if (own_stack == this) {
    own_stack = nullptr;
    stack_t now = apps;
    const stack_t none{nullptr, SS_DISABLE, 0};
    sys::call(SYS_sigaltstack, 0, &now);
    if (now.ss_sp == bottom() && sys::call(SYS_sigaltstack, &none, 0) != 0) return;
  }
  sys::call(SYS_munmap, bottom(), kBytes);
}

long swap_alternate_stack(const stack_t* wanted, stack_t* old) {
  stack_t before{};
  if (const long result = sys::call(SYS_sigaltstack, wanted, &before)) return result;
  if (OwnStack* const stack = own_stack) {
    if (before.ss_sp == stack->bottom()) before = stack->apps;
    if (wanted != nullptr && !is_usable(*wanted)) {
      sys::call(SYS_sigaltstack, 0, &stack->apps);
      make_alternate(*stack, nullptr);
    }
  }
  if (old != nullptr) *old = before;
  return 0;
}

// libc's control block starts with its own address.
bool has_libc_storage() {
  void** block = nullptr;
  sys::call(SYS_arch_prctl, ARCH_GET_FS, &block);
  return block != nullptr && *block == static_cast<void*>(block);
}

void run_on_own_stack(long (*work)(const void*), const void* context) {
  OwnStack* const stack = own_stack;
  const auto here = reinterpret_cast<uintptr_t>(__builtin_frame_address(0));
  if (stack == nullptr || here - reinterpret_cast<uintptr_t>(stack->bottom()) < OwnStack::kBytes ||
      stack->is_in_use.exchange(true)) {
    work(context);
    return;
  }
  hkc_call_on_stack(work, context, reinterpret_cast<char*>(stack));
  stack->is_in_use = false;
}

}  // namespace hkc::host
