// The memory through which a context's variants are stopped and leave their records.
//
// Allocating may wait for running kernels, so all of it is allocated before the launch that needs it
// (submit/reserve.h). Freeing does wait for them, so it is put off until the context is at rest.
#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "src/cuda/memory/pools.h"
#include "src/cuda/memory/stop_channel.h"

namespace hkc::cuda {

class FreezeMemory {
 public:
  Pools& pools() { return pools_; }

  bool has_spare_channel() const { return !spare_channels_.empty(); }
  void add_spare_channel(StopChannel channel) { spare_channels_.push_back(std::move(channel)); }
  StopChannel take_spare_channel() {
    StopChannel channel = std::move(spare_channels_.back());
    spare_channels_.pop_back();
    return channel;
  }

  // Once its last user has let go of it, `buffer` turns up in take_unused().
  std::shared_ptr<const Pinned> adopt(const Pinned& buffer) {
    return {new Pinned(buffer), [unused = unused_](const Pinned* gone) {
              unused->push_back(*gone);
              delete gone;
            }};
  }
  std::vector<Pinned> take_unused() { return std::exchange(*unused_, {}); }

 private:
  Pools pools_;
  std::vector<StopChannel> spare_channels_;
  std::shared_ptr<std::vector<Pinned>> unused_ = std::make_shared<std::vector<Pinned>>();
};

}  // namespace hkc::cuda
