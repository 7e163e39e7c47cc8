// Runs a kernel and its variants on the PTX interpreter, and plays the host's part of abi.h.
#pragma once

#include <cstdint>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "ptx-inject/abi.h"
#include "ptx-inject/rewrite.h"
#include "softgpu/engine/heap_host.h"
#include "softgpu/engine/launch.h"

namespace hkc::test {

// A kernel that takes (uint32_t* out, const uint32_t* in, uint32_t n). `out` starts as zeros and `in` as
// noise.
struct Job {
  std::string ptx;
  std::string kernel = "k";
  softgpu::Dim3 grid{3, 1, 1};
  softgpu::Dim3 block{40, 1, 1};
  uint32_t dynamic_shared_bytes = 0;
  uint32_t n = 20;
  uint32_t words = 4096;  // Of each buffer.
  // What the kernel counts on at its own launch. A resumed one gets neither: its CTAs start in any order, and
  // usually have less room than the launch before.
  bool needs_all_resident = false;
  bool needs_ctas_in_order = false;
  bool is_cooperative = false;  // Then every launch has all its CTAs resident, and a workspace of its own.
};

// `out`, then the module's __device__ variables.
using Memory = std::vector<uint32_t>;

struct Stop {
  uint64_t after = 0;   // Thread-instructions into the launch. 0 publishes it beforehand.
  uint32_t slots = 64;  // The pool has room for this many, or for as many CTAs as can be resident.
  bool mailbox_only = false;
  bool promises_room = false;  // Says that there is a slot for each CTA, even if there is not.
};

// What a stop left behind.
struct Tally {
  uint32_t saved = 0;
  uint32_t declined = 0;
  uint64_t latency = 0;  // Thread-instructions from the stop to the end of the launch.
};

// Anything that breaks the contract, and any trap, fail()s.
class Rig {
 public:
  Rig(Job job, const ptx::RewriteOptions& options, uint64_t seed = 1);

  const ptx::Variants& variants() const { return variants_; }
  Memory memory();
  // Of the __device__ or __constant__ variable that the app's own module has.
  uint32_t& word_of(const std::string& variable);

  softgpu::Counters run_original();
  // These run the run variant, or the resume variant if work is left from an earlier stop.
  softgpu::Counters finish();
  Tally freeze(const Stop& stop);
  bool has_work_left() const { return !work_.empty(); }
  bool found_pool_full() { return at<ptx::abi::Control>(control_).pool_is_full != 0; }
  // How often finish() had to stop a kernel that waits, to let others of its CTAs in.
  uint32_t turns() const { return turns_; }

  // Launches the run variant behind the launch that was last frozen. True if it skipped itself.
  bool follower_is_skipped();

 private:
  struct Item {
    uint32_t cta = 0;
    std::vector<std::byte> slot;  // Empty if it has not started.
  };

  template <class T>
  T& at(uint64_t address) {
    return host_.view<T>(address)[0];
  }
  uint64_t upload(const void* data, size_t bytes);
  void link_variants();
  void reset_control(uint32_t slots);
  uint64_t upload_work();
  std::unique_ptr<softgpu::Launch> launch(const softgpu::Module& module, const std::string& name,
                                          softgpu::Dim3 grid);
  uint64_t new_workspace();
  uint32_t most_resident() const;
  uint32_t draw_room(bool resumes);
  std::unique_ptr<softgpu::Launch> launch_variant();
  uint32_t seats_taken();
  std::unique_ptr<softgpu::Launch> seat_all();
  Tally stop_now(softgpu::Launch& running, bool mailbox_only);
  // The first `had_turn` items go behind the other saved ones.
  Tally collect_records(uint32_t had_turn);
  uint64_t slot_bound() const;
  uint32_t ctas() const { return job_.grid.x * job_.grid.y * job_.grid.z; }

  Job job_;
  std::mt19937_64 random_;
  softgpu::HeapHost host_;
  ptx::Variants variants_;
  std::unique_ptr<softgpu::Module> original_;
  std::unique_ptr<softgpu::Module> side_;
  uint64_t out_ = 0;
  uint64_t in_ = 0;
  uint64_t control_ = 0;
  uint64_t mailbox_ = 0;
  uint64_t seated_ = 0;
  uint64_t workspace_ = 0;
  uint32_t seq_ = 0;
  uint32_t first_room_ = 0;  // For CTAs, in the last launch that was no resume.
  uint32_t seats_ = 0;
  uint32_t turns_ = 0;
  std::vector<Item> work_;  // Saved CTAs first.
};

// The outcome of freezing a job again and again.
struct Trial {
  ptx::FreezePlan plan;
  uint32_t saved = 0;
  uint32_t declined = 0;
  uint32_t turns = 0;
};

// Runs `job` as it is, through its run variant, and `runs` times with stops at points drawn by `seed`, some
// with a pool that is too small. Fails unless all leave the same memory.
Trial compare_frozen_runs(const Job& job, const ptx::RewriteOptions& options, uint64_t seed, unsigned runs);

}  // namespace hkc::test
