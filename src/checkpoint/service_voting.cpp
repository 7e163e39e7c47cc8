// The checkpoint thread's part in a vote (src/voting/ballot.h): it moves a checkpoint to the launch at which
// the program stops, reports each image to the supervisor, and does as it is told.
#include <unistd.h>

#include "src/checkpoint/device/suspension.h"
#include "src/checkpoint/service.h"
#include "src/jobs/gpu_fault.h"
#include "src/store/names.h"

namespace hkc::checkpoint {

using VoteEvent = voting::Report::Event;

// Works on `environ` itself, since bash has a getenv of its own.
voting::Witness* Service::start_witness() {
  const std::string_view name = voting::kRefereeVariable;
  for (char** each = environ; each != nullptr && *each != nullptr; ++each) {
    const std::string_view entry = *each;
    if (!entry.starts_with(name) || !entry.substr(name.size()).starts_with('=')) continue;
    auto* witness = new voting::Witness([this] { channel_.wake(); }, ApiRequests::this_thread_holds);
    witness->serve(std::string(entry.substr(name.size() + 1)));
    return witness;
  }
  return nullptr;
}

void Service::rejoin_vote(const host::Restarted& restart) {
  const auto socket_name = restart.values.find(voting::kRefereeVariable);
  if (socket_name == restart.values.end()) return witness_ != nullptr ? witness_->serve("") : void();
  if (witness_ == nullptr)
    witness_ = new voting::Witness([this] { channel_.wake(); }, ApiRequests::this_thread_holds);
  witness_->serve(socket_name->second);
  report_for_vote(
      {.event = VoteEvent::restarted, .image = store::name_of(restart.values.at(host::kImageKey))});
}

bool Service::is_voted_on() const {
  return witness_ != nullptr && witness_ == voting::Witness::on_duty() && witness_->turnstile().has_orders();
}

bool Service::program_waits_for_vote() const {
  return witness_ != nullptr &&
         (witness_->turnstile().awaits_first_orders() || witness_->turnstile().has_stopped());
}

void Service::attend_to_vote() {
  if (witness_ == nullptr) return;
  if (rank_.involved()) witness_->note_obstacle("it uses MPI");
  if (api_.uses_snapshots()) witness_->note_obstacle("it saves buffer snapshots, and no images");
  if (witness_->turnstile().awaits_first_orders()) {
    report_for_vote({.event = VoteEvent::first_launch});
  } else if (is_voted_on() && !witness_->obstacle().empty()) {
    report_for_vote({.event = VoteEvent::obstacle});
  }
}

void Service::checkpoint_for_vote(Request request, bool by_api) {
  voting::Turnstile& turnstile = witness_->turnstile();
  // hkc_checkpoint() keeps its thread from the next launch, so that gets a checkpoint of its own.
  // A suspended program comes to no launch, and its resume must not wait for one.
  if (!request.exit && !device_.is_suspended() && turnstile.ask_to_stop() && !by_api) {
    await_stop(request);
    if (exiting_ && !request.exit) return tell_clients(control::Answer::refused, "the program is exiting");
  }
  const bool has_stopped = turnstile.has_stopped();
  const uint32_t generation = run_.identity().generation;
  // The supervisor deletes the images of outvoted runs, so no delta may build on one.
  run_.forget_base();
  checkpoint(request, by_api);
  if (run_.identity().generation != generation || (!has_stopped && last_image_.empty())) return;
  report_for_vote({.event = has_stopped ? VoteEvent::stopped : VoteEvent::saved,
                   .image = store::name_of(last_image_),
                   .refusal = outcome_ ? "" : outcome_.error().what});
}

void Service::await_stop(Request& request) {
  constexpr std::chrono::milliseconds kLookUp(50);
  const Clock::time_point deadline = Clock::now() + settings().patience;
  while (gather_while_waiting(request) && !request.exit && !witness_->turnstile().has_stopped() &&
         !api_.has_requests() && execs_ == 0 && Clock::now() < deadline)
    sleep(-1, std::min(deadline, Clock::now() + kLookUp));
  request.time = Clock::now();  // The program has run until now, so this was no stall.
}

void Service::report_for_vote(voting::Report report) {
  report.is_member = is_member_;
  report.run = run_.identity().run;
  const Result<voting::Orders> orders = attempt([&] { return witness_->send(report); });
  if (!orders) {
    if (orders.error().os_error == EIO)
      jobs::report_gpu_fault("the GPU has had a fault: " + orders.error().what);
    return witness_->note_obstacle(orders.error().what);
  }
  if (orders->action == voting::Orders::Action::end) end_process(kExitCheckpointed);
  if (!orders->base.empty()) run_.keep(orders->base);
}

// On the thread that exits. The supervisor decides once it has the status.
void Service::report_exit_for_vote() {
  if (!is_voted_on()) return;
  static_cast<void>(attempt([&] { witness_->send({.event = VoteEvent::exiting}); }));
}

}  // namespace hkc::checkpoint
