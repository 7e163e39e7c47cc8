#include "src/voting/device/witness.h"

#include <pthread.h>

#include <cstdlib>
#include <cstring>

#include "src/base/settings/settings.h"
#include "src/cuda/api/dispatch.h"
#include "src/cuda/api/launch_request.h"
#include "src/cuda/registry/device_lock.h"
#include "src/voting/device/downloads.h"

namespace hkc::voting {
namespace {

using driver::Kind;

bool is_launch(const driver::Call& call) {
  return call.entry().kind == Kind::launch || call.is(driver::Id::k_cuGraphLaunch);
}

// Whether it may change what device memory there is, or what that holds.
bool is_watched(Kind kind) {
  switch (kind) {
    case Kind::allocate:
    case Kind::allocate_async:
    case Kind::free:
    case Kind::free_async:
    case Kind::get_variable:
    case Kind::unload_module:
    case Kind::destroy_context:
    case Kind::release_primary:
    case Kind::copy:
    case Kind::fill:
    case Kind::write_value:
    case Kind::enqueue:
    case Kind::add_node: return true;
    default: return false;
  }
}

bool gives_pinned_memory(const driver::Call& call) {
  using driver::Id;
  return call.is(Id::k_cuMemAllocHost_v2) || call.is(Id::k_cuMemHostAlloc) ||
         call.is(Id::k_cuMemHostRegister_v2);
}

class Leaves {
 public:
  explicit Leaves(Turnstile& turnstile) : turnstile_(turnstile) {}
  Leaves(const Leaves&) = delete;
  Leaves& operator=(const Leaves&) = delete;
  ~Leaves() { turnstile_.leave(); }

 private:
  Turnstile& turnstile_;
};

}  // namespace

Witness::Witness(std::function<void()> wake, bool (*is_holding)())
    : wake_(wake), is_holding_(is_holding), turnstile_(std::move(wake)) {
  pthread_atfork(nullptr, nullptr, [] { on_duty_ = nullptr; });
}

// No exception may reach the program, and what has been missed must not be confirmed.
template <class Step>
void Witness::try_to(Step step) {
  if (const Status done = attempt(step); !done) note_obstacle(done.error().what);
}

int Witness::dispatch(driver::Call& call) {
  if (is_launch(call)) return launch(call);
  if (!is_watched(call.entry().kind)) return cuda::dispatch(call);
  is_holding_() ? turnstile_.enter_at_once(false) : turnstile_.enter();
  const Leaves leaves(turnstile_);
  return pass(call);
}

int Witness::launch(driver::Call& call) {
  // No image can be taken during a capture, or while this thread holds checkpoints off.
  const bool is_capturing = cuda::DeviceLock().registry().has_captures();
  CUresult fault = CUDA_SUCCESS;
  const auto await_gpu = [&](std::optional<std::chrono::milliseconds> patience) {
    const Result<CUresult> result = attempt([&] { return await_rest(patience); });
    fault = result ? *result : CUDA_ERROR_NOT_READY;
    if (cuda::is_sticky(fault)) return Turnstile::Rest::fault;
    return fault == CUDA_ERROR_NOT_READY ? Turnstile::Rest::not_in_time : Turnstile::Rest::reached;
  };
  if (is_capturing || is_holding_()) {
    turnstile_.enter_at_once(!is_capturing);
  } else if (!turnstile_.enter_to_launch(await_gpu)) {
    return fault;
  }
  const Leaves leaves(turnstile_);
  return pass(call);
}

// The handlers may change a call's arguments.
int Witness::pass(driver::Call& call) {
  const driver::Call asked = call;
  try_to([&] { before(asked); });
  const int result = cuda::dispatch(call);
  if (result == CUDA_SUCCESS) try_to([&] { after(asked); });
  return result;
}

void Witness::before(const driver::Call& call) {
  const Kind kind = call.entry().kind;
  const bool ends_context = kind == Kind::destroy_context || kind == Kind::release_primary;
  if ((kind != Kind::free && !ends_context) || !evidence_.is_in_stretch() || !evidence_.has_mapped()) return;
  if (!ends_context) {
    const std::shared_ptr<const Layout> layout = evidence_.layout();
    const Place* place = layout->find(call[arg::address]);
    if (place == nullptr || !evidence_.is_mapped(*place)) return;
  }
  await_rest(settings().timeout);
  evidence_.collect_mapped(ends_context ? std::nullopt : std::optional(call[arg::address]));
}

void Witness::after(const driver::Call& call) {
  switch (call.entry().kind) {
    case Kind::launch:
      if (evidence_.has_pinned_memory()) note_pinned_arguments(call);
      return evidence_.learn_gpus();
    case Kind::launch_graph: return evidence_.learn_gpus();
    case Kind::copy: follow_copy(call, evidence_); return evidence_.learn_gpus();
    case Kind::allocate:
    case Kind::allocate_async:
      evidence_.note_allocation(call.has(arg::address) ? call[arg::address] : *call[arg::address_out],
                                gives_pinned_memory(call));
      return clear_new_memory(call);
    case Kind::get_variable:
      return call[arg::address_out] != nullptr ? evidence_.note_variable(*call[arg::address_out])
                                               : evidence_.forget_layout();
    case Kind::enqueue:
    case Kind::add_node:
      if (may_download_unseen(call, evidence_))
        fail(error("it has called {}, and hkc does not see what that brings to the host", call.entry().name));
      return;
    case Kind::fill:
    case Kind::write_value: return;
    case Kind::free:
    case Kind::free_async: return evidence_.forget_layout();
    default: parameters_.forget(); return evidence_.forget_layout();
  }
}

void Witness::note_pinned_arguments(const driver::Call& call) {
  const cuda::LaunchRequest request = cuda::LaunchRequest::of(call);
  const std::vector<ptx::Parameter> parameters = parameters_.of(request.function);
  cuda::KernelArguments copy(parameters);
  if (!request.copy_arguments(parameters, copy)) return;
  const std::span<const std::byte> arguments = copy.block();
  const std::shared_ptr<const Layout> layout = evidence_.layout();
  for (size_t at = 0; at + sizeof(uint64_t) <= arguments.size(); at += sizeof(uint64_t)) {
    uint64_t word = 0;
    std::memcpy(&word, &arguments[at], sizeof word);
    const Place* place = layout->find(word);
    if (place == nullptr || !place->is_pinned()) continue;
    evidence_.note_mapped(*place);
    if (collects_at_exit_.exchange(true)) continue;
    // It runs before the handlers of the runtime and the driver, which take that memory away.
    std::atexit([] {
      if (Witness* self = on_duty()) self->try_to([&] { self->evidence_.collect_mapped(); });
    });
  }
}

void Witness::serve(const std::string& socket_name) {
  {
    const std::lock_guard lock(mutex_);
    socket_name_ = socket_name;
  }
  evidence_.forget_gpus();
  if (socket_name.empty()) return follow({}, true);
  evidence_.forget_layout();
  on_duty_ = this;
}

Orders Witness::send(Report report) {
  const bool has_stopped = report.event == Report::Event::stopped;
  const bool is_exiting = report.event == Report::Event::exiting;
  if (evidence_.is_in_stretch() && (is_exiting || (has_stopped && !report.image.empty()))) {
    if (has_stopped) {
      evidence_.forget_gpus();
      evidence_.learn_gpus();
    }
    report.ballot = evidence_.ballot();
    report.ballot.launches = turnstile_.launches();
    if (has_stopped) report.ballot.memory = evidence_.read_memory();
  }
  std::unique_lock lock(mutex_);
  const std::string socket_name = socket_name_;
  report.obstacle = obstacle_;
  lock.unlock();
  Orders orders = send_report(socket_name, report);
  if (!is_exiting && orders.action != Orders::Action::end)
    follow(orders, has_stopped || report.event == Report::Event::restarted);
  return orders;
}

void Witness::follow(const Orders& orders, bool forget_request) {
  if (orders.action == Orders::Action::stop_voting) on_duty_ = nullptr;
  evidence_.enter_stretch(orders.base);
  turnstile_.follow(orders, forget_request);
}

std::string Witness::obstacle() const {
  const std::lock_guard lock(mutex_);
  return obstacle_;
}

void Witness::note_obstacle(const std::string& reason) {
  const std::lock_guard lock(mutex_);
  if (!obstacle_.empty()) return;
  obstacle_ = reason;
  wake_();
}

}  // namespace hkc::voting
