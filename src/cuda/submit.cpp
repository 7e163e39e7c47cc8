#include "src/cuda/submit.h"

#include <algorithm>
#include <cstring>

#include "src/cuda/audit_notes.h"
#include "src/cuda/completion.h"
#include "src/cuda/own_calls.h"

namespace hkc::cuda {
namespace {

constexpr uint64_t kLaunchesPerMarker = 256;
constexpr size_t kOriginalsNamed = 4;

void fence_related(const Stream& stream) {
  any_related(stream, [](Stream& other) {
    other.fence_all();
    return false;
  });
}

void note_original(Stream& stream, const std::shared_ptr<Kernel>& kernel) {
  if (stream.original_launches++ == 0) stream.originals_since = Clock::now();
  if (stream.originals.size() < kOriginalsNamed &&
      std::find(stream.originals.begin(), stream.originals.end(), kernel) == stream.originals.end()) {
    stream.originals.push_back(kernel);
  }
}

void write_work_list(Stream& stream, const Launch& launch) {
  Lane& lane = *stream.lane;
  const Progress& progress = *launch.progress;
  const Pinned& buffer = *lane.records.buffer;
  auto* list = reinterpret_cast<uint32_t*>(buffer.host + lane.records.list_offset());
  if (launch.kernel->variants->layout.resumes_on_original_grid) {
    std::fill_n(list, launch.shape.ctas(), ptx::abi::kNever);
    for (uint32_t item = 0; item < progress.ctas.size(); ++item) list[progress.ctas[item]] = item;
  } else {
    std::ranges::copy(progress.ctas, list);
  }
  auto* slots = reinterpret_cast<uint64_t*>(buffer.host + lane.records.slots_offset());
  for (const Slot& slot : progress.slots) *slots++ = slot.buffer->device + slot.offset;
  ptx::abi::WorkList& work = lane.host->work;
  std::copy(launch.shape.grid.begin(), launch.shape.grid.end(), work.grid);
  work.saved = progress.slots.size();
  work.ctas = buffer.device + lane.records.list_offset();
  work.slots = buffer.device + lane.records.slots_offset();
  work.must_start = progress.seats;
  work.started = buffer.device + lane.records.seated_offset();
  if (progress.seats == 0) return;
  std::memset(buffer.host + lane.records.seated_offset(), 0, progress.seats);
  stream.seating = Seating{.records = lane.records, .seats = progress.seats};
}

void number(Stream& stream, Launch& launch) {
  launch.seq = stream.next_seq++;
  if (launch.as_original) return;
  const auto seq = static_cast<uint32_t>(launch.seq - stream.seq_base);
  stream.lane->next_seq = seq + 1;
  const ptx::Variants& layout = launch.kernel->variants->layout;
  std::memcpy(&launch.arguments[layout.control.offset], &stream.lane->control, sizeof(CUdeviceptr));
  std::memcpy(&launch.arguments[layout.seq.offset], &seq, sizeof seq);
}

// Any earlier work may have written a constant through its address, even a launch of the same kernel.
CUresult launch_in_driver(Launch& launch, CUstream queue) {
  const Loaded& variants = *launch.kernel->variants;
  for (size_t i = 0; !launch.as_original && i < variants.mirrors.size(); ++i) {
    const Mirror& each = variants.mirrors[i];
    const CUresult copied = HKC_CU(cuMemcpyDtoDAsync_v2)(each.copy, each.original, each.bytes, queue);
    if (copied != CUDA_SUCCESS) return copied;
  }
  const auto& parameters = variants.layout.plan.parameters;
  std::array<void*, 64> few;
  std::vector<void*> many;
  if (parameters.size() + 2 > few.size()) many.resize(parameters.size() + 2);
  void** const pointers = many.empty() ? few.data() : many.data();
  void** next = pointers;
  for (const ptx::Parameter& parameter : parameters) *next++ = launch.arguments.data() + parameter.offset;
  *next++ = launch.arguments.data() + variants.layout.control.offset;
  *next = launch.arguments.data() + variants.layout.seq.offset;
  const Shape& shape = launch.shape;
  const bool as_list = launch.progress && !variants.layout.resumes_on_original_grid;
  const auto grid = as_list ? std::array{static_cast<uint32_t>(launch.physical_ctas()), 1U, 1U} : shape.grid;
  CUfunction function = launch.as_original ? launch.kernel->original
                        : launch.progress  ? variants.resume
                                           : variants.run;
  return HKC_CU(cuLaunchKernel)(function, grid[0], grid[1], grid[2], shape.block[0], shape.block[1],
                                shape.block[2], shape.shared_bytes, queue, pointers, nullptr);
}

void start_timing(Launch& launch) {
  Kernel& kernel = *launch.kernel;
  launch.is_timed = true;
  if (kernel.timed_launches++ == 0) kernel.trial_end = Clock::now() + kShortLaunch;
  if (kernel.is_on_trial()) ledger().wake_worker();
}

// Makes `launch` the stream's newest before the driver sees it, so that a stop published meanwhile covers it.
Launch& add_pending(Stream& stream, std::unique_ptr<Launch> launch) {
  number(stream, *launch);
  if (!launch->looks_short && !launch->replayed) start_timing(*launch);
  launch->expected = launch->kernel->usual_time;
  stream.queued += launch->expected;
  stream.unmarked += launch->expected;
  if (launch->progress) write_work_list(stream, *launch);
  if (launch->may_be_long) stream.last_long = launch->seq;
  // Another thread's call may reach the driver after this one, and so depend on it.
  if (launch->as_original || stream.submitting > 0 ||
      any_related(stream, [](const Stream& other) { return other.submitting > 0; })) {
    stream.fence_all();
  }
  fence_related(stream);
  if (stream.pending.empty()) stream.pending_since = Clock::now();
  return *stream.pending.emplace_back(std::move(launch));
}

}  // namespace

void aim_at(const Stream& stream, driver::Call& call) {
  if (stream.diverted && call.has(arg::stream)) call.set(arg::stream, stream.stand_in);
}

CUresult submit_at_once(Section& section, Stream& stream, const driver::Call& call) {
  stream.fence_all();
  fence_related(stream);
  const Submission submission(stream);
  const CUresult result = section.in_driver([&] { return driver::forward(call); });
  if (result != CUDA_SUCCESS && is_sticky(result)) stream.context->fault = result;
  return result;
}

CUresult submit(Section& section, Stream& stream, Opaque& work) {
  aim_at(stream, work.call);
  const uint64_t op = stream.ops_begun + 1;
  if (work.may_wait) stream.last_waiting_op = op;
  if (work.ctas > 0) {
    stream.unseen_ctas =
        std::max(work.ctas, stream.ops_finished < stream.last_unseen_op ? stream.unseen_ctas : 0);
    stream.last_unseen_op = op;
  }
  if (stream.may_be_stuck()) stream.context->may_be_stuck.add(stream);
  if (work.kernel) note_original(stream, work.kernel);
  const CUresult result = submit_at_once(section, stream, work.call);
  // A stop has to know when kernels that could take a long launch's place have ended.
  const bool is_beside_long = work.ctas > 0 && !stream.reachable() &&
                              stream.context->in_play.any([](const Stream& each) { return each.has_long(); });
  if ((work.may_wait || is_beside_long) && !stream.context->capturing) mark_to_end(section, stream);
  return result;
}

CUresult submit(Section& section, Stream& stream, std::unique_ptr<Launch>& launch, Form form) {
  const Pin pin(stream);
  launch->as_original = form == Form::original;
  const bool wants_marker = !launch->looks_short;
  const bool behind_waiting_work = launch->may_be_long && stream.may_be_stuck() && !is_marked_to_end(stream);
  Launch& added = add_pending(stream, std::move(launch));
  CUresult result = CUDA_SUCCESS;
  {
    const Submission submission(stream);
    stream.launching = true;
    if (added.kernel->may_wait()) {
      stream.last_waiting_op = stream.ops_begun;
      stream.context->may_be_stuck.add(stream);
    }
    // Without this marker nobody could tell that the work ahead has stopped waiting.
    if (behind_waiting_work) mark(section, stream);
    CUstream queue = stream.queue();
    result = section.in_driver([&] { return launch_in_driver(added, queue); });
    stream.launching = false;
    stream.submitted.seq = added.seq;
  }
  section.announce();
  if (result == CUDA_SUCCESS && audit::active()) tell_audit(*stream.context, added);
  if (result != CUDA_SUCCESS) {
    launch = std::move(stream.pending.back());
    stream.pending.pop_back();
    launch->stop_timing();
    stream.queued -= launch->expected;
    stream.seating.reset();
    stream.last_long = 0;
    for (const auto& earlier : stream.pending) {
      if (earlier->may_be_long) stream.last_long = earlier->seq;
    }
  }
  if (stream.submitted.seq - stream.marked_seq >= kLaunchesPerMarker || stream.unmarked >= kMostQueued / 4) {
    poll(section, stream, true);
    mark(section, stream);
  } else if (wants_marker) {
    mark(section, stream);
  }
  if (stream.has_long() || stream.may_wait()) mark_to_end(section, stream);
  return result;
}

CUresult submit_in_turn(Section& section, Stream& stream, Opaque& work, Wait wait) {
  const Pin pin(stream);
  // These can't name the stand-in, or would show it to the app.
  const bool needs_own_queue = !work.call.has(arg::stream) || work.call.is(driver::Id::k_cuStreamAddCallback);
  take_turn(section, stream, wait, work_of(work), work.object);
  while (needs_own_queue && stream.diverted) {
    return_to_own_queue(section, stream);
    take_turn(section, stream, wait, work_of(work), work.object);
  }
  return submit(section, stream, work);
}

bool divert(Section& section, Stream& stream) {
  if (stream.reachable()) return true;
  if (stream.submitting > 0 || stream.polling || !is_marked_to_end(stream)) return false;
  CUevent end = stream.busy() ? stream.markers.back().event : nullptr;
  CUstream stand_in = stream.stand_in;
  stream.polling = true;  // Keeps `end` from being reused.
  const CUresult result = section.in_driver([&] {
    const CUresult created =
        stand_in != nullptr ? CUDA_SUCCESS : HKC_CU(cuStreamCreate)(&stand_in, CU_STREAM_DEFAULT);
    return created != CUDA_SUCCESS || end == nullptr ? created : HKC_CU(cuStreamWaitEvent)(stand_in, end, 0);
  });
  stream.polling = false;
  stream.stand_in = stand_in;
  stream.diverted = result == CUDA_SUCCESS;
  return stream.diverted;
}

// It does not wait for the stand-in, whose work may be waiting for this thread.
void return_to_own_queue(Section& section, Stream& stream) {
  if (!stream.diverted) return;
  stream.fence_all();
  section.in_driver([stand_in = stream.stand_in] {
    const RelaxedCapture relaxed;
    CUevent end = nullptr;
    if (HKC_CU(cuEventCreate)(&end, CU_EVENT_DISABLE_TIMING) != CUDA_SUCCESS ||
        HKC_CU(cuEventRecord)(end, stand_in) != CUDA_SUCCESS ||
        HKC_CU(cuStreamWaitEvent)(CU_STREAM_PER_THREAD, end, 0) != CUDA_SUCCESS) {
      HKC_CU(cuStreamSynchronize)(stand_in);
    }
    if (end != nullptr) HKC_CU(cuEventDestroy_v2)(end);
  });
  stream.diverted = false;
  if (stream.may_wait()) mark_to_end(section, stream);
}

}  // namespace hkc::cuda
