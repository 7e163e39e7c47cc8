// Threads that run on stacks with no room for a signal, as in Go and in coroutines.
#include <ucontext.h>

#include <algorithm>
#include <array>

#include "tests/process/subject/case.h"

namespace subject {
namespace {

constexpr char kUntouched = 0x5a;
constexpr size_t kMargin = 32 << 10;

std::atomic<int> spinning;
std::atomic<bool> may_end;

// `size` bytes of stack, above a margin that nothing may write.
class Margined {
 public:
  explicit Margined(size_t size) : bytes_(kMargin + size, kUntouched) {}

  stack_t stack() { return {&bytes_[kMargin], 0, bytes_.size() - kMargin}; }
  bool is_intact() const { return std::count(bytes_.data(), &bytes_[kMargin], kUntouched) == kMargin; }

 private:
  std::vector<char> bytes_;
};

void spin() {
  ++spinning;
  while (!may_end) __builtin_ia32_pause();
}

// With no alternate stack if `alternate_size` is 0.
void spin_in_coroutine(size_t alternate_size) {
  Margined alternate(alternate_size + 1);
  stack_t seen{};
  CHECK(sigaltstack(nullptr, &seen) == 0 && seen.ss_flags == SS_DISABLE);
  const stack_t wanted = alternate.stack();
  const volatile bool has_alternate = alternate_size != 0 && sigaltstack(&wanted, nullptr) == 0;

  Margined tiny(512);
  ucontext_t outer{};
  ucontext_t inner{};
  getcontext(&inner);
  inner.uc_stack = tiny.stack();
  inner.uc_link = &outer;
  makecontext(&inner, spin, 0);
  CHECK(swapcontext(&outer, &inner) == 0);

  CHECK(tiny.is_intact() && alternate.is_intact() && sigaltstack(nullptr, &seen) == 0);
  CHECK(has_alternate ? seen.ss_sp == wanted.ss_sp && seen.ss_size == wanted.ss_size
                      : seen.ss_flags == SS_DISABLE);
  const stack_t none{nullptr, SS_DISABLE, 0};
  CHECK(sigaltstack(&none, nullptr) == 0);
}

}  // namespace

// The main thread is among them, since it is the one that takes a request.
CASE(tiny_stacks) {
  std::thread small([] { spin_in_coroutine(2048); });
  std::thread usual([] { spin_in_coroutine(8192); });
  std::thread waiter([] {
    while (spinning < 3) usleep(1000);
    await_checkpoint();
    may_end = true;
  });
  spin_in_coroutine(0);
  for (std::thread* each : {&small, &usual, &waiter}) each->join();
}

CASE(changes_user_all_the_time) {
  std::atomic<long> changes = 0;
  std::array<std::thread, 3> threads;
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      for (; !may_end; ++changes) CHECK(seteuid(geteuid()) == 0);
    });
  }
  await_checkpoint();
  for (const long before = changes; changes < before + 10;) usleep(1000);
  may_end = true;
  for (std::thread& thread : threads) thread.join();
}

}  // namespace subject
