// The ranks of a job, as storage levels see them. mpi/ carries these calls over MPI.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace hkc::store {

// For one thread at a time. Calls block, and fail() if the job is ending.
class Peers {
 public:
  struct Send {
    uint32_t to = 0;
    std::span<const std::byte> data;
  };
  struct Receive {
    uint32_t from = 0;
    std::span<std::byte> data;  // Of exactly the size that is sent.
  };

  virtual ~Peers() = default;
  virtual uint32_t rank() const = 0;
  virtual uint32_t size() const = 0;
  // Every rank calls this, and gets what each gave, by rank.
  virtual std::vector<std::string> all_gather(const std::string& mine) = 0;
  // Starts all of these at once, and returns when all are done. Messages between two ranks keep their order.
  virtual void exchange(std::span<const Send> sends, std::span<const Receive> receives) = 0;
};

}  // namespace hkc::store
