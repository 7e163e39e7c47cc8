#include "softgpu/driver/entry.h"

#include <map>
#include <utility>

#include "softgpu/driver/core/controls.h"
#include "softgpu/driver/work/meter.h"

namespace softgpu::driver {
namespace {

const Entry* newest_entry = nullptr;

thread_local bool call_is_per_thread = false;
thread_local bool calls_forbidden = false;
thread_local CUresult call_result = CUDA_SUCCESS;

// Or polls, whose number varies, would shift the calls behind them from run to run.
bool is_repetitive(const Entry& entry) {
  constexpr unsigned kMostOfAKind = 8;
  return ++immortal<std::map<const Entry*, unsigned>>()[&entry] > kMostOfAKind;
}

void inject_failure(const Entry& entry) {
  static bool checkpoint_has_begun = false;
  const bool after_checkpoint_call = checkpoint_has_begun;
  checkpoint_has_begun = checkpoint_has_begun || entry.name().starts_with("cuCheckpointProcess");
  for (FailingCall& failing : controls().failing_calls) {
    const bool any = failing.name == "*" || (failing.name == "+" && after_checkpoint_call);
    if (!any && failing.name != entry.name() && failing.name != entry.symbol()) continue;
    if (any && is_repetitive(entry)) continue;
    if (++failing.seen != failing.nth && failing.nth != 0) continue;
    if (any) say(std::string("failing ").append(entry.name()));
    const bool allocates =
        entry.name().find("Alloc") != std::string_view::npos || entry.name() == "cuMemCreate";
    refuse(allocates ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_ERROR_UNKNOWN);
  }
}

void pass_gate() {
  require(gate().initialised, CUDA_ERROR_NOT_INITIALIZED);
  require(!calls_forbidden, CUDA_ERROR_NOT_PERMITTED);
  const auto open = [] { return gate().state == CU_PROCESS_STATE_RUNNING && !gate().closing; };
  if (open()) return;
  wait_until([&] { return open() || gate().state == CU_PROCESS_STATE_FAILED; });
  require(open(), CUDA_ERROR_DEVICE_UNAVAILABLE);
}

}  // namespace

Entry::Entry(const char* symbol, int since, Form form, void* address)
    : symbol_(symbol),
      name_(symbol_.substr(0, symbol_.find('_'))),
      since_(since),
      form_(form),
      address_(address),
      next_(std::exchange(newest_entry, this)) {}

const Entry* Entry::find(std::string_view name, int version, bool per_thread) {
  const auto rank = [](const Entry* entry) {
    return std::pair(entry->form_ == Form::kPerThread, entry->since_);
  };
  const Entry* best = nullptr;
  for (const Entry* entry = newest_entry; entry != nullptr; entry = entry->next_) {
    if (entry->name_ != name || entry->since_ > version) continue;
    if (entry->form_ == Form::kPerThread && !per_thread) continue;
    if (best == nullptr || rank(entry) > rank(best)) best = entry;
  }
  return best;
}

Call::Call(const Entry& entry) : gated_(entry.form() != Form::kOpen) {
  if (gated_) pass_gate();
  ++totals().calls;
  if (entry.name() == controls().hanging_call || entry.symbol() == controls().hanging_call) {
    say(std::string("hanging in ").append(entry.name()));
    wait_until([] { return false; });
  }
  inject_failure(entry);
  call_is_per_thread = entry.form() == Form::kPerThread;
  call_result = CUDA_SUCCESS;
  if (gated_) ++gate().calls_inside;
}

Call::~Call() {
  if (gated_ && --gate().calls_inside == 0 && gate().closing) announce();
}

bool Call::per_thread() { return call_is_per_thread; }
void Call::answer(CUresult result) { call_result = result; }
CUresult Call::result() { return call_result; }
void Call::forbid() { calls_forbidden = true; }

}  // namespace softgpu::driver
