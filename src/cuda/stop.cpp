#include "src/cuda/stop.h"

#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "src/base/log.h"
#include "src/base/settings/settings.h"
#include "src/cuda/completion.h"
#include "src/cuda/seating.h"
#include "src/cuda/submit.h"

namespace hkc::cuda {
namespace {

namespace abi = ptx::abi;

// The most that the stream can save at one stop: only one of its launches saves anything.
uint64_t most_saved(const Stream& stream) {
  uint64_t most = 0;
  for (const std::unique_ptr<Launch>& launch : stream.pending) {
    if (launch->seq >= stream.fence)
      most = std::max(most, pool_bytes_for(*stream.context, *launch->kernel, launch->shape));
  }
  return most;
}

// A CTA that found no slot would run on, and could wait for ever for one that did.
void spare_launches_that_wait(Stream& stream) {
  for (const std::unique_ptr<Launch>& launch : stream.pending) {
    if (launch->kernel->variants->layout.plan.waits) stream.fence = std::max(stream.fence, launch->seq + 1);
  }
}

void publish_stop(Stream& stream, bool has_room_for_all) {
  if (!has_room_for_all) spare_launches_that_wait(stream);
  if (!is_worth_stopping(stream)) return;
  if (stream.seating) watch_seats(stream);
  Pools& pools = stream.pools();
  stream.stop_pools = &pools;
  Lane& lane = *stream.lane;
  lane.published = lane.records;
  abi::Mailbox& mailbox = lane.host->mailbox;
  mailbox.declined = lane.published.buffer ? lane.published.buffer->device : 0;
  mailbox.pool = pools.open ? pools.open->device - pools.used_so_far : 0;
  mailbox.pool_used = pools.used;
  mailbox.pool_bytes = pools.open ? pools.open->bytes + pools.used_so_far : 0;
  mailbox.has_room_for_all = has_room_for_all;
  __atomic_store_n(&mailbox.stop_seq, static_cast<uint32_t>(stream.fence - stream.seq_base),
                   __ATOMIC_SEQ_CST);
  stream.stop = Stream::Stop::published;
}

// `streams` all save into the same pools.
void publish_stops_in(const std::vector<Stream*>& streams) {
  Pools& pools = streams.front()->pools();
  uint64_t needed = 0;
  for (const Stream* stream : streams) needed += most_saved(*stream);
  open_pool(pools);
  for (Stream* stream : streams) publish_stop(*stream, pools.open && needed <= pools.open->bytes);
}

// If this fails or is held up, the kernels still find the stop in the mailbox.
void write_stop(Section& section, Stream& stream) {
  const CUdeviceptr to = stream.lane->control + offsetof(abi::Control, stop_seq);
  const uint32_t* from = &stream.lane->host->mailbox.stop_seq;
  CUstream side = stream.context->memory.side;
  section.in_driver([&] { return HKC_CU(cuMemcpyHtoDAsync_v2)(to, from, abi::kStopBytes, side); });
  if (stream.stopped()) stream.stop = Stream::Stop::written;
  section.announce();
}

// In the stream itself: the side stream may be stuck behind a kernel that waits for this one.
bool begin_reading(Section& section, Stream& stream) {
  CUstream side = stream.context->memory.side;
  stream.stop_may_land = section.in_driver([&] { return HKC_CU(cuStreamQuery)(side); }) != CUDA_SUCCESS;
  if (stream.stop_may_land && ledger().phase == Ledger::Phase::freezing) return false;
  if (!divert(section, stream) || !stream.stopped()) return false;
  Lane::Shared& host = *stream.lane->host;
  const CUdeviceptr control = stream.lane->control;
  CUstream queue = stream.queue();
  __atomic_store_n(&host.mailbox.stop_seq, abi::kNever, __ATOMIC_SEQ_CST);
  const Submission submission(stream);
  const CUresult result = section.in_driver([&] {
    CUresult read = HKC_CU(cuMemcpyDtoHAsync_v2)(&host.seen, control, sizeof host.seen, queue);
    if (read == CUDA_SUCCESS)
      read =
          HKC_CU(cuMemcpyDtoHAsync_v2)(&host.pool_used, host.mailbox.pool_used, sizeof host.pool_used, queue);
    return read != CUDA_SUCCESS
               ? read
               : HKC_CU(cuMemcpyHtoDAsync_v2)(control, &host.initial, sizeof host.initial, queue);
  });
  if (result == CUDA_SUCCESS && stream.stopped()) stream.stop = Stream::Stop::reading;
  return result == CUDA_SUCCESS;
}

// What is left of `launch` after the CTAs in `saved` were saved and those marked in `declined` did not start.
Progress what_is_left(const Launch& launch, std::vector<SavedCta> saved, std::byte* declined) {
  const Progress* before = launch.progress.get();
  const uint64_t count = launch.physical_ctas();
  const auto original_id = [&](uint64_t cta) {
    return before != nullptr ? before->ctas[cta] : static_cast<uint32_t>(cta);
  };
  Progress left;
  const uint64_t saved_before = before != nullptr ? before->slots.size() : 0;
  for (uint64_t cta = 0; cta < saved_before; ++cta) {
    if (declined[cta] != std::byte{0}) saved.push_back({cta, before->slots[cta]});
  }
  std::sort(saved.begin(), saved.end(), [](const SavedCta& a, const SavedCta& b) { return a.cta < b.cta; });
  for (size_t i = 0; i < saved.size(); ++i) {
    const uint64_t cta = saved[i].cta;
    const bool twice = (i > 0 && saved[i - 1].cta == cta) ||
                       (cta >= saved_before && cta < count && declined[cta] != std::byte{0});
    if (cta >= count || twice || i >= Records::kMostSaved) {
      abandon_app(
          error("{} left a record of CTA {} that can't be right", demangle(launch.kernel->name), cta));
    }
    left.ctas.push_back(original_id(cta));
    left.slots.push_back(saved[i].slot);
  }
  for (uint64_t cta = saved_before; cta < count; ++cta) {
    if (declined[cta] != std::byte{0}) left.ctas.push_back(original_id(cta));
  }
  std::memset(declined, 0, count);
  return left;
}

// Returns whether any of the launch that stopped is left to run.
bool take_records(Stream& stream, Launch& launch, std::vector<SavedCta> saved) {
  if (launch.kernel->variants->resume == nullptr) return false;
  Progress left = what_is_left(launch, std::move(saved), stream.lane->published.buffer->host);
  if (left.ctas.empty()) return false;
  if (launch.kernel->variants->layout.plan.waits) assign_seats(*stream.context, launch, stream.seating, left);
  const bool untouched = left.slots.empty() && left.ctas.size() == launch.shape.ctas();
  launch.progress = untouched ? nullptr : std::make_unique<Progress>(std::move(left));
  return true;
}

// Launches before the one that stopped have finished, and those after it skipped themselves.
void take_back_launches(Stream& stream, std::vector<SavedCta> saved) {
  const uint32_t skip_from = stream.lane->host->seen.skip_from;
  const uint64_t stopped = skip_from == abi::kNever ? UINT64_MAX : stream.seq_base + skip_from - 1;
  while (!stream.pending.empty()) {
    std::unique_ptr<Launch> launch = std::move(stream.pending.back());
    stream.pending.pop_back();
    if (launch->seq < stopped ||
        (launch->seq == stopped && !take_records(stream, *launch, std::exchange(saved, {})))) {
      recycle(std::move(launch));
      continue;
    }
    launch->replayed = true;
    launch->stop_timing();
    if (launch->progress) launch->kernel->length.was_long();
    judge_length(*launch);
    const uint64_t ticket = launch->ticket;
    stream.held.push_front({ticket, std::move(launch)});
    ++ledger().held_count;
  }
  if (!saved.empty()) abandon_app(error("a kernel saved CTAs without saying that it had stopped"));
}

bool finish_reading(Section& section, Stream& stream) {
  // A stop that lands late must not reach the launches that come next.
  if (stream.stop_may_land && (!stock_lanes(section, *stream.context) || !stream.stopped())) return false;
  std::optional<std::vector<SavedCta>> saved = take_slots(stream);
  if (!saved) return false;
  take_back_launches(stream, std::move(*saved));
  stream.seating.reset();
  stream.lane->published = {};
  stream.last_long = 0;
  stream.queued = {};
  stream.fence_all();
  if (stream.stop_may_land) change_lane(stream);
  stream.stop = Stream::Stop::none;
  section.announce();
  return true;
}

}  // namespace

bool is_worth_stopping(const Stream& stream) {
  if (!stream.has_freezable()) return false;
  // No other thread could tell when it has come to rest.
  if (!stream.reachable() && !stream.has_long()) return false;
  // A launch that can only drain does nothing about a stop but pass it on.
  const Launch& last = *stream.pending.back();
  const bool alone = stream.pending.size() == 1 || last.seq == stream.fence;
  return !alone || last.kernel->variants->resume != nullptr;
}

void publish_stops() {
  ++ledger().stop_epoch;
  for (const auto& context : ledger().contexts) {
    // Calls in progress have not been waited for yet, and one that ends a context unmaps its mailboxes and
    // pools.
    if (context->closing) continue;
    std::map<CUdeviceptr, std::vector<Stream*>> by_pools;
    context->in_play.each([&](Stream& stream) {
      if (is_worth_stopping(stream)) by_pools[stream.pools().used].push_back(&stream);
    });
    for (const auto& [counter, streams] : by_pools) publish_stops_in(streams);
    if (!by_pools.empty() || context->kept_room) context->kept_room = KeptRoom{};
  }
}

void stop_alone(Stream& stream) {
  ++ledger().stop_epoch;
  if (is_worth_stopping(stream)) publish_stops_in({&stream});
}

bool recover_step(Section& section, Stream& stream) {
  if (stream.stop == Stream::Stop::published) {
    write_stop(section, stream);
    return true;
  }
  poll(section, stream);
  if (stream.busy() || stream.submitting > 0 || !stream.stopped()) return false;
  return stream.stop == Stream::Stop::written ? begin_reading(section, stream)
                                              : finish_reading(section, stream);
}

void abandon_app(const Error& why) {
  log_error("{}; stopping the program, whose results would be wrong. Restart it from its last image",
            why.message());
  _exit(kExitFailure);
}

}  // namespace hkc::cuda
