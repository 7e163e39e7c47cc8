#include "src/host/stopped/sockets/diagnostics.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <cstring>

#include "src/base/file.h"
#include "src/sys/fd_turns.h"

namespace hkc::host::files {
namespace {

constexpr ino_t kEverySocket = 0;

// Calls `take` with each answer, and the number of bytes of attributes that follow it.
template <class Answer, class Question, class Take>
void ask_kernel(const Question& question, int flags, const Take& take) {
  const Fd kernel(
      sys::make_high([] { return socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG); }));
  const struct {
    nlmsghdr header;
    Question body;
  } request{{sizeof request, SOCK_DIAG_BY_FAMILY, static_cast<uint16_t>(NLM_F_REQUEST | flags)}, question};
  if (send(kernel.get(), &request, sizeof request, 0) < 0) return;
  alignas(nlmsghdr) std::array<char, 8192> reply;
  for (long left = 0; (left = recv(kernel.get(), reply.data(), reply.size(), MSG_DONTWAIT)) > 0;) {
    for (auto* item = reinterpret_cast<nlmsghdr*>(reply.data()); NLMSG_OK(item, left);
         item = NLMSG_NEXT(item, left)) {
      if (item->nlmsg_type != SOCK_DIAG_BY_FAMILY) return;
      take(*static_cast<Answer*>(NLMSG_DATA(item)), NLMSG_PAYLOAD(item, sizeof(Answer)));
    }
  }
}

}  // namespace

void UnixDiagnoses::ask(ino_t inode) {
  const unix_diag_req question{
      AF_UNIX, 0, 0, ~0U, static_cast<uint32_t>(inode), UDIAG_SHOW_PEER | UDIAG_SHOW_VFS, {~0U, ~0U}};
  const auto take = [&](unix_diag_msg& answer, long left) {
    UnixDiagnosis& found = known_[answer.udiag_ino];
    for (auto* item = reinterpret_cast<rtattr*>(&answer + 1); RTA_OK(item, left);
         item = RTA_NEXT(item, left)) {
      if (item->rta_type == UNIX_DIAG_PEER) std::memcpy(&found.peer, RTA_DATA(item), sizeof found.peer);
      if (item->rta_type == UNIX_DIAG_VFS) std::memcpy(&found.file, RTA_DATA(item), sizeof found.file);
      if (item->rta_type == UNIX_DIAG_SHUTDOWN) std::memcpy(&found.shut, RTA_DATA(item), sizeof found.shut);
    }
  };
  ask_kernel<unix_diag_msg>(question, inode == kEverySocket ? NLM_F_DUMP : 0, take);
}

std::optional<UnixDiagnosis> UnixDiagnoses::find(ino_t inode) {
  constexpr int kFew = 16;
  if (!known_.contains(inode) && ++questions_ == kFew) ask(kEverySocket);
  // The list may skip a socket while others come and go.
  if (!known_.contains(inode)) ask(inode);
  const auto found = known_.find(inode);
  return found == known_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<int> diagnose_udp_shutdown(int domain, uint16_t port, ino_t inode) {
  const inet_diag_req_v2 question{static_cast<uint8_t>(domain), IPPROTO_UDP, 0, 0, ~0U,
                                  {.idiag_sport = port}};
  std::optional<int> shut;
  ask_kernel<inet_diag_msg>(question, NLM_F_DUMP, [&](inet_diag_msg& answer, long left) {
    for (auto* item = reinterpret_cast<rtattr*>(&answer + 1); RTA_OK(item, left);
         item = RTA_NEXT(item, left)) {
      if (answer.idiag_inode == inode && item->rta_type == INET_DIAG_SHUTDOWN)
        shut = *static_cast<uint8_t*>(RTA_DATA(item));
    }
  });
  return shut;
}

std::optional<TcpDiagnosis> diagnose_tcp(const Endpoint& local, const Endpoint& remote) {
  const bool ipv4 = local.is_ipv4();
  inet_diag_req_v2 question{static_cast<uint8_t>(ipv4 ? AF_INET : AF_INET6),           IPPROTO_TCP, 0, 0, ~0U,
                            {local.port, remote.port, {}, {}, local.scope, {~0U, ~0U}}};
  const size_t skipped = ipv4 ? 3 : 0;
  const size_t size = sizeof local.host - skipped * sizeof local.host[0];
  std::memcpy(question.id.idiag_src, &local.host[skipped], size);
  std::memcpy(question.id.idiag_dst, &remote.host[skipped], size);
  std::optional<TcpDiagnosis> found;
  ask_kernel<inet_diag_msg>(question, 0, [&](const inet_diag_msg& answer, long) {
    // Where there is no such connection, the kernel answers with the port's listener.
    if (answer.idiag_state == TCP_LISTEN) return;
    found = {answer.idiag_state, answer.idiag_inode != 0, static_cast<int>(answer.idiag_wqueue)};
  });
  return found;
}

}  // namespace hkc::host::files
