// Connected unix sockets. Two that are each other's peer come back as a socket pair, with their queues. One
// whose peer is closed, or is to be reset, comes back as half of a pair.
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <optional>

#include "src/host/records/kinds.h"
#include "src/host/stopped/descriptors/inherited.h"
#include "src/host/stopped/descriptors/system.h"
#include "src/host/stopped/kinds/kind.h"
#include "src/host/stopped/sockets/address.h"
#include "src/host/stopped/sockets/options.h"

namespace hkc::host::files {
namespace {

// The kernel shows an empty message to only one peek, so the next checkpoint would silently miss it. Another
// process may take that checkpoint. So the socket itself is marked, by an SO_PRIORITY, which it has no use
// for.
constexpr int kMayHideAMessage = 5;

bool is_socket_pair(const Probe& probe, const Saving&) {
  return S_ISSOCK(probe.status.st_mode) && int_option(probe.fd, SO_DOMAIN) == AF_UNIX &&
         !peer_address(probe.fd).empty();
}

const Probe* find_peer(const Probe& probe, const UnixDiagnosis& diagnosis, Saving& saving) {
  const Probe* peer = saving.by_inode.find(probe.status.st_dev, diagnosis.peer).first;
  const bool mutual =
      peer != nullptr && diagnosis.peer != probe.status.st_ino &&
      saving.unix_diagnoses.find(diagnosis.peer).value_or(UnixDiagnosis{}).peer == probe.status.st_ino;
  return mutual ? peer : nullptr;
}

// Peeks at each message in turn; the socket's peek offset must be on.
Result<std::vector<std::string>> peek_messages(const Probe& probe, int type) {
  int waiting = unread_bytes(probe.fd);
  const bool at_end = type != SOCK_DGRAM && (poll_now(probe.fd) & POLLRDHUP) != 0;
  const bool credentials = int_option(probe.fd, SO_PASSCRED) > 0;
  std::vector<std::string> queue;
  std::string piece(64 << 10, '\0');
  for (bool continued = false; !((at_end || type == SOCK_STREAM) && waiting <= 0);) {
    iovec data{piece.data(), piece.size()};
    // No room for descriptors, so that none is installed here.
    alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(ucred))> control{};
    msghdr message{nullptr, 0, &data, 1, control.data(), credentials ? control.size() : 0};
    const ssize_t size = recvmsg(probe.fd, &message, MSG_PEEK | MSG_DONTWAIT);
    if (size < 0 && errno == EAGAIN) break;
    if (size < 0) return failed_to("copy what the socket holds");
    if ((message.msg_flags & MSG_CTRUNC) != 0) {
      return refuse(probe, "a socket with descriptors on their way through it",
                    "try again once they have arrived");
    }
    if (size == 0 && type == SOCK_STREAM) break;
    if (size == 0) set_int_option(probe.fd, SOL_SOCKET, SO_PRIORITY, kMayHideAMessage);
    (continued ? queue.back() : queue.emplace_back()).append(piece.data(), size);
    continued = type == SOCK_STREAM || (message.msg_flags & MSG_TRUNC) != 0;
    waiting -= static_cast<int>(size);
  }
  return queue;
}

Result<std::vector<std::string>> peek_queue(const Probe& probe, int type) {
  const int events = poll_now(probe.fd);
  const bool hides = int_option(probe.fd, SO_PRIORITY) == kMayHideAMessage;
  const bool drained = type != SOCK_DGRAM && (events & POLLHUP) != 0 && unread_bytes(probe.fd) == 0;
  if ((events & POLLIN) == 0 || drained) {
    if (hides) set_int_option(probe.fd, SOL_SOCKET, SO_PRIORITY, 0);
    return std::vector<std::string>();
  }
  if (hides && type != SOCK_STREAM) {
    return refuse(probe, "a socket that may still hold an empty message", "try again once its queue is read");
  }
  // Peeking past the data would take the pending error from the app.
  if ((events & POLLERR) != 0 && type != SOCK_STREAM) {
    return refuse(probe, "a socket with an error waiting", "try again once the program has seen it");
  }
  const int before = int_option(probe.fd, SO_PEEK_OFF);
  const int start = 0;
  if (setsockopt(probe.fd, SOL_SOCKET, SO_PEEK_OFF, &start, sizeof start) != 0) return failed_to("peek");
  Result<std::vector<std::string>> queue = peek_messages(probe, type);
  setsockopt(probe.fd, SOL_SOCKET, SO_PEEK_OFF, &before, sizeof before);
  return queue;
}

Result<std::string> save_socket_pair(const Probe& probe, Saving& saving) {
  PairEnd end{.id = static_cast<uint64_t>(probe.fd), .type = int_option(probe.fd, SO_TYPE)};
  const std::optional<UnixDiagnosis> diagnosis = saving.unix_diagnoses.find(probe.status.st_ino);
  const Probe* peer = diagnosis ? find_peer(probe, *diagnosis, saving) : nullptr;
  const bool closed =
      (diagnosis && saving.is_left_out(diagnosis->peer)) ||
      (end.type == SOCK_DGRAM ? diagnosis && diagnosis->peer == 0 : (poll_now(probe.fd) & POLLHUP) != 0);
  if (diagnosis && diagnosis->peer == 0 && !closed &&
      saving.socket_table.has_callers_at(peer_address(probe.fd)))
    return refuse_unaccepted(probe);
  if (peer == nullptr && !closed && saving.sockets == Sockets::refuse && !is_launcher_channel(probe)) {
    if (diagnosis) return refuse_connected(probe, "unix");
    return refuse(
        probe, "a connected unix socket, and this kernel won't say to what",
        "load the unix_diag module, or set HKC_SOCKETS=reset to have it come back closed by the peer");
  }
  if (saving.output == nullptr) return std::string();
  if (peer != nullptr) {
    end.id = std::min(probe.fd, peer->fd);
    end.second = probe.fd > peer->fd;
    end.shut = diagnosis->shut;
  }
  Result<std::vector<std::string>> queue = peek_queue(probe, end.type);
  if (!queue) return queue.error();
  end.queue = std::move(queue.unchecked());
  end.options = read_options(probe.fd);
  return encode(end);
}

}  // namespace

const Kind kSocketPair{KindId::socket_pair, is_socket_pair, save_socket_pair};

}  // namespace hkc::host::files
