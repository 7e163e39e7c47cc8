// hkc-restart as one rank of an MPI job. It starts the rank's proxy, and through it talks to the others.
#pragma once

#include "src/ranks/proxy.h"
#include "src/store/levels/peers.h"

namespace hkc::restore {

// Every rank calls this. Succeeds only if all have, and gives all the same error.
Status agree_through(int socket, uint32_t rank, const Status& own);

class Rank final : public store::Peers {
 public:
  Rank() : proxy_(ranks::start_proxy().value()) {}

  uint32_t rank() const override { return proxy_.rank; }
  uint32_t size() const override { return proxy_.size; }
  std::vector<std::string> all_gather(const std::string& mine) override;
  void exchange(std::span<const Send> sends, std::span<const Receive> receives) override;

  Status agree(const Status& own) { return agree_through(socket(), rank(), own); }
  // Every rank calls this instead of restarting, so that the launcher sees MPI end properly.
  void finish();
  // For the restarted program.
  int socket() const { return proxy_.socket.get(); }

 private:
  std::string ask(ranks::Verb verb, std::string_view bytes) const;

  ranks::Proxy proxy_;
};

}  // namespace hkc::restore
