// Connected unix sockets. Two that are each other's peer come back as a socket pair, with their names and
// queues. One whose peer is closed, or is to be reset, comes back as half of a pair.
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
#include "src/host/stopped/sockets/peers.h"
#include "src/host/stopped/sockets/queue.h"

namespace hkc::host::files {
namespace {

const Probe* find_peer(const Probe& probe, const UnixDiagnosis& diagnosis, const Saving& saving) {
  const Probe* peer = saving.by_inode.find(probe.status.st_dev, diagnosis.peer).first;
  const bool mutual =
      peer != nullptr && diagnosis.peer != probe.status.st_ino &&
      saving.unix_diagnoses.find(diagnosis.peer).value_or(UnixDiagnosis{}).peer == probe.status.st_ino;
  return mutual ? peer : nullptr;
}

// Such a socket can be connected again by that name, whoever else sends there.
bool sends_to_name_in_job(const Probe& probe, const Saving& saving) {
  const std::string peer = peer_address(probe.fd);
  const std::string name(unix_name(peer));
  if (name.empty() || int_option(probe.fd, SO_TYPE) != SOCK_DGRAM) return false;
  const UnixDiagnosis diagnosis = saving.unix_diagnoses.find(probe.status.st_ino).value_or(UnixDiagnosis{});
  if (saving.by_inode.find(probe.status.st_dev, diagnosis.peer).first == nullptr) return false;
  const auto can_be_reached = [](const std::string& at) {
    return !at.empty() && (!is_path(at) || mode_of_socket_file(at));
  };
  return can_be_reached(name) && (find_peer(probe, diagnosis, saving) == nullptr ||
                                  can_be_reached(std::string(unix_name(local_address(probe.fd)))));
}

bool is_socket_pair(const Probe& probe, const Saving& saving) {
  return S_ISSOCK(probe.status.st_mode) && int_option(probe.fd, SO_DOMAIN) == AF_UNIX &&
         !peer_address(probe.fd).empty() && !sends_to_name_in_job(probe, saving);
}

void note_name(const Probe& probe, const Saving& saving, PairEnd& end) {
  if (end.type == SOCK_DGRAM) return;
  end.address = local_address(probe.fd);
  if (end.address.empty()) return;
  end.is_accepted =
      unix_name(peer_address(probe.fd)).empty() || std::ranges::any_of(saving.all, [&](const Probe& other) {
        return S_ISSOCK(other.status.st_mode) && !same_inode(other.status, probe.status) &&
               local_address(other.fd) == end.address;
      });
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
  end.is_reset = peer == nullptr && end.type != SOCK_DGRAM && (poll_now(probe.fd) & POLLERR) != 0;
  Result<std::vector<Datagram>> queue = peek_queue(probe, end.type);
  if (!queue) return queue.error();
  for (Datagram& message : queue.unchecked()) end.queue.push_back(std::move(message.bytes));
  end.options = read_options(probe.fd);
  note_name(probe, saving, end);
  note_peer(probe.fd, saving.output->late);
  return encode(end);
}

}  // namespace

const Kind kSocketPair{KindId::socket_pair, is_socket_pair, save_socket_pair};

}  // namespace hkc::host::files
