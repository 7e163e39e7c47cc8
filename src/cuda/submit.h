// Handing work to the driver, once order.h allows it. The stream's context must be current.
#pragma once

#include "src/cuda/launch_form.h"

namespace hkc::cuda {

// Counts a call as an operation of `stream`, from before it is made until it has returned.
class Submission {
 public:
  explicit Submission(Stream& stream) : stream_(stream) {
    ++stream.submitting;
    ++stream.ops_begun;
    stream.context->busy.add(stream);
    stream.context->in_play.add(stream);
  }
  Submission(const Submission&) = delete;
  Submission& operator=(const Submission&) = delete;
  ~Submission() {
    if (--stream_->submitting == 0) stream_->submitted.ops = stream_->ops_begun;
  }

 private:
  Pin stream_;
};

// `call`, made to name the queue that `stream`'s work goes to now.
void aim_at(const Stream& stream, driver::Call& call);

// Opaque work that neither waits nor runs kernels, for a stream that is_clear().
CUresult submit_at_once(Section& section, Stream& stream, const driver::Call& call);
CUresult submit(Section& section, Stream& stream, Opaque& work);
// On success the stream has taken `launch`.
CUresult submit(Section& section, Stream& stream, std::unique_ptr<Launch>& launch, Form form);

// Submits `work` in its turn, waiting for that if need be.
CUresult submit_in_turn(Section& section, Stream& stream, Opaque& work, Wait wait);

// The same without waiting, if `keep(work)` can make it independent of the caller's memory and sure to be
// valid. `keep` runs only when the work is about to be held, and may take the section.
template <class Keep>
CUresult submit_or_hold(Section& section, Stream& stream, Opaque& work, Keep keep) {
  const Pin pin(stream);
  const auto ready = [&] { return is_ready(stream, ledger().next_ticket, work_of(work), work.object); };
  if (!ready()) poll_launches_ahead(section, stream);
  if (ready()) return submit_in_turn(section, stream, work, Wait::of_our_own);
  // The worker could not name the caller's per-thread stream in such a call.
  const bool movable = stream.type != Stream::Type::per_thread || work.call.has(arg::stream);
  if (!movable || !keep(work) || !can_hold(stream))
    return submit_in_turn(section, stream, work, Wait::of_our_own);
  const void* object = work.object;
  hold(section, stream, {.opaque = std::make_unique<Opaque>(std::move(work)), .object = object});
  return CUDA_SUCCESS;
}

// Sends a per-thread stream's work to its stand-in from now on. False if that is not possible yet.
bool divert(Section& section, Stream& stream);
// Ends that, if it is so. For the stream's own thread, with nothing held. May return with the gate closed.
void return_to_own_queue(Section& section, Stream& stream);

}  // namespace hkc::cuda
