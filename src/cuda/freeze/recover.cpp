#include "src/cuda/freeze/recover.h"

#include <algorithm>
#include <cstring>

#include "src/cuda/submit/completion.h"
#include "src/cuda/submit/reserve.h"
#include "src/cuda/submit/stand_in.h"

namespace hkc::cuda {
namespace {

// If this fails or is held up, the kernels still find the stop in the mailbox.
bool write_stop(DeviceLock& lock, Stream& stream) {
  lock.in_driver([ends = stream.channel().ends(), side = stream.context().side_stream()] {
    return HKC_CU(cuMemcpyHtoDAsync_v2)(ends.control + offsetof(ptx::abi::Control, stop_seq),
                                        &ends.host->mailbox.stop_seq, ptx::abi::kStopBytes, side);
  });
  if (stream.is_stopped()) stream.advance_stop(Stream::Stop::written);
  lock.announce();
  return true;
}

CUresult read_back_and_reset(const StopChannel::Ends& ends, CUstream target) {
  StopChannel::Shared& host = *ends.host;
  CUresult result = HKC_CU(cuMemcpyDtoHAsync_v2)(&host.seen, ends.control, sizeof host.seen, target);
  if (result != CUDA_SUCCESS) return result;
  result =
      HKC_CU(cuMemcpyDtoHAsync_v2)(&host.pool_count, host.mailbox.pool_used, sizeof host.pool_count, target);
  if (result != CUDA_SUCCESS) return result;
  return HKC_CU(cuMemcpyHtoDAsync_v2)(ends.control, &host.initial, sizeof host.initial, target);
}

// The copies go in the stream itself: the side stream may be stuck behind a kernel that waits for this one.
bool begin_reading_back(DeviceLock& lock, Stream& stream) {
  const bool in_transit = lock.in_driver(
      [side = stream.context().side_stream()] { return HKC_CU(cuStreamQuery)(side) != CUDA_SUCCESS; });
  stream.channel().set_stop_in_transit(in_transit);
  if (in_transit && lock.freeze().is(Phase::freezing)) return false;
  if (!divert(lock, stream) || !stream.is_stopped()) return false;
  stream.channel().withdraw_stop();
  const Stream::Submission submission = stream.begin_independent();
  const CUresult result = lock.in_driver([ends = stream.channel().ends(), target = stream.target()] {
    return read_back_and_reset(ends, target);
  });
  if (result == CUDA_SUCCESS && stream.is_stopped()) stream.advance_stop(Stream::Stop::reading_back);
  return result == CUDA_SUCCESS;
}

// What is left of a launch that had `before` to run, after the CTAs in `saved` were saved and those marked in
// `declined` did not start. The records name CTAs by their place in `before`, if there is one.
Remainder what_is_left(const Launch& launch, std::optional<Remainder>& before, std::vector<SavedCta> saved,
                       std::byte* declined) {
  const uint64_t count = before ? before->ctas.size() : launch.shape().ctas();
  const uint64_t saved_before = before ? before->slots.size() : 0;
  const auto id_of = [&](uint64_t cta) { return before ? before->ctas[cta] : static_cast<uint32_t>(cta); };
  const auto has_declined = [&](uint64_t cta) { return declined[cta] != std::byte{0}; };
  for (uint64_t cta = 0; cta < saved_before; ++cta) {
    if (has_declined(cta)) saved.push_back({cta, std::move(before->slots[cta])});
  }
  std::ranges::sort(saved, {}, &SavedCta::cta);
  Remainder left;
  for (size_t i = 0; i < saved.size(); ++i) {
    const uint64_t cta = saved[i].cta;
    if (cta >= count || i >= CtaArrays::kMostSaved || (i > 0 && saved[i - 1].cta == cta) ||
        (cta >= saved_before && has_declined(cta))) {
      fail(error("{} left a record of CTA {} that can't be right", demangle(launch.kernel().name()), cta));
    }
    left.ctas.push_back(id_of(cta));
    left.slots.push_back(std::move(saved[i].slot));
  }
  for (uint64_t cta = saved_before; cta < count; ++cta) {
    if (has_declined(cta)) left.ctas.push_back(id_of(cta));
  }
  std::memset(declined, 0, count);
  return left;
}

// Returns whether any of the launch that stopped is left to run.
bool read_records(Stream& stream, Launch& launch, std::vector<SavedCta> saved) {
  const Kernel& kernel = launch.kernel();
  if (!kernel.can_resume()) return false;
  std::optional<Remainder> before = launch.take_remainder();
  Remainder left = what_is_left(launch, before, std::move(saved), stream.channel().declined());
  if (left.ctas.empty()) return false;
  if (kernel.ctas_wait()) {
    std::optional<std::vector<uint32_t>> had_turn;
    if (const Seating* seating = stream.seating())
      had_turn.emplace(before->ctas.begin(), before->ctas.begin() + seating->seated());
    assign_seats(left, std::move(had_turn), kernel.most_resident(stream.context().limits(), launch.shape()));
  }
  const bool is_untouched = left.slots.empty() && left.ctas.size() == launch.shape().ctas();
  if (!is_untouched) launch.set_remainder(std::move(left));
  return true;
}

// Launches before the one that stopped have finished, and those after it skipped themselves.
uint64_t first_unfinished_seq(Stream& stream) {
  std::vector<SavedCta> saved = stream.channel().take_slots();
  const uint64_t seq = stream.channel().stopped_seq().value_or(stream.next_seq());
  const auto stopped = std::ranges::find(stream.pending(), seq, &PendingLaunch::seq);
  if (stopped != stream.pending().end())
    return read_records(stream, *stopped->launch, std::move(saved)) ? seq : seq + 1;
  if (!saved.empty()) fail(error("a kernel saved CTAs without saying that it had stopped"));
  return seq;
}

bool awaits_neighbours_slots(Stream& stream) {
  const auto may_write = [&](Stream& other) {
    return other.is_stopped() && other.is_busy() && other.channel().saves_into_same_pools(stream.channel());
  };
  return any_stream_of(stream.context(), Subset::active, may_write) && stream.channel().has_hidden_slots();
}

bool take_back(DeviceLock& lock, Stream& stream) {
  // A stop that lands late must not reach the launches that come next.
  const bool needs_new_channel = stream.channel().has_stop_in_transit();
  if (needs_new_channel && (!ensure_spare_channel(lock, stream.context()) || !stream.is_stopped()))
    return false;
  if (awaits_neighbours_slots(stream)) return false;
  stream.replay_from(first_unfinished_seq(stream));
  stream.channel().end_stop();
  if (needs_new_channel) stream.change_channel();
  lock.announce();
  return true;
}

}  // namespace

bool recover_step(DeviceLock& lock, Stream& stream) {
  if (stream.stop() == Stream::Stop::published) return write_stop(lock, stream);
  poll(lock, stream);
  if (stream.is_busy() || !stream.is_stopped()) return false;
  return stream.stop() == Stream::Stop::written ? begin_reading_back(lock, stream) : take_back(lock, stream);
}

}  // namespace hkc::cuda
