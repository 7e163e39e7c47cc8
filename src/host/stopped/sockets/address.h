// Socket addresses, held as the bytes of a sockaddr.
#pragma once

#include <sys/socket.h>

#include <optional>
#include <string>
#include <string_view>

#include "src/base/error.h"
#include "src/host/stopped/descriptors/probe.h"

namespace hkc::host::files {

// An address is empty if there is none.
std::string local_address(int fd);
std::string peer_address(int fd);
// Of a unix address: its path, or its abstract name with the leading zero byte.
std::string_view unix_name(std::string_view address);
inline bool is_path(std::string_view name) { return !name.empty() && name[0] != '\0'; }
std::string unix_address(std::string_view path);
// Nothing unless there is a socket at `path`.
std::optional<mode_t> mode_of_socket_file(const std::string& path);
// "127.0.0.1:80", "/run/x", "@name".
std::string address_text(std::string_view address);

template <class Address>
Address address_as(std::string_view bytes) {
  Address address{};
  bytes.copy(reinterpret_cast<char*>(&address), sizeof address);
  return address;
}

inline const sockaddr* as_sockaddr(std::string_view address) {
  return reinterpret_cast<const sockaddr*>(address.data());
}

// The refusal of a socket with a peer outside the job.
Error refuse_connected(const Probe& probe, std::string_view protocol);
Error refuse_unaccepted(const Probe& probe);

}  // namespace hkc::host::files
