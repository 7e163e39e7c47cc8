#include "restore/steps.h"

#include "src/base/log.h"
#include "src/group/refusal.h"
#include "src/jobs/name.h"
#include "src/jobs/steps/connection.h"
#include "src/jobs/steps/protocol.h"
#include "src/sys/steps/names.h"

namespace hkc::restore {
namespace {

namespace steps = jobs::steps;

Fd connect_to(const char* variable) {
  const std::string value = jobs::environment_value(variable);
  return steps::connect_locally(value.substr(0, value.find(' '))).value();
}

Status cast_at_hub(int socket, group::Vote vote) {
  vote.phase = group::Phase::restart;
  group::send_frame(socket, group::FrameKind::vote, BytesOut().put(vote).bytes());
  group::FrameHead head;
  group::Vote sum;
  if (!group::receive_exactly(socket, &head, sizeof head) || head.size != sizeof sum ||
      !group::receive_exactly(socket, &sum, sizeof sum))
    return error("the job's hkc run can't be reached any more");
  if (!sum.refused()) return {};
  return Error{sum.what, sum.advice, (sum.flags & group::Vote::kLost) != 0 ? ENODATA : 0};
}

void pass_variable_on(CheckedImage& checked, const char* name) {
  checked.steps_entry = fmt::format("{}={}", name, jobs::environment_value(name));
  checked.environment.push_back(checked.steps_entry);
}

}  // namespace

void call_hub(CheckedImage& checked, const Options& options) {
  const image::Manifest& manifest = checked.reader.manifest();
  if (task_image()) {
    pass_variable_on(checked, sys::kTaskVariable);
    checked.hub = connect_to(sys::kTaskVariable);
    return;
  }
  if (manifest.steps.empty()) return;
  steps::Restart restart{decode<steps::Record>(manifest.steps, "its list of steps"),
                         manifest.created_ns,
                         {},
                         std::string(name_of(options.files.policy))};
  const bool has_steps = !restart.record.steps.empty();
  // Otherwise it is the hub of a script that has called hkc-restart.
  if (!options.claimant) unsetenv(sys::kHubVariable);
  pass_variable_on(checked, sys::kHubVariable);
  if (jobs::environment_value(sys::kHubVariable).empty()) {
    if (!has_steps) return;
    fail(error("{} is of a script that was running mpirun or srun", printable(checked.path))
             .advise("go on with it by the 'hkc run --resume' that started it"));
  }
  for (const host::files::PathMap& map : checked.maps) restart.maps.push_back({map.from, map.to});
  Fd hub = connect_to(sys::kHubVariable);
  group::send_frame(hub.get(), group::FrameKind::hello, encode(steps::Hello{.restart = std::move(restart)}));
  if (has_steps) checked.hub = std::move(hub);
}

Status meet_steps(const CheckedImage& checked) {
  return checked.hub ? cast_at_hub(checked.hub.get(), {}) : Status();
}

// The script comes first, since only its hkc-restart has the job's standard output.
Status undo_with_steps(const CheckedImage& checked, const std::function<Status()>& undo) {
  Status all = meet_steps(checked);
  for (const bool turn_of_tasks : {false, true}) {
    if (all && turn_of_tasks == task_image().has_value()) all = undo();
    if (all) all = meet_steps(checked);
  }
  return all;
}

void tell_hub_of(const Error& failure) {
  group::Vote vote = group::vote_against(0, failure);
  if (failure.os_error == ENODATA) vote.flags = group::Vote::kLost;
  static_cast<void>(attempt([&] { return !cast_at_hub(connect_to(sys::kTaskVariable).get(), vote); }));
}

}  // namespace hkc::restore
