// What only the kernel's socket diagnostics can tell. Some kernels have none.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <optional>

#include "src/host/stopped/sockets/endpoint.h"

namespace hkc::host::files {

struct UnixDiagnosis {
  uint32_t peer = 0;  // Its inode. 0: it is closed, or not yet accepted.
  uint8_t shut = 0;
  uint32_t file = 0;  // The lower half of the inode that bind() made.
};

// The kernel searches all its sockets for each question, so after the first few this asks for the whole list.
class UnixDiagnoses {
 public:
  std::optional<UnixDiagnosis> find(ino_t inode);

 private:
  void ask(ino_t inode);

  std::map<ino_t, UnixDiagnosis> known_;
  int questions_ = 0;
};

// What has been shut down of a UDP socket that has a port.
std::optional<int> diagnose_udp_shutdown(int domain, uint16_t port, ino_t inode);

struct TcpDiagnosis {
  int state = 0;
  bool held = false;  // By a process. Otherwise it has been closed, or is not yet accepted.
  int unsent = 0;
};

// Of the socket on this machine that is at `local` and connected to `remote`.
std::optional<TcpDiagnosis> diagnose_tcp(const Endpoint& local, const Endpoint& remote);

}  // namespace hkc::host::files
