// The options of a socket that can be read back.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "src/host/records/kinds.h"

namespace hkc::host::files {

// SO_BUF_LOCK, since Linux 5.14: which buffer sizes the program has set, so that the kernel doesn't tune
// them.
inline constexpr int kBufferLocks = 72;
inline constexpr int kSendLock = 1;
inline constexpr int kReceiveLock = 2;

std::optional<std::string> read_option(int fd, int level, int name);
// Of the level SOL_SOCKET. -1 on failure.
int int_option(int fd, int name);
std::vector<SocketOption> read_options(int fd);
// One in eBPF, which the kernel does not give back.
bool has_hidden_filter(int fd);
bool set_int_option(int fd, int level, int name, int value);
// A TCP connection holds its port for a minute after its process has died. A restart can have the port at
// once only if both the old socket and the new one have SO_REUSEADDR. Accepted sockets inherit it.
void allow_address_reuse(int fd);

// Gives an option another value while it lives. It does nothing where the kernel lacks the option.
class OptionOverride {
 public:
  OptionOverride(int fd, int level, int name, int value);
  OptionOverride(const OptionOverride&) = delete;
  OptionOverride& operator=(const OptionOverride&) = delete;
  ~OptionOverride();

 private:
  int fd_;
  int level_;
  int name_;
  int before_ = 0;
  bool set_ = false;
};

}  // namespace hkc::host::files
