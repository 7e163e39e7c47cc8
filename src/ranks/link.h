// The socket between a rank and its proxy. hkc-restart holds the rank's end until the rank is back.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "src/base/error.h"
#include "src/base/file.h"

namespace hkc::ranks {

// An image holds the rank's side of all this, and of mpi/wire.h, and gets the proxy of whichever hkc restarts
// it. So any change to either, or to Vote, needs a new version.
inline constexpr uint32_t kProtocolVersion = 1;

enum class Verb : uint32_t {
  // From the proxy.
  hello,    // Rank, size. Its first message.
  summons,  // The number of a round that some rank has opened. It may come at any time.
  answer,

  // From the rank. These have no answer.
  attach,   // The version, then what `hold` gave; with the descriptor of the wire.
  release,  // Ends a `hold`.
  keep,     // The store::Publication of a set that is safe.

  // Every rank sends these, and each is answered.
  vote,  // A Vote, answered by the sum.
  open,  // The same, but first summons the other ranks.
  hold,  // The same. Unless a rank refuses, the proxy then leaves the wire alone, and no packet is under way.
         // Those that did not fit into the wire follow the sum.
  finish,  // The proxy ends.
  gather,  // store::Peers, for hkc-restart. Only the ranks concerned send `exchange`.
  exchange,
};

struct Message {
  Verb verb = Verb::answer;
  std::string bytes;
  Fd descriptor;
};

// Both block, throw nothing, and allocate with operator new alone.
Status send_message(int socket, Verb verb, std::string_view bytes = {}, int descriptor = -1);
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
