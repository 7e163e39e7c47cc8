// What the driver's checkpoint takes out of the process, and what it leaves there.
#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <map>

#include "kit/questions/gpu.h"
#include "kit/questions/mappings.h"
#include "kit/questions/questions.h"
#include "src/base/directory.h"
#include "src/base/file.h"

namespace hkc::questions {
namespace {

// The ranges that any thread has passed to libc's munmap while `noting` was set. hkc can keep a range from
// the program without a race only if the driver unmaps it that way.
std::atomic<bool> noting{false};
std::atomic<size_t> unmapped_count{0};
std::array<std::pair<uintptr_t, uintptr_t>, 4096> unmapped;

bool went_through_libc(const Mapping& mapping) {
  return std::any_of(
      unmapped.begin(), unmapped.begin() + std::min(unmapped_count.load(), unmapped.size()),
      [&](const auto& range) { return range.first < mapping.end && mapping.start < range.second; });
}

using Counts = std::map<std::string, unsigned>;

std::string list_counts(const Counts& counts) {
  std::string text;
  for (const auto& [what, count] : counts)
    text += fmt::format("{}{} x {}", text.empty() ? "" : ", ", count, what);
  return text.empty() ? "none" : text;
}

Counts count_descriptors() {
  Counts counts;
  for (const std::string& number : list_directory("/proc/self/fd").value()) {
    std::error_code closed;
    const std::string target = std::filesystem::read_symlink("/proc/self/fd/" + number, closed);
    if (closed || std::stoi(number) <= 2) continue;
    const bool numbered = target.starts_with("pipe:") || target.starts_with("socket:");
    ++counts[numbered ? target.substr(0, target.find(':')) : target];
  }
  return counts;
}

Counts count_threads() {
  Counts counts;
  for (const std::string& id : list_directory("/proc/self/task").value()) {
    if (const Result<std::string> name = read_file("/proc/self/task/" + id + "/comm"))
      ++counts[name->substr(0, name->find('\n'))];
  }
  return counts;
}

Counts count_device_and_shared_mappings() {
  Counts counts;
  for (const Mapping& mapping : read_mappings()) {
    if (mapping.name.starts_with("/dev/") || mapping.access.ends_with('s'))
      ++counts[mapping.name + " " + mapping.access];
  }
  return counts;
}

void say_what_is_held(const char* when) {
  say("{}, descriptors: {}", when, list_counts(count_descriptors()));
  say("{}, device and shared mappings: {}", when, list_counts(count_device_and_shared_mappings()));
  say("{}, threads: {}", when, list_counts(count_threads()));
}

}  // namespace

void ask_about_holes() {
  const Mappings before = read_mappings();
  noting = true;
  suspend();
  noting = false;
  const Mappings during = read_mappings();
  resume();
  const Mappings after = read_mappings();
  std::map<std::string, Counts> sizes_by_fate;
  for (const Mapping& mapping : before) {
    const auto in = [&](const Mappings& then) { return describe_range(then, mapping.start, mapping.end); };
    if (in(during) == in(before)) continue;
    ++sizes_by_fate[fmt::format("{} is {} after Checkpoint ({} libc's munmap), and {} after Restore",
                                in(before), in(during), went_through_libc(mapping) ? "by" : "not by",
                                in(after))][format_bytes(mapping.bytes())];
  }
  for (const auto& [fate, sizes] : sizes_by_fate) say("{}: {}", fate, list_counts(sizes));
  if (sizes_by_fate.empty()) say("Checkpoint unmaps and replaces nothing");
}

void ask_about_covered_holes() {
  const Mappings before = read_mappings();
  suspend();
  const Mappings during = read_mappings();
  Mappings covers;
  for (const Mapping& mapping : before) {
    if (mapping.name == "anonymous" || mapping.name.starts_with('[') || mapping.is_placeholder()) continue;
    for (const Mapping& gap : gaps_in(during, mapping.start, mapping.end)) {
      // A hint and not MAP_FIXED, in case one of the driver's threads has taken the place meanwhile.
      void* const wanted = reinterpret_cast<void*>(gap.start);
      void* cover = mmap(wanted, gap.bytes(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
      if (cover == wanted) covers.push_back(gap);
    }
  }
  if (covers.empty()) return say("there were no holes to cover");
  if (const Status resumed = attempt(resume); !resumed)
    return say("no: with {} holes covered, {}", covers.size(), resumed.error().what);
  const Mappings after = read_mappings();
  Counts fates;
  for (const Mapping& cover : covers) ++fates[describe_range(after, cover.start, cover.end)];
  open_gpu();
  say("yes, and a kernel runs; the {} covers are now: {}", covers.size(), list_counts(fates));
}

void ask_about_leftovers() {
  say_what_is_held("before");
  suspend();
  say_what_is_held("after Checkpoint");
}

void ask_about_leftovers_with_nvml() {
  void* nvml = dlopen("libnvidia-ml.so.1", RTLD_NOW);
  if (nvml == nullptr) return say("this driver comes with no libnvidia-ml.so.1");
  const auto start = reinterpret_cast<int (*)()>(dlsym(nvml, "nvmlInit_v2"));
  const auto find = reinterpret_cast<int (*)(unsigned, void**)>(dlsym(nvml, "nvmlDeviceGetHandleByIndex_v2"));
  if (start == nullptr || find == nullptr) fail(error("NVML lacks its first calls"));
  void* gpu = nullptr;
  int result = start();
  if (result == 0) result = find(0, &gpu);
  if (result != 0) return say("NVML does not start here: its error is {}", result);
  ask_about_leftovers();
}

}  // namespace hkc::questions

// Stands in for libc's in the whole process.
extern "C" [[gnu::visibility("default")]] int munmap(void* address, size_t bytes) noexcept {
  using namespace hkc::questions;
  const auto start = reinterpret_cast<uintptr_t>(address);
  if (const size_t i = noting ? unmapped_count++ : unmapped.size(); i < unmapped.size())
    unmapped[i] = {start, start + bytes};
  return static_cast<int>(syscall(SYS_munmap, address, bytes));
}
