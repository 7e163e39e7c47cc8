// Tells every proxy a number that any one of them has come up with, while the others expect nothing. Each
// proxy passes a new number on to those 1, 2, 4... ranks above it, so all hear within log2(ranks) hops.
#pragma once

#include <cstdint>
#include <functional>
#include <set>

#include "mpi/proxy/common.h"
#include "mpi/proxy/host.h"

namespace hkc::mpi::proxy {

// For the MPI thread.
class Broadcast {
 public:
  // `on_news` is called once for each number, in every proxy.
  Broadcast(const Host& host, Tag tag, std::function<void(uint64_t number)> on_news);

  // Does nothing if the number is known already.
  void spread(uint64_t number);
  // Takes in what other proxies have sent, without waiting.
  void listen();
  // Whether all messages about the known numbers have come.
  bool settled() const { return owed_ == 0; }

 private:
  const Host& host_;
  const Tag tag_;
  const std::function<void(uint64_t)> on_news_;
  std::set<uint64_t> known_;
  int64_t owed_ = 0;  // A proxy gets as many messages about a number as it sends.
};

}  // namespace hkc::mpi::proxy
