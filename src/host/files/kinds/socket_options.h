// The options of a socket that can be read back.
#pragma once

#include <span>
#include <string>
#include <vector>

namespace hkc::host::files {

struct SocketOption {
  int level = 0;
  int name = 0;
  std::string value;

  void fields(auto& io) { io(level, name, value); }
};

// These two are safe while threads are stopped. The first returns -1 on failure.
int int_option(int fd, int name);
std::vector<SocketOption> read_options(int fd);

// Warns of any that this machine won't take.
void apply_options(int fd, std::span<const SocketOption> options);

}  // namespace hkc::host::files
