// Ids that belong to descriptors: the terminal's group, a lock's holder, the receiver of SIGIO, and the peer
// of a socket.
#include <fcntl.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <cstring>

#include "hijack/libc/ids/calls.h"
#include "src/host/stopped/sockets/peers.h"
#include "src/ids/proc.h"

namespace hkc::hijack {

extern Hook hook_ioctl;

namespace {

long as_given(const Numbering&, Words&) { return 0; }
long as_returned(const Numbering&, long result) { return result; }

// For a call that stores an id at its third argument.
long gives_id_by_pointer(const Call& call, ids::Direction show) {
  return call_with_ids(call, as_given, [&](const Numbering& ids, long result) {
    auto* id = call.argument<pid_t*>(2);
    *id = (ids.*show)(*id);
    return result;
  });
}

// The kernel's own answer to F_GETOWN may look like an error.
long get_owner(Call call) {
  f_owner_ex owner = {};
  call.set_argument(1, F_GETOWN_EX);
  call.set_argument(2, &owner);
  return call_with_ids(call, as_given, [&](const Numbering& ids, long) {
    return ids.seen(owner.type == F_OWNER_PGRP ? -owner.pid : owner.pid);
  });
}

long set_owner_by_kind(const Call& call) {
  f_owner_ex owner = {};
  const auto prepare = [&](const Numbering& ids, Words& words) -> long {
    if (!ids.is_virtual() || words[2] == 0) return 0;
    owner = *call.argument<const f_owner_ex*>(2);
    long id = owner.type == F_OWNER_PGRP ? -owner.pid : owner.pid;
    const long result = aim(ids, id);
    owner.pid = static_cast<pid_t>(owner.type == F_OWNER_PGRP ? -id : id);
    words[2] = reinterpret_cast<long>(&owner);
    return result;
  };
  return call_with_ids(call, prepare, as_returned);
}

// For a call whose third argument points to an id.
long takes_id_by_pointer(const Call& call, bool is_terminals_group) {
  pid_t real = 0;
  const auto prepare = [&](const Numbering& ids, Words& words) -> long {
    if (!ids.is_virtual() || words[2] == 0) return 0;
    long id = *call.argument<const pid_t*>(2);
    const long result = is_terminals_group ? 0 : aim(ids, id);
    real = is_terminals_group ? ids.real_group(static_cast<pid_t>(id)) : static_cast<pid_t>(id);
    words[2] = reinterpret_cast<long>(&real);
    return result;
  };
  return call_with_ids(call, prepare, as_returned);
}

long gets_socket_option(Call& call) {
  if (call.argument<int>(1) != SOL_SOCKET || call.argument<int>(2) != SO_PEERCRED) return call();
  return call_with_ids(call, as_given, [&](const Numbering&, long result) {
    auto* peer = call.argument<ucred*>(3);
    if (*call.argument<socklen_t*>(4) >= sizeof peer->pid)
      peer->pid = host::files::seen_peer(call.fd(), peer->pid);
    return result;
  });
}

template <long kRequest>
long asks_terminal(Call& call) {
  pid_t id = 0;
  const long result = call.forward_to(hook_ioctl, {call.fd(), kRequest, reinterpret_cast<long>(&id)});
  return static_cast<int>(result) < 0 ? -1 : id;
}

long sets_foreground(Call& call) {
  const auto group = call.argument<pid_t>(1);
  return call.forward_to(hook_ioctl, {call.fd(), TIOCSPGRP, reinterpret_cast<long>(&group)});
}

void translate_credentials(msghdr& message, ids::Direction direction) {
  for (cmsghdr* part = CMSG_FIRSTHDR(&message); part != nullptr; part = CMSG_NXTHDR(&message, part)) {
    if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_CREDENTIALS ||
        part->cmsg_len != CMSG_LEN(sizeof(ucred)))
      continue;
    auto* sender = reinterpret_cast<ucred*>(CMSG_DATA(part));
    sender->pid = (ids::numbering().*direction)(sender->pid);
  }
}

}  // namespace

void show_credentials(msghdr& message) {
  if (ids::are_virtual() && message.msg_control != nullptr) translate_credentials(message, &Numbering::seen);
}

const msghdr* with_real_credentials(const msghdr* message, Credentials& room) {
  if (!ids::are_virtual() || message == nullptr || message->msg_control == nullptr ||
      message->msg_controllen > room.control.size() - sizeof(ucred))
    return message;
  room.message = *message;
  room.message.msg_control = std::memcpy(room.control.data(), message->msg_control, message->msg_controllen);
  translate_credentials(room.message, &Numbering::real);
  return &room.message;
}

std::optional<long> control_descriptor_with_ids(const Call& call) {
  if (!call.is_apps()) return {};
  switch (call.argument<int>(1)) {
    case F_GETLK:
    case F_OFD_GETLK:
      return call_with_ids(call, as_given, [&](const Numbering& ids, long result) {
        if (auto* lock = call.argument<struct flock*>(2); lock->l_type != F_UNLCK)
          lock->l_pid = ids.seen(lock->l_pid);
        return result;
      });
    case F_GETOWN: return get_owner(call);
    case F_GETOWN_EX:
      return call_with_ids(call, as_given, [&](const Numbering& ids, long result) {
        auto* owner = call.argument<f_owner_ex*>(2);
        owner->pid = owner->type == F_OWNER_PGRP ? -ids.seen(-owner->pid) : ids.seen(owner->pid);
        return result;
      });
    case F_SETOWN:
      return call_with_ids(
          call, [](const Numbering& ids, Words& words) { return aim(ids, words[2]); }, as_returned);
    case F_SETOWN_EX: return set_owner_by_kind(call);
    default: return {};
  }
}

std::optional<long> control_device_with_ids(const Call& call) {
  switch (call.argument<unsigned>(1)) {
    case TIOCGPGRP: return gives_id_by_pointer(call, &Numbering::seen_group);
    case TIOCGSID: return gives_id_by_pointer(call, &Numbering::seen_session);
    case FIOGETOWN:
    case SIOCGPGRP: return gives_id_by_pointer(call, &Numbering::seen);
    case TIOCSPGRP: return takes_id_by_pointer(call, true);
    case FIOSETOWN:
    case SIOCSPGRP: return takes_id_by_pointer(call, false);
    default: return {};
  }
}

HKC_WRAPPER(getsockopt, "f", gets_socket_option)
HKC_OWN(tcgetpgrp, "f", asks_terminal<TIOCGPGRP>)
HKC_OWN(tcgetsid, "f", asks_terminal<TIOCGSID>)
HKC_OWN(tcsetpgrp, "f", sets_foreground)

}  // namespace hkc::hijack
