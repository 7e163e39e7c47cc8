#include "src/sys/fd_turns.h"

#include <array>
#include <atomic>

#include "src/sys/time.h"

namespace hkc::sys {
namespace {

// With the timer's slack, about 2 ms and 1 s.
constexpr int kFewNaps = 30;
constexpr int kManyNaps = 15'000;

struct AppCalls {
  int patience;
  std::atomic<int> inside{0};
  std::atomic<int> given_up_on{0};  // How many of those hkc has waited for in vain.
};

constinit std::array<AppCalls, 2> app_calls{{{kFewNaps}, {kManyNaps}}};
constinit std::atomic<int> borrowers{0};

AppCalls& calls_of(AppCall call) { return app_calls[static_cast<size_t>(call)]; }

void nap_between_turns() { nap(kMillisecond / 100); }

}  // namespace

BorrowedNumbers::BorrowedNumbers() {
  ++borrowers;
  for (AppCalls& calls : app_calls) {
    for (int naps = 0; calls.inside > calls.given_up_on && naps < calls.patience; ++naps) nap_between_turns();
    calls.given_up_on = calls.inside.load();
  }
}

BorrowedNumbers::~BorrowedNumbers() { --borrowers; }

bool try_apps_turn(AppCall call, bool force) {
  if (borrowers > 0 && !force) return false;
  ++calls_of(call).inside;
  if (borrowers <= 0 || force) return true;
  end_apps_turn(call);
  return false;
}

// It may have been one that hkc gave up on, and the next must be waited for again.
void end_apps_turn(AppCall call) {
  AppCalls& calls = calls_of(call);
  if (--calls.inside < calls.given_up_on) calls.given_up_on = 0;
}

bool await_apps_turn(int& naps) {
  nap_between_turns();
  return ++naps < kManyNaps;
}

void await_apps_calls_again() {
  for (AppCalls& calls : app_calls) calls.given_up_on = 0;
}

void forget_turns() {
  borrowers = 0;
  for (AppCalls& calls : app_calls) calls.inside = calls.given_up_on = 0;
}

}  // namespace hkc::sys
