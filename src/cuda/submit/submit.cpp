#include "src/cuda/submit/submit.h"

#include <cstring>
#include <functional>

#include "src/cuda/submit/audit_notes.h"
#include "src/cuda/submit/stand_in.h"
#include "src/cuda/timing/stopwatch.h"

namespace hkc::cuda {
namespace {

// Gives a variant its two added arguments, and if it resumes, its list of CTAs.
void connect_to_channel(Stream& stream, const PendingLaunch& pending) {
  Launch& launch = *pending.launch;
  StopChannel& channel = stream.channel();
  const ptx::Variants& layout = launch.kernel().variants()->layout;
  const uint32_t number = channel.take_number(pending.seq);
  std::memcpy(&launch.arguments().block()[layout.control.offset], &channel.ends().control, sizeof(uint64_t));
  std::memcpy(&launch.arguments().block()[layout.seq.offset], &number, sizeof number);
  const Remainder* left = launch.remainder();
  if (left == nullptr) return;
  channel.write_work_list(*left, launch.shape().grid, layout.resumes_on_original_grid);
  if (left->must_start > 0) stream.begin_seating(Seating(channel.arrays(), left->must_start));
}

// Any earlier work may have written a constant through its address, even a launch of the same kernel.
CUresult copy_constants(const LoadedVariants& variants, CUstream target) {
  for (const ConstantCopy& each : variants.constants) {
    const CUresult copied = HKC_CU(cuMemcpyDtoDAsync_v2)(each.copy, each.original, each.bytes, target);
    if (copied != CUDA_SUCCESS) return copied;
  }
  return CUDA_SUCCESS;
}

CUresult launch_function(CUfunction function, const std::array<uint32_t, 3>& grid, Launch& launch,
                         CUstream target) {
  const std::array<uint32_t, 3>& block = launch.shape().block;
  const uint32_t shared_bytes = launch.shape().shared_bytes;
  void** arguments = launch.arguments().pointers();
  if (launch.attributes().empty()) {
    return HKC_CU(cuLaunchKernel)(function, grid[0], grid[1], grid[2], block[0], block[1], block[2],
                                  shared_bytes, target, arguments, nullptr);
  }
  LaunchAttributes attributes = launch.attributes();  // The driver takes no pointer to const.
  const CUlaunchConfig config{
      grid[0],  grid[1],      grid[2], block[0],          block[1],
      block[2], shared_bytes, target,  attributes.data(), static_cast<unsigned>(attributes.size())};
  return HKC_CU(cuLaunchKernelEx)(&config, function, arguments, nullptr);
}

CUresult launch_in_driver(DeviceLock& lock, Launch& launch, LaunchForm form, const Stream& stream) {
  CUstream target = stream.target();
  const LoadedVariants& variants = *launch.kernel().variants();
  const ptx::Variants& layout = variants.layout;
  const bool resumes = launch.remainder() != nullptr;
  const std::array<uint32_t, 3> grid = resumes && !layout.resumes_on_original_grid
                                           ? std::array{static_cast<uint32_t>(launch.ctas_left()), 1U, 1U}
                                           : launch.shape().grid;
  CUfunction variant = resumes ? variants.resume : variants.run;
  CUfunction function = form == LaunchForm::original ? launch.kernel().original() : variant;
  return lock.in_driver([&] {
    const CUresult copied = form == LaunchForm::variant ? copy_constants(variants, target) : CUDA_SUCCESS;
    if (copied != CUDA_SUCCESS) return copied;
    const auto submit = [&] { return launch_function(function, grid, launch, target); };
    if (launch.audit_number() == 0) return submit();
    return timing::submit_timed(
        {launch.audit_number(), stream.context().handle(), target,
         form == LaunchForm::variant ? layout.run : "", launch.shape().ctas(), launch.shape().cta_threads()},
        submit);
  });
}

CUresult forward_timed(DeviceLock& lock, const Stream& stream, const OpaqueWork& work) {
  const timing::Work timed{work.audit_number, stream.context().handle(), stream.target()};
  return lock.in_driver(
      [&] { return timing::submit_timed(timed, [&] { return driver::forward(work.call); }); });
}

void mark_after_launch(DeviceLock& lock, Stream& stream, bool looked_short) {
  const bool is_due = stream.markers().is_due(stream.timeline().submitted().seq);
  if (is_due) poll(lock, stream, Ask::markers);
  if (is_due || !looked_short) mark(lock, stream);
  if (stream.has_long() || stream.may_wait()) mark_to_end(lock, stream);
}

}  // namespace

CUresult submit(DeviceLock& lock, Stream& stream, OpaqueWork& work) {
  const Pin pin(stream);
  Context& context = stream.context();
  retarget(stream, work.call);
  if (work.kernel) stream.opaque_kernels().add(work.kernel);
  const CUresult result = [&] {
    const Stream::Submission submission = stream.begin_opaque(work.may_wait, work.ctas);
    return work.audit_number == 0 ? forward(lock, work.call) : forward_timed(lock, stream, work);
  }();
  context.note_result(result);
  // A stop has to know when kernels that could take a long launch's place have ended.
  const bool is_beside_long = work.ctas > 0 && !stream.is_reachable() &&
                              any_stream_of(context, Subset::active, std::mem_fn(&Stream::has_long));
  if ((work.may_wait || is_beside_long) && !context.is_capturing()) mark_to_end(lock, stream);
  return result;
}

CUresult submit(DeviceLock& lock, Stream& stream, std::unique_ptr<Launch>& launch, Ticket ticket,
                LaunchForm form) {
  const Pin pin(stream);
  Launch& added = *launch;
  const bool is_behind_waiting_work =
      added.may_be_long() && stream.is_in(Subset::may_stick) && !stream.is_marked_to_end();
  const CUresult result = [&] {
    const Stream::Submission submission = stream.begin_launch(std::move(launch), ticket, form);
    stream.markers().note_launch(added.expected_time());
    if (form == LaunchForm::variant) connect_to_channel(stream, stream.pending().back());
    if (added.is_on_trial()) lock.worker().wake();
    // Without this marker nobody could tell that the work ahead has stopped waiting.
    if (is_behind_waiting_work) mark(lock, stream);
    return launch_in_driver(lock, added, form, stream);
  }();
  lock.announce();
  if (result != CUDA_SUCCESS) launch = stream.withdraw_launch();
  if (result == CUDA_SUCCESS && form == LaunchForm::original) added.drop_arguments();
  if (result == CUDA_SUCCESS && audit::active()) tell_audit(stream.context(), added.kernel(), form);
  mark_after_launch(lock, stream, added.looks_short());
  return result;
}

void poll_launches_ahead(DeviceLock& lock, Stream& stream) {
  if (!stream.held().empty()) return;
  std::vector<Pin> ahead;
  if (!stream.pending().empty()) ahead.emplace_back(stream);
  stream.any_related([&](StreamQueue& other) {
    if (other.has_long()) ahead.emplace_back(Stream::of(other));
    return false;
  });
  for (const Pin& each : ahead) {
    poll(lock, *each);
    lock.pass_gate();
  }
}

bool can_hold(const DeviceLock& lock, const Stream& stream) {
  return stream.can_hold_more() && !stream.context().is_capturing() && !lock.freeze().is(Phase::exited);
}

CUresult submit_in_turn(DeviceLock& lock, Stream& stream, OpaqueWork& work, Wait wait) {
  const Pin pin(stream);
  // These can't name the stand-in, or would show it to the app.
  const bool needs_own_stream =
      !work.call.has(arg::stream) || work.call.is(driver::Id::k_cuStreamAddCallback);
  take_turn(lock, stream, wait, kind_of(work), work.object);
  while (needs_own_stream && stream.is_diverted()) {
    end_diversion(lock, stream);
    take_turn(lock, stream, wait, kind_of(work), work.object);
  }
  return submit(lock, stream, work);
}

}  // namespace hkc::cuda
