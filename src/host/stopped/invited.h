// Being saved with the job, in a process that is not its root.
#pragma once

#include <cstdint>

#include "src/host/records/process.h"

namespace hkc::host {

// Call once, before main. From then on this process, and its forks, take the collector's invitations.
void accept_invitations() noexcept;

// A member has a checkpoint thread once it uses CUDA or hkc.h. It can then be saved only while that thread
// says that it is prepared.
enum class MemberThread { none, unprepared, prepared };
void set_member_thread(MemberThread state) noexcept;

// How often this process, or one that it was forked from, has been restarted as a member.
uint32_t restarts_as_member() noexcept;
// For the member's checkpoint thread: what a restart has left it since the last call, or null.
const HandOver* take_members_hand_over() noexcept;

}  // namespace hkc::host
