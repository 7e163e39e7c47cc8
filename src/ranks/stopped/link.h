// The messages on the socket between a rank and its proxy. hkc-restart holds the rank's end until the rank is
// back. The functions here may run while threads are stopped.
#pragma once

#include <cstdint>
#include <string_view>

namespace hkc::ranks {

// An image holds the rank's side of all this, and of mpi/wire.h, and gets the proxy of whichever hkc restarts
// it. So any change to either, or to Vote, needs a new version, and the proxy must go on serving the old
// ones. In version 1, votes have no deadline. Before version 3, a rank has no neighbours, and hands over no
// collectives.
inline constexpr uint32_t kProtocolVersion = 3;

enum class Verb : uint64_t {
  // From the proxy.
  hello,    // Rank, size. Its first message.
  summons,  // The number of a round that some rank has opened. It may come at any time.
  answer,

  // From the rank. These have no answer.
  attach,   // The version, then what `hold` gave; with the descriptor of the wire.
  release,  // Ends a `hold`.
  keep,     // The store::Publication of this rank's part of a set that is safe.

  // Every rank sends these, and each is answered.
  vote,  // A Vote, and its Deadline if it has one. The answer is the sum.
  open,  // The same, but first summons the other ranks.
  hold,  // The same. Unless a rank refuses, the proxy then leaves the wire alone, and no packet is under way.
         // Those that did not fit into the wire follow the sum.
  finish,  // The proxy ends.
  gather,  // store::Peers, for hkc-restart. Only the ranks concerned send `exchange`.
  exchange,

  // From the proxy, in place of `answer`: the sum of a vote in which it had to refuse for its late rank.
  missed,

  // The rank sends a number, from 0 up. The proxy sends back that Neighbour with the descriptor of its wire,
  // or
  // nothing if there are no more.
  neighbour,
};

// Each message is a heading and then `size` bytes.
struct Heading {
  uint64_t size = 0;
  Verb verb = Verb::answer;
};

// Both block, and return false if the socket has closed. A descriptor travels with a message's heading.
bool send_bytes(int socket, Verb verb, std::string_view bytes, int descriptor) noexcept;
bool receive_bytes(int socket, void* to, size_t size, int* descriptor = nullptr) noexcept;

}  // namespace hkc::ranks
