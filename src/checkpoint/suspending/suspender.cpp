#include "src/checkpoint/suspending/suspender.h"

#include <algorithm>

#include "src/base/codec.h"
#include "src/base/log.h"
#include "src/checkpoint/tree/members.h"
#include "src/control/needs.h"
#include "src/image/describe.h"
#include "src/sys/job_mark.h"
#include "src/sys/time.h"

namespace hkc::checkpoint {
namespace {

using control::Endpoint;
using control::Verb;

// One request to several members at once.
class MemberCalls {
 public:
  MemberCalls(const std::vector<Endpoint>& members, Verb verb, std::string_view argument = {}) {
    for (const Endpoint& member : members)
      calls_.emplace_back(member, control::Call::send(member, verb, argument));
  }

  // Their answers, or the first refusal. A member that has ended needs nothing.
  Result<std::vector<std::string>> await() const {
    std::vector<std::string> answers;
    std::optional<Error> refusal;
    for (const auto& [member, call] : calls_) {
      const Result<control::Reply> reply = call ? await_member(member, *call) : call.error();
      if (reply && reply->answer == control::Answer::done) {
        answers.push_back(reply->text);
      } else if (!refusal && (reply || listens_still(member))) {
        refusal = (reply ? Error{reply->text} : reply.error()).within(name_of_member(member));
      }
    }
    if (refusal) return *refusal;
    return answers;
  }

 private:
  static bool listens_still(const Endpoint& member) {
    const Result<std::optional<Endpoint>> now = control::find_endpoint(member.pid);
    return now && *now && (*now)->secret == member.secret;
  }

  std::vector<std::pair<Endpoint, Result<control::Call>>> calls_;
};

std::vector<Endpoint> members_if(bool is_root) { return is_root ? find_members() : std::vector<Endpoint>(); }

}  // namespace

Suspender::Suspender(Channel& channel, DeviceParticipant& device, ApiRequests& api,
                     AtSafeMoment at_safe_moment, CanBeSaved can_be_saved)
    : channel_(channel),
      device_(device),
      api_(api),
      at_safe_moment_(std::move(at_safe_moment)),
      can_be_saved_(std::move(can_be_saved)) {}

bool Suspender::take_message(const Channel::Message& message) {
  const bool is_own =
      message.verb == Verb::suspend || message.verb == Verb::needs || message.verb == Verb::resume;
  if (is_own) asked_.push_back(message);
  return is_own;
}

void Suspender::serve(bool is_root) {
  while (!asked_.empty()) {
    const Channel::Message request = std::move(asked_.front());
    asked_.pop_front();
    const Result<std::string> answer = attempt([&] {
      if (request.verb == Verb::needs) return describe_needs(is_root).value();
      return (request.verb == Verb::suspend ? suspend(request, is_root) : resume(request, is_root)).value();
    });
    channel_.reply(request.from, answer ? control::Answer::done : control::Answer::refused,
                   answer ? *answer : answer.error().message());
  }
}

std::optional<std::chrono::microseconds> Suspender::time_suspended() const {
  if (!since_) return std::nullopt;
  return std::chrono::duration_cast<std::chrono::microseconds>(std::chrono::steady_clock::now() - *since_);
}

Result<std::string> Suspender::suspend(const Channel::Message& request, bool is_root) {
  const bool was_suspended = device_.is_suspended();
  std::vector<Endpoint> running;
  const auto suspend_members = [&](const std::function<Status()>& meanwhile) {
    const std::vector<Endpoint> members = members_if(is_root);
    for (const Endpoint& member : members) {
      if (!control::is_suspended(member.pid)) running.push_back(member);
    }
    const MemberCalls calls(members, Verb::suspend, request.argument);
    const Status own = meanwhile();
    const Result<std::vector<std::string>> others = calls.await();
    return !own || others ? own : others.error();
  };
  Status all = suspend_members([&] { return suspend_own(request); });
  // A process may have begun to use CUDA before this one showed its sign.
  if (all) all = suspend_members([] { return Status(); });
  if (!all) {
    const MemberCalls calls(running, Verb::resume);
    const bool is_back = was_suspended || resume_own({.from = request.from});
    if (calls.await() && is_back) return all.error();
    return all.error().advise("a part of the job stays suspended, until 'hkc resume'");
  }
  if (is_root && !was_suspended) log_info("suspended: kernels and calls of CUDA wait for 'hkc resume'");
  return std::string();
}

Result<std::string> Suspender::describe_needs(bool is_root) const {
  control::Needs needs;
  if (device_.is_suspended()) needs.processes.emplace_back(device_.summary()).launches.clear();
  for (const std::string& answer : MemberCalls(members_if(is_root), Verb::needs).await().value())
    std::ranges::move(decode<control::Needs>(answer, "a member's answer").processes,
                      back_inserter(needs.processes));
  needs.lacks_image = is_root && device_.is_suspended() && !has_image_ && !is_in_doubt_ && can_be_saved_();
  std::string answer = encode(needs);
  if (answer.size() >= control::kLongestReply) return error("the job has too many processes that use CUDA");
  return answer;
}

Result<std::string> Suspender::resume(const Channel::Message& request, bool is_root) {
  const std::optional<std::chrono::microseconds> time = time_suspended();
  is_in_doubt_ = device_.is_suspended();  // Until this process runs again.
  // The members first, so that the job counts as suspended for as long as any of it is.
  const auto others = MemberCalls(members_if(is_root), Verb::resume, request.argument).await();
  if (!others) return others.error();
  if (const Status own = resume_own(request); !own) return own.error();
  if (is_root && time) log_info("resumed after {}", image::describe_time(*time));
  return std::string();
}

Status Suspender::suspend_own(const Channel::Message& request) {
  Status suspended;
  if (!device_.is_suspended())
    suspended = at_safe_moment_([&] { return change_device(request, [&] { return device_.suspend(); }); });
  if (!suspended || request.argument != control::kCloseDevices) return suspended;
  return attempt([&] { device_.close_devices(); });
}

Status Suspender::resume_own(const Channel::Message& request) {
  return change_device(request, [&] { return device_.end_suspension(request.argument); });
}

Status Suspender::change_device(const Channel::Message& request, const std::function<Status()>& change) {
  const Result<Status> changed = attempt(change);
  if (!changed) {
    channel_.reply(request.from, control::Answer::refused,
                   changed.error().advise("the program ends, so restart it from its last image").message());
    end_without_device(changed.error(), true, false);
  }
  note_suspended(device_.is_suspended());
  return *changed;
}

void Suspender::note_suspended(bool suspended) {
  since_ = suspended ? std::optional(since_.value_or(std::chrono::steady_clock::now())) : std::nullopt;
  if (!suspended) has_image_ = is_in_doubt_ = false;
  api_.keep_holds_waiting(suspended);
  channel_.show_suspended(suspended);
  static_cast<void>(channel_.open());
}

void wait_while_root_is_suspended() {
  for (pid_t root = 0; (root = sys::JobMark::own().live_root()) != 0 && root != sys::own_pid() &&
                       control::is_suspended(root);)
    sys::nap(100 * sys::kMillisecond);
}

}  // namespace hkc::checkpoint
