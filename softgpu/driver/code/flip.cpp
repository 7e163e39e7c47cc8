#include "softgpu/driver/code/flip.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "softgpu/driver/core/controls.h"
#include "softgpu/driver/memory/memory.h"
#include "softgpu/driver/work/meter.h"
#include "src/base/file.h"

namespace softgpu::driver {
namespace {

// Counts this pass in a file, since a restarted process remembers nothing of those before it.
uint64_t count_pass(const std::string& path) {
  const hkc::Result<hkc::Fd> file = hkc::open_file(path, O_WRONLY | O_CREAT | O_APPEND);
  if (!file || !hkc::write_all(file->get(), "."))
    refuse(CUDA_ERROR_OPERATING_SYSTEM, "SOFTGPU_FLIP_PASSES: can't append to " + path);
  return lseek(file->get(), 0, SEEK_CUR);
}

bool flip_in_memory(const Flip& flip, const Device& device) {
  std::vector<const Allocation*> found;
  for (const auto& [base, each] : allocations()) {
    if (each.storage && each.live && each.size != 0 && each.device == &device) found.push_back(&each);
  }
  if (found.empty()) return false;
  std::ranges::sort(found, {}, &Allocation::id);
  const Allocation& allocation = *found[flip.place % found.size()];
  allocation.bytes()[flip.bit / 8 % allocation.size] ^= std::byte{1} << flip.bit % 8;
  return true;
}

}  // namespace

uint64_t instructions_until_flip(uint64_t wanted) {
  const std::optional<Flip>& flip = controls().flip;
  if (!flip) return wanted;
  const uint64_t done = totals().instructions;
  return flip->at > done ? std::min(wanted, flip->at - done) : 1;
}

void flip_if_due(Launch& launch, const Device& device) {
  std::optional<Flip>& flip = controls().flip;
  if (!flip || totals().instructions < flip->at) return;
  if (!flip->pass_file.empty()) {
    const auto pass = std::ranges::find(flip->passes, count_pass(std::exchange(flip->pass_file, "")));
    if (pass == flip->passes.end()) return flip.reset();
    flip->bit += pass - flip->passes.begin();
  }
  if (flip->in_register ? launch.flip_register(flip->place, flip->bit) : flip_in_memory(*flip, device))
    flip.reset();
}

}  // namespace softgpu::driver
