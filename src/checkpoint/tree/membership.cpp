#include "src/checkpoint/tree/membership.h"

#include "src/base/codec.h"
#include "src/checkpoint/tree/prepared_members.h"
#include "src/host/stopped/invited.h"
#include "src/sys/job_mark.h"

namespace hkc::checkpoint {
namespace {

using control::Answer;
using host::MemberThread;

// It must fit in one reply, and the maps are only for people.
std::string encode_summary(image::DeviceSummary device) {
  if (encode(device).size() >= control::kLongestReply) {
    for (image::Launch& launch : device.launches) launch.map.clear();
  }
  while (encode(device).size() >= control::kLongestReply) device.launches.resize(device.launches.size() / 2);
  return encode(device);
}

}  // namespace

Membership::Membership(const Channel& channel, Participant& device, MemberObserver& observer)
    : channel_(channel), observer_(observer), sequence_({&device}, *this) {}

bool Membership::take_message(const Channel::Message& message) {
  if (message.reply) {
    if (root_ == message.from) roots_reply_ = message.reply;
  } else if (message.verb == control::Verb::prepare) {
    asker_ = message.from;
  } else if (message.verb == control::Verb::release) {
    is_released_ |= message.from == served_;
    if (asker_ == message.from) asker_.reset();
  } else {
    return false;
  }
  return true;
}

void Membership::take_part() {
  if (!asker_) return;
  served_ = *std::exchange(asker_, std::nullopt);
  is_released_ = false;
  observer_.run_as_member(sequence_);
}

void Membership::refuse(const Error& why) {
  channel_.reply(served_, Answer::refused, encode(MembersRefusal{why}));
}

void Membership::capture(Draft& draft) {
  const uint32_t restarts = host::restarts_as_member();
  const auto is_restarted = [&] { return host::restarts_as_member() != restarts; };
  host::set_member_thread(MemberThread::prepared);
  channel_.reply(served_, Answer::done, encode_summary(draft.manifest.device));
  while (!is_released_ && !is_restarted() && channel_.reaches(served_))
    static_cast<void>(attempt([&] { observer_.serve_briefly(); }));
  host::set_member_thread(MemberThread::unprepared);
  if (!is_restarted()) return;
  draft.restart = host::await_members_restart();
  observer_.member_restarted(*draft.restart);
}

void Membership::publish(Draft&, const group::Figures&) { channel_.reply(served_, Answer::done, ""); }

Result<std::string> Membership::ask_root(bool exit) {
  const Error gone = error("the job's first process has ended, or has called exec").advise("ask again");
  const auto root = control::find_endpoint(sys::JobMark::own().live_root());
  if (!root || !*root) return gone;
  const uint32_t restarts = host::restarts_as_member();
  root_ = (*root)->address;
  roots_reply_.reset();
  channel_.ask(**root, exit ? control::Verb::checkpoint_and_exit : control::Verb::checkpoint);
  for (bool is_there = true; is_there && !roots_reply_ && host::restarts_as_member() == restarts;) {
    // Asked first, since the root may reply and then end.
    is_there = channel_.reaches(*root_);
    observer_.serve_briefly();
    observer_.serve_root();
  }
  root_.reset();
  if (host::restarts_as_member() != restarts) return std::string();
  if (!roots_reply_) return gone;
  if (roots_reply_->answer == Answer::done) return roots_reply_->text;
  if (roots_reply_->answer == Answer::refused) return Error{roots_reply_->text};
  return error("this process can't be saved while its job runs MPI ranks, or another 'hkc run'");
}

}  // namespace hkc::checkpoint
