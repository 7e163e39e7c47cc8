#include "src/checkpoint/steps/link.h"

#include <sys/socket.h>

#include "src/base/settings/settings.h"
#include "src/group/refusal.h"
#include "src/host/stopped/common/family.h"
#include "src/jobs/name.h"
#include "src/jobs/steps/connection.h"
#include "src/sys/fd_turns.h"
#include "src/sys/job_mark.h"
#include "src/sys/steps/names.h"

namespace hkc::checkpoint {
namespace {

using jobs::steps::Frame;

Frame receive_from_hub(const host::files::OwnFd& socket) {
  group::FrameHead head;
  Frame frame;
  if (group::receive_exactly(socket.get(), &head, sizeof head)) {
    frame = {head.kind, std::string(head.size, '\0')};
    if (group::receive_exactly(socket.get(), frame.bytes.data(), head.size)) return frame;
  }
  fail(error("the job's hkc run can't be reached any more"));
}

}  // namespace

StepLink::StepLink(bool first)
    : is_task_(jobs::steps::is_in_task() && first), is_below_task_(jobs::steps::is_in_task() && !first) {
  if (!first) return;
  const std::string value = jobs::environment_value(is_task_ ? sys::kTaskVariable : sys::kHubVariable);
  socket_name_ = value.substr(0, value.find(' '));
  if (!is_task_ && !value.empty()) record_.emplace();
}

void StepLink::restarted(const host::Restarted& restart) {
  const auto found = restart.values.find(is_task_ ? sys::kTaskVariable : sys::kHubVariable);
  socket_name_ = found == restart.values.end() ? "" : found->second.substr(0, found->second.find(' '));
  is_summoned_ = false;
}

void StepLink::add_summons(std::optional<Request>& request) {
  is_wanted_ = request.has_value();
  if (std::exchange(is_summoned_, false)) merge(request, Request{});
}

void StepLink::choose_levels(bool has_steps) const {
  const Levels& levels = settings().levels;
  if (is_task_ || socket_name_.empty() || levels.local == 0) return;
  const bool needs_ranks = levels.partner != 0 || levels.parity != 0;
  if (!has_steps &&
      !(needs_ranks && (program_invocation_short_name == sys::kStandInName || host::has_family())))
    return;
  Settings changed = settings();
  changed.levels = Settings().levels;
  replace_settings(changed);
}

Result<group::Group*> StepLink::open(Run& run, Request& request, group::Group& own, group::Waiter& waiter) {
  may_pass_ = job_is_stopping_ = false;
  if (socket_name_.empty()) return &own;
  return attempt([&]() -> group::Group* {
    Result<Fd> socket = jobs::steps::connect_locally(
        socket_name_, Fd(sys::make_high([] { return jobs::steps::local_socket().release(); })));
    // The steps end with their hub.
    if (!socket && !is_task_ && socket.error().os_error == ECONNREFUSED) return &own;
    socket_ = host::files::OwnFd::adopt(std::move(socket).value()).value();
    const jobs::steps::Hello hello{is_wanted_, request.exit, request.urgent, own.rank().has_value(),
                                   run.history_folder()};
    group::send_frame(socket_.get(), group::FrameKind::hello, encode(hello));
    jobs::steps::Terms terms = hear_terms(waiter);
    may_pass_ = terms.may_pass;
    job_is_stopping_ = terms.job_is_stopping;
    if (terms.refusal) fail({*terms.refusal, terms.advice});
    if (is_task_) {
      // A summons to this round has come before its terms.
      waiter.wait_for(-1, {});
      is_summoned_ = false;
      request = {.exit = terms.exit, .urgent = terms.urgent};
      run.share_history(terms.history);
    } else {
      record_ = std::move(terms.record);
      choose_levels(terms.has_steps);
      if (!terms.has_steps) return &own;
      request.time = std::chrono::steady_clock::now();
    }
    return &group_.emplace(socket_, own, is_task_);
  });
}

// A refusal of the last round may come first.
jobs::steps::Terms StepLink::hear_terms(group::Waiter& waiter) const {
  for (;;) {
    while (socket_ && !waiter.wait_for(socket_.get(), std::chrono::seconds(1))) {
    }
    if (const Frame frame = receive_from_hub(socket_); frame.kind == group::FrameKind::terms)
      return frame.as<jobs::steps::Terms>();
  }
}

Error StepLink::explain(const Error& own) {
  if (!group_) return own;
  if (!group_->sum().refused()) {
    group_->meet_hub(group::vote_against(0, own));
    return own;
  }
  // Until the tasks have frozen their devices, another try costs little.
  may_pass_ = group_->sum().phase == group::Phase::plan ||
              std::string_view(group_->sum().advice).starts_with("try again");
  return {group_->sum().what, group_->sum().advice};
}

// A forked child may have the socket too.
void StepLink::close() {
  group_.reset();
  if (socket_) shutdown(socket_.get(), SHUT_RDWR);
  socket_.reset();
}

std::vector<Error> StepLink::blockers() const {
  if (!is_below_task_ || !sys::JobMark::own().is_root(sys::own_pid())) return {};
  return {{"a step has started it through a script, which can't be saved with it", "have that script exec it",
           ENOTSUP}};
}

void StepLink::quiesce(Draft& draft) {
  if (is_task_ && group_) return group_->name_run(draft.manifest.run);
  if (!record_) return;
  jobs::steps::Record record = *record_;
  if (group_) {
    if (!group_->meet_hub({.phase = group::Phase::hold})) fail(error("a step has refused"));
    record = receive_from_hub(socket_).as<jobs::steps::Record>();
  }
  draft.manifest.steps = encode(record);
  draft.manifest.step_runs = jobs::steps::runs_in(record);
}

// No step may start until the snapshot has been taken.
void StepLink::resume(Draft&) {
  if (!group_ && socket_) group::send_frame(socket_.get(), group::FrameKind::go, {});
}

}  // namespace hkc::checkpoint
