#include "src/checkpoint/tree/prepared_members.h"

#include <algorithm>
#include <set>

#include "src/base/codec.h"
#include "src/base/log.h"
#include "src/checkpoint/sequence.h"
#include "src/host/family_blockers.h"

namespace hkc::checkpoint {
namespace {

using host::Relative;

// A child that has only just been forked still shows its parent's sign, and a parent comes first.
std::vector<control::Endpoint> endpoints_of(Relative::Standing standing) {
  std::vector<control::Endpoint> found;
  std::set<std::string> secrets;
  const auto add = [&](pid_t pid) {
    const auto endpoint = control::find_endpoint(pid);
    if (endpoint && *endpoint && secrets.insert((*endpoint)->secret).second) found.push_back(**endpoint);
  };
  const std::vector<Relative> relatives = host::list_relatives();
  if (relatives.empty()) return found;
  add(sys::own_pid());
  found.clear();
  for (const Relative& relative : relatives) {
    if (relative.standing == standing) add(relative.pid);
  }
  return found;
}

Result<control::Reply> await_member(const control::Endpoint& member, const control::Call& call) {
  const auto deadline = std::chrono::steady_clock::now() + short_deadline();
  return attempt([&] {
    const auto look_up = [&] {
      if (host::facts_of(member.pid).value_or(host::ProcessFacts{}).is_stopped())
        fail(error("it is stopped, and must run to give up its GPU").advise("continue it first"));
      if (std::chrono::steady_clock::now() > deadline) fail(error("it did not answer in time"));
    };
    return call.await(look_up).value();
  });
}

}  // namespace

std::vector<control::Endpoint> find_jobs_below() { return endpoints_of(Relative::Standing::own_job); }

void merge_device(image::DeviceSummary& into, const image::DeviceSummary& members) {
  if (!members.initialised) return;
  if (into.initialised && into.driver_path != members.driver_path)
    fail(error("the job's processes use two drivers, {} and {}", into.driver_path, members.driver_path));
  into.initialised = true;
  into.driver_version = members.driver_version;
  into.driver_path = members.driver_path;
  for (const image::Gpu& gpu : members.gpus) {
    const auto known = std::ranges::find(into.gpus, gpu.uuid, &image::Gpu::uuid);
    if (known == into.gpus.end()) {
      into.gpus.push_back(gpu);
    } else {
      known->used_bytes += gpu.used_bytes;
    }
  }
  into.launches.insert(into.launches.end(), members.launches.begin(), members.launches.end());
}

void PreparedMembers::quiesce(Draft& draft) {
  is_released_ = false;
  for (const control::Endpoint& member : endpoints_of(Relative::Standing::member)) {
    // One that has gone meanwhile needs nothing, and one that can't be reached refuses the invitation.
    if (Result<control::Call> call = control::Call::send(member, control::Verb::prepare))
      asked_.push_back({member, std::move(*call)});
  }
  for (Asked& asked : asked_) {
    const std::string name = host::facts_of(asked.endpoint.pid).value_or(host::ProcessFacts{}).name.c_str();
    const Result<control::Reply> reply = await_member(asked.endpoint, asked.call);
    asked.is_prepared = reply && reply->answer == control::Answer::done;
    if (!asked.is_prepared) {
      draft.met_obstacle = true;
      fail((reply ? decode<MembersRefusal>(reply->text, "a member's answer").error : reply.error())
               .within(fmt::format("process {} ({})", asked.endpoint.pid, printable(name))));
    }
    merge_device(draft.manifest.device, decode<image::DeviceSummary>(reply->text, "a member's answer"));
    draft.timing.freeze_us = draft.request.elapsed_us();
  }
}

void PreparedMembers::detach(Draft& draft) {
  for (const Asked& asked : asked_) draft.own_descriptors.push_back(asked.call.fd());
}

void PreparedMembers::attach(Draft& draft) {
  if (!draft.restart) return release();
  // Each has learnt of the restart by itself.
  for (Asked& asked : asked_) asked.call.forget();
  asked_.clear();
}

void PreparedMembers::release() {
  if (std::exchange(is_released_, true)) return;
  for (Asked& asked : asked_)
    asked.is_prepared &= asked.call.follow_up(asked.endpoint, control::Verb::release);
}

// The stall lasts until the last has its device back.
void PreparedMembers::resume(Draft&) {
  release();
  for (const Asked& asked : std::exchange(asked_, {})) {
    if (asked.is_prepared) static_cast<void>(await_member(asked.endpoint, asked.call));
  }
}

}  // namespace hkc::checkpoint
