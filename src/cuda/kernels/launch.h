// A launch of a kernel that has variants, with all that it takes to make it again after a freeze.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "src/audit/steps.h"
#include "src/cuda/kernels/arguments.h"
#include "src/cuda/kernels/kernel.h"
#include "src/cuda/memory/cta_arrays.h"

namespace hkc::cuda {

using LaunchAttributes = std::vector<CUlaunchAttribute>;

class Launch {
 public:
  // `arguments` are a variant's. `follows_write`: see LengthEstimate::Inputs.
  Launch(std::shared_ptr<Kernel> kernel, const Shape& shape, KernelArguments arguments, bool follows_write,
         LaunchAttributes attributes = {});
  Launch(const Launch&) = delete;
  Launch& operator=(const Launch&) = delete;
  ~Launch() { stop_timing(); }

  Kernel& kernel() const { return *kernel_; }
  const Shape& shape() const { return shape_; }
  // Every form of it gets these: the original, the variant, a replay and a resume.
  const LaunchAttributes& attributes() const { return attributes_; }
  KernelArguments& arguments() { return arguments_; }
  uint64_t audit_number() const { return audit_number_; }

  // Judges its length by what is known of its kernel now. Not while the driver has it.
  void judge_length();
  bool looks_short() const { return looks_short_; }
  // It does not look short, and a stop can end it part-way. So it is worth keeping freezable.
  bool may_be_long() const { return !looks_short_ && kernel_->can_resume(); }
  bool is_on_trial() const { return is_timed_ && kernel_->history().is_on_trial(); }

  // The driver is about to get it, and is expected to take this long if it is short.
  Clock::duration note_submitted();
  Clock::duration expected_time() const { return expected_time_; }
  // The driver has accepted it as the original, so it will never be made again.
  void drop_arguments() { std::move(arguments_).release(); }
  void note_refused() { stop_timing(); }
  void note_finished(const FinishedBatch& batch);
  // A stop has skipped it, or has left only remainder() of it.
  void note_taken_back();
  bool is_replay() const { return is_replay_; }

  // Null until it has been frozen part-way.
  const Remainder* remainder() const { return remainder_ ? &*remainder_ : nullptr; }
  std::optional<Remainder> take_remainder() { return std::exchange(remainder_, std::nullopt); }
  void set_remainder(Remainder left) { remainder_ = std::move(left); }
  uint64_t ctas_left() const { return remainder_ ? remainder_->ctas.size() : shape_.ctas(); }

 private:
  LengthEstimate::Inputs inputs() const { return {shape_.threads(), arguments_.block(), follows_write_}; }
  void stop_timing();

  std::shared_ptr<Kernel> kernel_;
  Shape shape_;
  LaunchAttributes attributes_;
  KernelArguments arguments_;
  std::optional<Remainder> remainder_;
  Clock::duration expected_time_{0};
  uint64_t audit_number_ = audit::current_work();
  bool follows_write_;
  bool looks_short_ = false;
  bool is_timed_ = false;
  bool is_replay_ = false;
};

}  // namespace hkc::cuda
