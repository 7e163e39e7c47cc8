// Gives each thread a stack of hkc's (own_stack.h), and hides that.
#include <pthread.h>

#include <atomic>

#include "hijack/libc/hook.h"
#include "src/host/stopped/process/stop.h"
#include "src/host/stopped/self/own_stack.h"
#include "src/host/stopped/self/sandbox.h"

namespace hkc::hijack {
namespace {

using host::OwnStack;
using ThreadBody = void* (*)(void*);

struct NewThread {
  ThreadBody body;
  void* argument;
  const host::Filter* filter;
};

constinit pthread_key_t stack_key = 0;
constinit std::atomic<bool> has_made_thread{false};

[[gnu::constructor(101)]] void give_first_thread_its_stack() {
  alignas(OwnStack) static constinit std::array<char, OwnStack::kBytes> bytes{};
  (new (bytes.end() - sizeof(OwnStack)) OwnStack)->adopt();
}

NewThread* errand_in(OwnStack* stack) { return reinterpret_cast<NewThread*>(stack) - 1; }

// It ends in a jump, and so leaves no frame for a backtrace to show.
void* begin_thread(void* argument) {
  auto* const stack = static_cast<OwnStack*>(argument);
  const NewThread thread = *errand_in(stack);
  host::inherit_filter(thread.filter);
  stack->adopt();
  pthread_setspecific(stack_key, stack);
  return thread.body(thread.argument);
}

// In these shapes, x is the thread's function and a its argument. C11's returns an int, in the same register.
long makes_thread(Call& call) {
  static const bool has_key =
      pthread_key_create(&stack_key, [](void* stack) { static_cast<OwnStack*>(stack)->give_back(); }) == 0;
  OwnStack* const stack = has_key && !host::is_sealed() ? OwnStack::make() : nullptr;
  if (stack != nullptr) {
    *errand_in(stack) = {call.get<ThreadBody>('x'), call.get<void*>('a'), host::own_filter()};
    call.set('x', begin_thread);
    call.set('a', stack);
  }
  const auto failure = static_cast<int>(call());
  if (failure != 0 && stack != nullptr) stack->give_back();
  // glibc takes the stop signal for itself when it makes its first thread.
  if (failure == 0 && !has_made_thread.exchange(true)) host::catch_stop_signal();
  return failure;
}

long sets_alternate_stack(Call& call) {
  return from_raw(host::swap_alternate_stack(call.argument<const stack_t*>(0), call.argument<stack_t*>(1)));
}

}  // namespace

HKC_FUNCTION(pthread_create, "--xa", makes_thread)
HKC_FUNCTION(thrd_create, "-xa", makes_thread)
HKC_DIRECT(sigaltstack, "", sets_alternate_stack)

}  // namespace hkc::hijack
