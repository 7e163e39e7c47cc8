#include "src/checkpoint/requests/rehearsal.h"

#include <unistd.h>

#include <bit>
#include <filesystem>
#include <map>
#include <sstream>

#include "src/base/file.h"
#include "src/base/log.h"
#include "src/base/settings/settings.h"
#include "src/control/client.h"
#include "src/cuda/device.h"
#include "src/image/reader.h"
#include "src/store/folders.h"
#include "src/sys/syscall.h"

namespace hkc::checkpoint {
namespace {

constexpr std::chrono::milliseconds kLookInStartUp{500};
constexpr std::chrono::seconds kLookInStride{2};
constexpr unsigned kMostRehearsals = 5;

// "socket", "pipe", "anon_inode:[eventfd]" or a device. Empty for a file, of which a job may open ever new
// ones.
std::string kind_of_descriptor(const std::string& link) {
  std::error_code ignored;
  std::string target = std::filesystem::read_symlink(link, ignored);
  if (target.starts_with("/dev/shm/")) return "";
  if (target.starts_with("/dev/") || target.starts_with("anon_inode:")) return target;
  return target.starts_with('/') ? "" : target.substr(0, target.find(':'));
}

// Empty if the process has ended.
std::string text_of(const std::string& path) {
  const Result<std::string> text = read_file(path);
  return text ? *text : "";
}

void add_process(pid_t pid, JobShape& shape, std::map<std::string, unsigned>& counts) {
  const std::string folder = fmt::format("/proc/{}/", pid);
  ++counts["process"];
  for (const std::string& fd : store::names_in(folder + "fd"))
    ++counts[kind_of_descriptor(folder + "fd/" + fd)];
  std::istringstream maps(text_of(folder + "maps"));
  for (std::string line; std::getline(maps, line);) {
    if (const size_t path = line.find('/'); path != std::string::npos && line.find(" r-xp ") < path)
      shape.traits.insert(line.substr(path));
  }
  uint64_t size = 0;
  uint64_t resident = 0;
  std::istringstream(text_of(folder + "statm")) >> size >> resident;
  shape.memory_bytes += resident * getpagesize();
}

JobShape observe_job(bool uses_cuda) {
  JobShape shape;
  std::map<std::string, unsigned> counts;
  std::multimap<pid_t, pid_t> children = control::family_tree();
  for (std::vector<pid_t> left{sys::own_pid()}; !left.empty();) {
    const pid_t pid = left.back();
    left.pop_back();
    add_process(pid, shape, counts);
    while (const auto child = children.extract(pid)) left.push_back(child.mapped());
  }
  counts.erase("");
  for (const auto& [kind, count] : counts) {
    for (unsigned bits = std::bit_width(count); bits > 0; --bits)
      shape.traits.insert(fmt::format("{} {}", kind, bits));
  }
  if (!uses_cuda) return shape;
  const cuda::Activity activity = cuda::activity(false);
  shape.traits.insert("CUDA");
  if (!activity.kernels.empty()) shape.traits.insert("kernels");
  shape.memory_bytes += activity.device_bytes;
  return shape;
}

}  // namespace

Rehearsal::Rehearsal() : owed_(settings().rehearse) {
  if (owed_) deadline_ = start_ + kLookInStartUp;
}

bool Rehearsal::take_if_due(bool uses_cuda) {
  const Clock::time_point now = Clock::now();
  if (now < deadline_) return false;
  deadline_ = now + (stride_.is_awaited() ? kLookInStartUp : kLookInStride);
  const bool due = stride_.is_reached(observe_job(uses_cuda), now - start_);
  // Looking takes at most a hundredth of the time.
  if (taken_ > 0) deadline_ = std::max(deadline_, now + (Clock::now() - now) * 100);
  if (!due) return false;
  owed_ = false;
  if (++taken_ == kMostRehearsals) deadline_ = Clock::time_point::max();
  return true;
}

void Rehearsal::check(const std::string& image) {
  const Status verified = attempt([&] { image::Reader::open(image, {.any_owner = true})->verify().value(); });
  if (verified) {
    log_info("rehearsal passed: the image reads back whole");
  } else {
    log_error("rehearsal failed: {}", verified.error().message());
  }
}

void Rehearsal::report_if_missed() const {
  if (owed_) log_warning("the program ended before it was in its stride, so there was no rehearsal");
}

}  // namespace hkc::checkpoint
