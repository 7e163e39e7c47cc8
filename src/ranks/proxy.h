// Starting a rank's proxy, and whole messages to and from it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "src/base/error.h"
#include "src/base/file.h"
#include "src/ranks/stopped/link.h"

namespace hkc::ranks {

struct Message {
  Verb verb = Verb::answer;
  std::string bytes;
  Fd descriptor;
};

// Both block.
Status send_message(int socket, Verb verb, std::string_view bytes = {});
Result<Message> receive_message(int socket);

struct Proxy {
  Fd socket;
  uint32_t rank = 0;
  uint32_t size = 0;
};

// Starts this rank's proxy, which is no child of ours and ends when the socket closes. Returns once all ranks
// have theirs. A launcher allows that only once.
Result<Proxy> start_proxy();

// The number of the socket, among the values that hkc-restart hands to a restarted rank.
inline constexpr const char* kProxyKey = "proxy";

}  // namespace hkc::ranks
