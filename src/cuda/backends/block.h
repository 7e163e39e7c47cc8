// A range of reserved device addresses, and the memory that is mapped there between checkpoints.
#pragma once

#include <cstdint>
#include <memory>
#include <set>
#include <vector>

#include "src/driver/driver.h"

namespace hkc::cuda::direct {

// Device memory that can be given to the driver and had again, at the same addresses but without its
// contents. Its functions call the driver, and so does its destructor. They fail() on an error.
class Releasable {
 public:
  Releasable() = default;
  Releasable(const Releasable&) = delete;
  Releasable& operator=(const Releasable&) = delete;
  virtual ~Releasable() = default;

  // Fresh memory, which `peers` may access too. Each does nothing if it has been done.
  virtual void map(const std::set<CUdevice>& peers) = 0;
  virtual void unmap() = 0;
};

class Block final : public Releasable {
 public:
  // Reserves at least `bytes`, and maps nothing yet.
  Block(CUcontext context, CUdevice gpu, uint64_t bytes);
  ~Block() override;

  void map(const std::set<CUdevice>& peers) override;
  void unmap() override;

  void allow(CUdevice gpu, bool allowed) const;

  CUcontext context() const { return context_; }
  CUdeviceptr base() const { return base_; }
  CUdeviceptr end() const { return base_ + bytes_; }
  uint64_t bytes() const { return bytes_; }

 private:
  CUcontext context_;
  CUmemAllocationProp properties_{};
  CUdeviceptr base_ = 0;
  uint64_t bytes_ = 0;
  bool mapped_ = false;
};

using Blocks = std::vector<std::shared_ptr<Block>>;

constexpr uint64_t round_up(uint64_t value, uint64_t step) { return (value + step - 1) / step * step; }

}  // namespace hkc::cuda::direct
