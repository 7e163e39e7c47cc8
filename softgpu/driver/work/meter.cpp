#include "softgpu/driver/work/meter.h"

#include <algorithm>
#include <map>
#include <optional>

#include "softgpu/driver/core/controls.h"
#include "softgpu/driver/core/gate.h"
#include "softgpu/driver/work/scheduler.h"
#include "src/base/format.h"

namespace softgpu::driver {
namespace {

// Several rounds of polls, so that a thread that both writes and polls has got round to all its writes.
constexpr unsigned kPollsThatShowWaiting = 8;
constexpr std::chrono::milliseconds kLongestPause{200};

bool held = false;
Deadline release_at;
std::optional<Totals> at_last_hold;

std::map<const void*, unsigned>& polls_since_request() { return immortal<std::map<const void*, unsigned>>(); }

std::map<std::string, Work>& work_by_kernel() { return immortal<std::map<std::string, Work>>(); }

void add(Work& sum, const Work& more) {
  sum.threads += more.threads;
  sum.instructions += more.instructions;
  sum.loads += more.loads;
  sum.barriers += more.barriers;
}

}  // namespace

Totals& totals() {
  static Totals instance;
  return instance;
}

void count_work(const std::string& kernel, const Work& work) {
  add(totals(), work);
  if (controls().stats) add(work_by_kernel()[kernel], work);
}

uint64_t instruction_allowance(uint64_t wanted) {
  const uint64_t done = totals().instructions;
  const auto& fault_at = controls().fault_at;
  if (fault_at && *fault_at > done) wanted = std::min(wanted, *fault_at - done);

  if (release_at && Clock::now() >= *release_at) release_hold();
  // Lock waits for running kernels, and nothing would release a hold that began meanwhile.
  const auto& hold_at = controls().hold_at;
  if (!hold_at || gate().closing) return wanted;
  if (*hold_at > done) return std::min(wanted, *hold_at - done);
  if (!held) {
    held = true;
    at_last_hold = totals();
    say(fmt::format("held at {}", *hold_at));
  }
  if (release_at) wake_device_at(*release_at);
  return 0;
}

bool take_fault() {
  auto& fault_at = controls().fault_at;
  if (!fault_at || totals().instructions < *fault_at) return false;
  fault_at.reset();
  return true;
}

void request_release() {
  if (held && !release_at) release_at = Clock::now() + kLongestPause;
}

void note_unfinished_poll(const void* stream_or_event) {
  if (release_at && ++polls_since_request()[stream_or_event] == kPollsThatShowWaiting) release_hold();
}

void release_hold() {
  if (held) controls().hold_at.reset();
  held = false;
  release_at.reset();
  polls_since_request().clear();
  wake_device();
}

void report_since_hold() {
  if (at_last_hold && controls().stats) {
    say(fmt::format("since hold: instructions={} resident_threads={}",
                    totals().instructions - at_last_hold->instructions, at_last_hold->resident_threads));
  }
  at_last_hold.reset();
}

void set_next_hold() {
  auto& later = controls().later_holds;
  if (controls().hold_at || later.empty()) return;
  controls().hold_at = totals().instructions + later.front();
  later.pop_front();
}

void report_totals() {
  const Guard guard;
  for (const auto& [name, work] : work_by_kernel()) {
    say(fmt::format("kernel {} threads={} instructions={} loads={} barriers={}", name, work.threads,
                    work.instructions, work.loads, work.barriers));
  }
  const Totals& all = totals();
  say(fmt::format("instructions={} loads={} barriers={} launches={} calls={} threads={}", all.instructions,
                  all.loads, all.barriers, all.launches, all.calls, all.threads));
}

}  // namespace softgpu::driver
