// What this run of a stretch has computed so far. Any thread may call it; its mutex is never held across a
// driver call.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <set>

#include "src/voting/device/layout.h"

namespace hkc::voting {

class Evidence {
 public:
  // Starts afresh unless the stretch has this base already. An image may hold that of the stretch before it.
  void enter_stretch(const std::string& base);
  bool is_in_stretch() const { return is_in_stretch_; }

  // The program has just been given memory at `address`.
  void note_allocation(CUdeviceptr address, bool is_pinned);
  // The same for a module's variable, which it may look up many times.
  void note_variable(CUdeviceptr address);
  // After any other call that may have changed the program's allocations.
  void forget_layout();
  std::shared_ptr<const Layout> layout();
  bool has_pinned_memory() const { return has_pinned_memory_; }

  // Data from `source` has reached the host. Null stands for memory that is no known allocation.
  void add_copy(const Place* source, const Fingerprint& fingerprint);

  // A kernel has been given a pointer into this pinned memory, and may write it without any copy.
  void note_mapped(const Place& place);
  bool is_mapped(const Place& place) const;
  bool has_mapped() const;
  // Counts what such memory holds as copied, before it goes: all of it, or only that at `address`.
  void collect_mapped(std::optional<CUdeviceptr> address = std::nullopt);

  // Asks the driver which GPUs this is, unless that is known. A restart may change them.
  void learn_gpus();
  void forget_gpus() { knows_gpus_ = false; }

  // Without `memory`. It makes no driver call.
  Ballot ballot() const;
  // For the checkpoint thread, while the program is stopped. It fail()s, with EIO for a fault of the GPU.
  std::vector<Finding> read_memory();

 private:
  uint64_t next_number(bool is_pinned);

  mutable std::mutex mutex_;
  std::string base_;
  std::atomic<bool> is_in_stretch_{false};
  std::atomic<bool> has_pinned_memory_{false};
  std::atomic<bool> knows_gpus_{false};
  uint64_t device_allocations_ = 0;
  uint64_t pinned_allocations_ = 0;
  std::map<CUdeviceptr, uint64_t> numbers_;
  std::shared_ptr<const Layout> layout_;
  std::map<uint64_t, Finding> copies_;
  std::set<uint64_t> mapped_;  // By number.
  std::vector<SeenGpu> gpus_;
};

}  // namespace hkc::voting
