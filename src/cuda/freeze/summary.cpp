#include "src/cuda/freeze/summary.h"

#include <algorithm>

#include "src/base/settings/settings.h"
#include "src/cuda/freeze/room.h"
#include "src/driver/gpus.h"

namespace hkc::cuda {
namespace {

using CtaState = image::CtaRun::State;

constexpr size_t kMostRuns = 4096;

// Empty if it would take too many runs.
std::vector<image::CtaRun> map_of(const Remainder& remainder, uint64_t all_ctas) {
  std::vector<image::CtaRun> runs;
  uint64_t next = 0;
  const auto add = [&](CtaState state, uint64_t count) {
    if (count == 0) return;
    if (runs.empty() || runs.back().state != state) runs.push_back({state, 0});
    runs.back().count += count;
    next += count;
  };
  std::vector<std::pair<uint32_t, CtaState>> left;
  left.reserve(remainder.ctas.size());
  for (size_t i = 0; i < remainder.ctas.size(); ++i)
    left.emplace_back(remainder.ctas[i],
                      i < remainder.slots.size() ? CtaState::in_flight : CtaState::unstarted);
  // The unstarted ones are in order already.
  const auto unstarted = left.begin() + std::ssize(remainder.slots);
  std::sort(left.begin(), unstarted);
  std::inplace_merge(left.begin(), unstarted, left.end());
  for (const auto& [cta, state] : left) {
    add(CtaState::finished, cta - next);
    add(state, 1);
    if (runs.size() > kMostRuns) return {};
  }
  add(CtaState::finished, all_ctas - next);
  return runs;
}

image::Launch describe_frozen(const Launch& launch) {
  const Remainder& left = *launch.remainder();
  image::Launch described{launch.kernel().name()};
  std::ranges::copy(launch.shape().grid, described.grid);
  std::ranges::copy(launch.shape().block, described.block);
  described.in_flight = left.slots.size();
  described.unstarted = left.ctas.size() - described.in_flight;
  described.finished = launch.shape().ctas() - left.ctas.size();
  described.map = map_of(left, launch.shape().ctas());
  return described;
}

RunningKernel describe_as_draining(const Kernel& kernel, Clock::time_point since) {
  return {.kernel = kernel.name(),
          .freeze = "drain",
          .reason = kernel.reason().message(),
          .age = std::chrono::duration_cast<std::chrono::milliseconds>(Clock::now() - since)};
}

RunningKernel describe_opaque(const Kernel& kernel, Clock::time_point since) {
  RunningKernel running = describe_as_draining(kernel, since);
  if (kernel.variants() != nullptr || running.reason.empty()) {
    running.reason = settings().freeze == FreezeMode::drain ? "HKC_FREEZE is drain"
                                                            : "this kind of launch runs to its end";
  }
  return running;
}

// `obstacle` says why this launch can't be frozen as its kernel could, or is null.
RunningKernel describe_launch(const Launch& launch, const Stream& stream, const char* obstacle) {
  const Kernel& kernel = launch.kernel();
  RunningKernel running = describe_as_draining(kernel, stream.pending_since());
  running.ctas = launch.shape().ctas();
  if (launch.remainder() != nullptr) running.last_frozen = describe_frozen(launch);
  if (!kernel.can_resume()) return running;
  if (obstacle != nullptr) {
    running.reason = obstacle;
  } else {
    running.freeze = kernel.freeze() == ptx::Freeze::inflight ? "inflight" : "cta";
  }
  return running;
}

const char* obstacle_to_freezing(const PendingLaunch& launch, const Stream& stream, bool lacks_room) {
  if (launch.form == LaunchForm::original) return "it looked short, so it runs as the original";
  if (!stream.is_freezable(launch)) return "it looked short, so other work was queued behind it";
  if (lacks_room && !stream.is_stopped())
    return "a kernel of another stream could take its place and wait for it";
  return nullptr;
}

// Completion is learnt in batches, so any of these may be the one that runs.
std::vector<RunningKernel> kernels_of(const Stream& stream, bool lacks_room) {
  std::vector<RunningKernel> kernels;
  const auto add = [&](RunningKernel kernel) {
    if (std::ranges::find(kernels, kernel.kernel, &RunningKernel::kernel) == kernels.end())
      kernels.push_back(std::move(kernel));
  };
  const OpaqueKernels& opaque = stream.opaque_kernels();
  for (const auto& kernel : opaque.kernels()) add(describe_opaque(*kernel, opaque.since()));
  for (const PendingLaunch& each : stream.pending())
    add(describe_launch(*each.launch, stream, obstacle_to_freezing(each, stream, lacks_room)));
  if (const Launch* replay = stream.next_replay()) add(describe_launch(*replay, stream, nullptr));
  return kernels;
}

}  // namespace

image::DeviceSummary summarize(DeviceLock& lock) {
  image::DeviceSummary summary;
  summary.initialised = lock.app().is_initialised;
  lock.in_driver([&] {
    if (!driver::attach()) return;
    summary.driver_version = driver::version();
    summary.driver_path = driver::path();
    for (CUdevice gpu = 0; summary.initialised && gpu < driver::gpu_count(); ++gpu)
      summary.gpus.push_back({driver::gpu_uuid(gpu), driver::gpu_name(gpu), driver::gpu_sm(gpu)});
  });
  for (const auto& context : lock.registry().contexts()) {
    summary.gpus.at(context->gpu()).used_bytes =
        std::max<uint64_t>(lock.allocations().device_bytes(context->gpu()), 1);
  }
  lock.registry().each_stream(Subset::active, [&](const Stream& stream) {
    for (const HeldWork& held : stream.held()) {
      if (held.launch && held.launch->remainder() != nullptr)
        summary.launches.push_back(describe_frozen(*held.launch));
    }
  });
  return summary;
}

std::vector<RunningKernel> running_kernels(const DeviceLock& lock,
                                           const std::function<bool(const Stream&)>& wanted) {
  std::vector<RunningKernel> kernels;
  const bool lacks_room = !stop_leaves_room(lock.registry());
  lock.registry().each_working_stream([&](const Stream& stream) {
    if (wanted(stream)) std::ranges::move(kernels_of(stream, lacks_room), std::back_inserter(kernels));
  });
  return kernels;
}

}  // namespace hkc::cuda
