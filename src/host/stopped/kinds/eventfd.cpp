#include "src/host/stopped/kinds/eventfd.h"

#include <poll.h>
#include <sys/eventfd.h>

#include <optional>

#include "src/host/records/kinds.h"
#include "src/host/stopped/descriptors/inherited.h"
#include "src/host/stopped/descriptors/system.h"
#include "src/host/stopped/kinds/kind.h"
#include "src/sys/text.h"

namespace hkc::host::files {
namespace {

bool is_eventfd(const Probe& probe, const Saving&) { return probe.link == "anon_inode:[eventfd]"; }

// Leaves the count as it was. A semaphore gives one at a time.
std::optional<uint64_t> count_by_reading(int fd) {
  constexpr int kMostReads = 100'000;
  uint64_t count = 0;
  int reads = 0;
  for (eventfd_t taken = 0;
       reads < kMostReads && (poll_now(fd) & POLLIN) != 0 && eventfd_read(fd, &taken) == 0; ++reads)
    count += taken;
  if (count != 0) eventfd_write(fd, count);
  return reads < kMostReads ? std::optional(count) : std::nullopt;
}

Result<std::string> save_eventfd(const Probe& probe, Saving& saving) {
  if (saving.output == nullptr) return std::string();
  const std::string info = probe.info();
  const std::string_view digits = sys::after(info, "eventfd-count:");
  const std::optional<uint64_t> shown =
      digits.empty() ? count_by_reading(probe.fd) : sys::to_number(digits, 16);
  if (!shown) return refuse(probe, "a semaphore eventfd with a large count, which this kernel doesn't show");
  const uint64_t count = *shown;
  const std::string_view semaphore = sys::after(info, "eventfd-semaphore:");
  return encode(Eventfd{count, semaphore.empty() ? acts_as_semaphore(probe.fd, count) : semaphore[0] == '1'});
}

}  // namespace

bool acts_as_semaphore(int fd, uint64_t count) {
  // From a count of two or more, only a semaphore gives one.
  const uint64_t lent = count < 2 ? 2 : 0;
  eventfd_t taken = 0;
  if (lent > 0) eventfd_write(fd, lent);
  eventfd_read(fd, &taken);
  if (taken > lent) eventfd_write(fd, taken - lent);
  if (eventfd_t one = 0; taken < lent) eventfd_read(fd, &one);
  return taken == 1;
}

const Kind kEventfd{KindId::eventfd, is_eventfd, save_eventfd};

}  // namespace hkc::host::files
