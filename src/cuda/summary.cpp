#include "src/cuda/summary.h"

#include <algorithm>

#include "src/base/settings/settings.h"
#include "src/cuda/completion.h"
#include "src/cuda/room.h"
#include "src/driver/gpus.h"

namespace hkc::cuda {
namespace {

using State = image::CtaRun::State;

constexpr size_t kMostRuns = 4096;
constexpr std::chrono::milliseconds kTimeToCount{500};

std::vector<image::CtaRun> map_of(const Launch& launch) {
  std::vector<image::CtaRun> runs;
  uint64_t next = 0;
  const auto add = [&](State state, uint64_t count) {
    if (count == 0) return;
    if (runs.empty() || runs.back().state != state) runs.push_back({state, 0});
    runs.back().count += count;
    next += count;
  };
  const Progress& progress = *launch.progress;
  std::vector<std::pair<uint32_t, State>> left;
  left.reserve(progress.ctas.size());
  for (size_t i = 0; i < progress.ctas.size(); ++i) {
    left.emplace_back(progress.ctas[i], i < progress.slots.size() ? State::in_flight : State::unstarted);
  }
  // The unstarted ones are in order already.
  const auto unstarted = left.begin() + static_cast<ptrdiff_t>(progress.slots.size());
  std::sort(left.begin(), unstarted);
  std::inplace_merge(left.begin(), unstarted, left.end());
  for (const auto& [cta, state] : left) {
    add(State::finished, cta - next);
    add(state, 1);
    if (runs.size() > kMostRuns) return {};
  }
  add(State::finished, launch.shape.ctas() - next);
  return runs;
}

image::Launch describe(const Launch& launch) {
  image::Launch described{launch.kernel->name};
  std::copy(launch.shape.grid.begin(), launch.shape.grid.end(), described.grid);
  std::copy(launch.shape.block.begin(), launch.shape.block.end(), described.block);
  described.in_flight = launch.progress->slots.size();
  described.unstarted = launch.progress->ctas.size() - described.in_flight;
  described.finished = launch.shape.ctas() - launch.progress->ctas.size();
  described.map = map_of(launch);
  return described;
}

RunningKernel describe(const Kernel& kernel, bool as_original, Clock::time_point since) {
  RunningKernel running{kernel.name, "drain", kernel.reason.message()};
  running.age = std::chrono::duration_cast<std::chrono::milliseconds>(Clock::now() - since);
  if (!as_original && kernel.freeze() == ptx::Freeze::inflight) running.freeze = "inflight";
  if (!as_original && kernel.freeze() == ptx::Freeze::cta) running.freeze = "cta";
  if (as_original && (kernel.variants || running.reason.empty())) {
    running.reason = settings().freeze == FreezeMode::drain ? "HKC_FREEZE is drain"
                                                            : "this kind of launch runs to its end";
  }
  return running;
}

RunningKernel describe(const Launch& launch, const Stream& stream, bool fenced, bool lacks_room) {
  RunningKernel running = describe(*launch.kernel, false, stream.pending_since);
  running.ctas = launch.shape.ctas();
  if (launch.progress) running.last_frozen = describe(launch);
  if (launch.kernel->variants->resume != nullptr && (fenced || lacks_room)) {
    running.freeze = "drain";
    running.reason = launch.as_original ? "it looked short, so it runs as the original"
                     : fenced           ? "it looked short, so other work was queued behind it"
                                        : "a kernel of another stream could take its place and wait for it";
  }
  return running;
}

}  // namespace

uint64_t device_bytes(std::optional<CUdevice> gpu) {
  uint64_t bytes = 0;
  for (const auto& [address, allocation] : ledger().allocations.all()) {
    if (allocation.memory == Memory::device && gpu.value_or(allocation.gpu) == allocation.gpu)
      bytes += allocation.bytes;
  }
  return bytes;
}

image::DeviceSummary summarize(Section& section) {
  const Ledger& state = ledger();
  image::DeviceSummary summary;
  summary.initialised = state.initialised;
  section.in_driver([&] {
    if (!driver::attach()) return;
    summary.driver_version = driver::version();
    summary.driver_path = driver::path();
    for (CUdevice gpu = 0; summary.initialised && gpu < driver::gpu_count(); ++gpu) {
      summary.gpus.push_back({driver::gpu_uuid(gpu), driver::gpu_name(gpu), driver::gpu_sm(gpu)});
    }
  });
  for (const auto& context : state.contexts) {
    summary.gpus.at(context->gpu).used_bytes = std::max<uint64_t>(device_bytes(context->gpu), 1);
  }
  state.any_stream(&Context::in_play, [&](const Stream& stream) {
    for (const Held& held : stream.held) {
      if (held.launch && held.launch->progress) summary.launches.push_back(describe(*held.launch));
    }
    return false;
  });
  return summary;
}

std::vector<RunningKernel> running_kernels(bool (*wanted)(const Stream&)) {
  std::vector<RunningKernel> kernels;
  const bool lacks_room = !stop_leaves_room();
  const auto describe_stream = [&](const Stream& stream) {
    const size_t first = kernels.size();
    const auto add = [&](RunningKernel kernel) {
      const auto same = [&](const RunningKernel& other) { return other.kernel == kernel.kernel; };
      if (std::none_of(kernels.begin() + static_cast<ptrdiff_t>(first), kernels.end(), same))
        kernels.push_back(std::move(kernel));
    };
    // Completion is learnt in batches, so any of these may be the one.
    for (const auto& kernel : stream.originals) add(describe(*kernel, true, stream.originals_since));
    for (const auto& launch : stream.pending)
      add(describe(*launch, stream, launch->seq < stream.fence, lacks_room && !stream.stopped()));
    if (!stream.held.empty() && stream.held.front().launch && stream.held.front().launch->replayed) {
      add(describe(*stream.held.front().launch, stream, false, false));
    }
  };
  for (const auto& context : ledger().contexts) {
    for (const auto& stream : context->streams) {
      if (wanted(*stream)) describe_stream(*stream);
    }
  }
  return kernels;
}

Activity activity(bool count_ctas) {
  Ledger& state = ledger();
  const auto is_active = [](const Stream& stream) { return stream.busy() || !stream.held.empty(); };
  bool counted = false;
  {
    Section section(state.gate);
    for (const Pin& stream : state.pin_streams(&Context::busy, [](const Stream&) { return true; })) {
      if (state.phase == Ledger::Phase::running) poll(section, *stream);
    }
    counted = count_ctas &&
              state.any_stream(&Context::in_play, [](const Stream& stream) { return stream.has_long(); });
  }
  counted = counted && freeze(kTimeToCount);
  Activity now;
  {
    const Section section(state.gate);
    now = {running_kernels(is_active), device_bytes()};
  }
  if (counted) thaw();
  return now;
}

}  // namespace hkc::cuda
