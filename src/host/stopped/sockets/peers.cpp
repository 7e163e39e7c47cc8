#include "src/host/stopped/sockets/peers.h"

#include <sys/socket.h>
#include <sys/stat.h>

#include <array>

#include "src/host/stopped/common/lasting_memory.h"
#include "src/ids/ids.h"
#include "src/sys/job_mark.h"

namespace hkc::host::files {
namespace {

struct RestoredPeer {
  ino_t socket;
  pid_t seen;
};
// A hash table. Its sockets' inodes are nearly consecutive.
using RestoredPeers = std::array<RestoredPeer, 1 << 16>;
constinit LastingMemory<RestoredPeers> restored_peers;

// The entry of that socket, or else a free one. Null if there is neither.
RestoredPeer* peer_entry(RestoredPeers* peers, int fd, ino_t& socket) {
  struct stat status{};
  if (peers == nullptr || sys::call(SYS_fstat, fd, &status) != 0) return nullptr;
  socket = status.st_ino;
  for (size_t step = 0; step < peers->size(); ++step) {
    RestoredPeer& entry = (*peers)[(socket + step) % peers->size()];
    if (entry.socket == 0 || entry.socket == socket) return &entry;
  }
  return nullptr;
}

}  // namespace

void note_peer(int fd, LateSteps& late) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (sys::call(SYS_getsockopt, fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return;
  const pid_t seen = seen_peer(fd, peer.pid);
  if (sys::JobMark::own().is_root(ids::as_real(seen))) return;
  late.add(fd, "note its peer", [fd, seen] {
    ino_t socket = 0;
    if (RestoredPeer* entry = peer_entry(restored_peers.make(), fd, socket)) *entry = {socket, seen};
    return true;
  });
}

void forget_peers() {
  if (RestoredPeers* peers = restored_peers.get())
    sys::call(SYS_madvise, peers, sizeof *peers, MADV_DONTNEED);
}

pid_t seen_peer(int fd, pid_t real) {
  ino_t socket = 0;
  const RestoredPeer* entry = peer_entry(restored_peers.get(), fd, socket);
  return entry != nullptr && entry->socket != 0 ? entry->seen : ids::as_seen(real);
}

}  // namespace hkc::host::files
