#include "src/cuda/kernels/launch.h"

namespace hkc::cuda {

Launch::Launch(std::shared_ptr<Kernel> kernel, const Shape& shape, KernelArguments arguments,
               bool follows_write, LaunchAttributes attributes)
    : kernel_(std::move(kernel)),
      shape_(shape),
      attributes_(std::move(attributes)),
      arguments_(std::move(arguments)),
      follows_write_(follows_write) {
  judge_length();
}

// What a freeze has caught is worth protecting, whatever it was judged to be.
void Launch::judge_length() { looks_short_ = !is_replay_ && !kernel_->history().may_be_long(inputs()); }

Clock::duration Launch::note_submitted() {
  is_timed_ = !looks_short_ && !is_replay_;
  if (is_timed_) kernel_->history().start_timing();
  return expected_time_ = kernel_->history().usual_time();
}

void Launch::note_finished(const FinishedBatch& batch) {
  LaunchHistory& history = kernel_->history();
  if (is_timed_) history.note_timed(inputs(), batch);
  if (looks_short_) history.note_untimed(batch);
  history.note_time(expected_time_, batch);
}

void Launch::note_taken_back() {
  stop_timing();
  is_replay_ = true;
  if (remainder_) kernel_->history().note_frozen_part_way();
  judge_length();
}

void Launch::stop_timing() {
  if (std::exchange(is_timed_, false)) kernel_->history().stop_timing();
}

}  // namespace hkc::cuda
