#include "src/checkpoint/job_size.h"

#include "src/base/file.h"
#include "src/cuda/device.h"
#include "src/host/process.h"
#include "src/sys/text.h"

namespace hkc::checkpoint {

uint64_t likely_host_bytes(const std::vector<host::Relative>& relatives) {
  uint64_t bytes = host::likely_image_bytes();
  for (const host::Relative& relative : relatives) {
    const Result<std::string> sums = read_file(fmt::format("/proc/{}/smaps_rollup", relative.pid));
    if (sums && relative.standing == host::Relative::Standing::member)
      bytes += 1024 * sys::number_after(*sums, "\nPss:");
  }
  return bytes;
}

uint64_t likely_job_bytes() {
  return likely_host_bytes(host::list_relatives()) + cuda::activity(false).device_bytes;
}

}  // namespace hkc::checkpoint
