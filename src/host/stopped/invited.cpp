#include "src/host/stopped/invited.h"

#include <atomic>
#include <cerrno>

#include "src/host/stopped/capture.h"
#include "src/host/stopped/common/this_cpu.h"
#include "src/host/stopped/memory/hash_cache.h"
#include "src/sys/fd_turns.h"

namespace hkc::host {

extern "C" long hkc_call_on_stack(long (*work)(const void*), const void* context, char* top);

namespace {

// The thread's own may have no room.
constexpr size_t kMemberStackBytes = 512 << 10;

constinit std::atomic<uint64_t> last_address{0};
constinit std::atomic<bool> has_member_thread{false};
constinit std::atomic<bool> is_unprepared{false};
constinit std::atomic<uint32_t> restart_count{0};
constinit std::atomic<const HandOver*> left_hand_over{nullptr};

struct InvitedThread {
  Invitation invitation;
  sys::SignalSet apps_mask;
};

long take_part_as_member(const void* context) {
  const auto& thread = *static_cast<const InvitedThread*>(context);
  FileHashCache::prepare();
  files::Snapshot files({});
  Capture capture(thread.invitation, thread.apps_mask, files,
                  {.cpu = first_cpu(), .is_unprepared = &is_unprepared, .restarts = &restart_count});
  if (capture.run() != Capture::Ending::restarted) return 0;
  const HandOver& hand_over = capture.hand_over();
  if (has_member_thread) {
    left_hand_over = &hand_over;
    return 0;
  }
  return sys::call(SYS_munmap, hand_over.restorer_start, hand_over.restorer_size);
}

void on_invited(const Invitation& invitation, const ucontext_t& context) {
  // The collector repeats an invitation until it is answered.
  if (last_address.exchange(invitation.address) == invitation.address) return;
  sys::MappedVector<char> stack;
  if (!stack.resize(kMemberStackBytes)) return;
  const int apps_errno = errno;
  const bool was_own = std::exchange(sys::on_own_thread, true);
  const InvitedThread thread{invitation, mask_of(context)};
  hkc_call_on_stack(take_part_as_member, &thread, stack.end());
  sys::on_own_thread = was_own;
  errno = apps_errno;
}

}  // namespace

void accept_invitations() noexcept {
  on_invitation(on_invited);
  catch_stop_signal();
  // The exec hooks leave it blocked.
  const sys::SignalSet stop = sys::signal_bit(kStopSignal);
  sys::call(SYS_rt_sigprocmask, SIG_UNBLOCK, &stop, 0, sizeof stop);
}

void set_member_thread(MemberThread state) noexcept {
  is_unprepared = state == MemberThread::unprepared;
  has_member_thread = state != MemberThread::none;
}

uint32_t restarts_as_member() noexcept { return restart_count; }

const HandOver* take_members_hand_over() noexcept { return left_hand_over.exchange(nullptr); }

}  // namespace hkc::host
