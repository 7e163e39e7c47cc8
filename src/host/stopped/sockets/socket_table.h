// The sockets among the descriptors that are being saved, by their addresses.
#pragma once

#include <netinet/tcp.h>

#include <map>
#include <set>
#include <span>
#include <string>
#include <utility>

#include "src/host/stopped/descriptors/probe.h"
#include "src/host/stopped/sockets/endpoint.h"

namespace hkc::host::files {

bool is_tcp(const Probe& probe);
// All zeros on failure.
tcp_info tcp_state_of(int fd);
inline bool has_sent_its_end(int state) {
  return state != TCP_ESTABLISHED && state != TCP_CLOSE_WAIT && state != TCP_SYN_RECV;
}
inline bool has_received_the_end(int state) {
  return state == TCP_CLOSE_WAIT || state == TCP_LAST_ACK || state == TCP_CLOSING || state == TCP_CLOSE;
}
// Whether a listener has connections that are not yet accepted.
bool has_callers(int listener);

class SocketTable {
 public:
  explicit SocketTable(std::span<const Probe> all);

  // The TCP socket that is at `local` and connected to `remote`, or null.
  const Probe* find(const Endpoint& local, const Endpoint& remote) const;
  bool listens_on(uint16_t port) const { return listeners_.contains(port); }
  // Whether a listener there has connections that are not yet accepted.
  bool has_callers_on(uint16_t port) const { return listens_on(port) && listeners_.find(port)->second; }
  bool has_callers_at(const std::string& unix_address) const { return called_.contains(unix_address); }

 private:
  std::map<std::pair<Endpoint, Endpoint>, const Probe*> connections_;
  std::map<uint16_t, bool> listeners_;
  std::set<std::string> called_;
};

}  // namespace hkc::host::files
