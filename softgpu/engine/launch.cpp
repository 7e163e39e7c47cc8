#include "softgpu/engine/launch.h"

#include "softgpu/engine/run/scheduler.h"
#include "src/base/format.h"

namespace softgpu {
namespace {

constexpr u32 kMaxDynamicSharedBytes = 1 << 20;

hkc::Status check(const Kernel& kernel, const LaunchConfig& config) {
  const Dim3& grid = config.grid;
  const Dim3& block = config.block;
  if (grid.x >= 1U << 31 || grid.y >= 1U << 16 || grid.z >= 1U << 16 || grid.volume() == 0) {
    return hkc::error("a grid of {} is not allowed", spelled(grid));
  }
  if (block.x > 1024 || block.y > 1024 || block.z > 64 || block.volume() == 0 ||
      block.volume() > kernel.max_threads || kernel.required_block.value_or(block) != block) {
    return hkc::error("a block of {} is not allowed", spelled(block));
  }
  if (config.parameters.size() != kernel.parameter_bytes) {
    return hkc::error("the parameters take {} bytes, not {}", kernel.parameter_bytes,
                      config.parameters.size());
  }
  if (config.dynamic_shared_bytes > kMaxDynamicSharedBytes) {
    return hkc::error("{} bytes of dynamic shared memory are too many", config.dynamic_shared_bytes);
  }
  if (config.resident_ctas == 0 || config.multiprocessors == 0)
    return hkc::error("the device has no room for a CTA");
  return {};
}

}  // namespace

hkc::Result<std::unique_ptr<Launch>> Launch::create(const Kernel& kernel, LaunchConfig config) {
  if (const hkc::Status status = check(kernel, config); !status) {
    return status.error().within(fmt::format("cannot launch {}", hkc::demangle(kernel.name)));
  }
  return std::unique_ptr<Launch>(new Launch(std::make_unique<Scheduler>(kernel, std::move(config))));
}

Launch::Launch(std::unique_ptr<Scheduler> scheduler) : scheduler_(std::move(scheduler)) {}
Launch::~Launch() = default;

Launch::State Launch::step(uint64_t budget) { return scheduler_->step(budget); }
void Launch::set_room(uint32_t ctas) { scheduler_->set_room(ctas); }
bool Launch::flip_register(uint64_t lane, uint64_t bit) { return scheduler_->flip_register(lane, bit); }
Launch::State Launch::state() const { return scheduler_->state(); }
const Trap& Launch::trap() const { return scheduler_->trap(); }
const Counters& Launch::counters() const { return scheduler_->counters(); }

}  // namespace softgpu
