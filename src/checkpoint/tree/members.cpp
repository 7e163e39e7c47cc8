#include "src/checkpoint/tree/members.h"

#include <set>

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

}  // namespace

std::vector<control::Endpoint> find_members() { return endpoints_of(Relative::Standing::member); }

std::vector<control::Endpoint> find_jobs_below() { return endpoints_of(Relative::Standing::own_job); }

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

std::string name_of_member(const control::Endpoint& member) {
  const host::ProcessFacts facts = host::facts_of(member.pid).value_or(host::ProcessFacts{});
  return fmt::format("process {} ({})", member.pid, printable(facts.name.view()));
}

}  // namespace hkc::checkpoint
