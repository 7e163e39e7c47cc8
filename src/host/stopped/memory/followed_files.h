// Until it is written, a page of a private mapping shows later changes to its file. A small file travels in
// the image as plain memory, so one that the process has open is mapped again after a restart.
#pragma once

#include <array>
#include <span>

#include "src/host/stopped/common/mappings.h"

namespace hkc::host {

class FollowedFiles {
 public:
  // `private_ones` are mappings of data that travel. It maps nothing that must be in the image.
  bool note(std::span<const Mapping> private_ones, std::span<const Mapping> shared_ones, Refusal& refusal);
  // Once the descriptors are back.
  void map_again() const;

 private:
  struct Followed {
    uint64_t start;
    uint64_t size;
    uint64_t offset;
    int protection;
    int fd;
  };

  std::array<Followed, 256> followed_{};
  size_t count_ = 0;
};

}  // namespace hkc::host
