#include "src/driver/failed_trials.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <mutex>
#include <optional>
#include <tuple>
#include <vector>

#include "src/base/directory.h"
#include "src/base/file.h"
#include "src/base/hash.h"

namespace hkc::driver {
namespace {

struct WayNames {
  std::string_view in_files;
  std::string_view in_words;
};

// In the order of WayOfFreezing.
constexpr std::array<WayNames, 6> kWayNames{{{"tier-t", "tier T"},
                                             {"tier-u", "tier U"},
                                             {"gathering", "gathering"},
                                             {"tier-p", "tier P"},
                                             {"cta", "stopping kernels part-way"},
                                             {"variants", "rewriting kernels"}}};

// Nothing if `name` is not a record's.
std::optional<WayOfFreezing> way_in_record(std::string_view name) {
  constexpr size_t kHashDigits = 32;
  if (name.find_first_not_of("0123456789abcdef") != kHashDigits) return std::nullopt;
  for (size_t i = 0; i < kWayNames.size(); ++i) {
    if (name.substr(kHashDigits).starts_with(fmt::format(".{}.", kWayNames[i].in_files)))
      return static_cast<WayOfFreezing>(i);
  }
  return std::nullopt;
}

std::vector<std::string> records_in(const std::string& folder) {
  Result<std::vector<std::string>> names = list_directory(folder);
  if (!names) return {};
  std::erase_if(*names, [](const std::string& name) { return !way_in_record(name); });
  return std::move(*names);
}

// The names in the folder, for the price of one stat while it is unchanged.
std::vector<std::string> cached_names_in(const std::string& folder) {
  struct Listing {
    std::mutex mutex;
    std::tuple<dev_t, ino_t, time_t, long> of_folder;
    std::vector<std::string> names;
  };
  static Listing& last = *new Listing;  // Never destroyed: kernels may be built during exit.
  struct stat status = {};
  if (stat(folder.c_str(), &status) != 0) return {};
  // Time stamps are coarse, so a second change soon after the first may leave the same one.
  constexpr time_t kSecondsToSettle = 3;
  if (std::time(nullptr) - status.st_mtime < kSecondsToSettle) return records_in(folder);
  const std::tuple version(status.st_dev, status.st_ino, status.st_mtime, status.st_mtim.tv_nsec);
  const std::lock_guard lock(last.mutex);
  if (last.of_folder != version) {
    Result<std::vector<std::string>> names = list_directory(folder);
    if (!names) return {};
    last.names = std::move(*names);
    last.of_folder = version;
  }
  return last.names;
}

}  // namespace

std::string_view describe(WayOfFreezing way) { return kWayNames.at(static_cast<size_t>(way)).in_words; }

std::string machine_name(int driver_version, const std::string& driver_path, const std::string& gpu_name) {
  return fmt::format("{} {} {}", driver_version, driver_path.substr(driver_path.rfind('/') + 1), gpu_name);
}

FailedTrials::FailedTrials(std::string folder, const std::string& machine)
    : folder_(std::move(folder)), machine_(hash_bytes(machine).hex()) {}

std::set<WayOfFreezing> FailedTrials::ways() const {
  std::set<WayOfFreezing> ways;
  for (const std::string& name : cached_names_in(folder_)) {
    if (!name.starts_with(machine_)) continue;
    if (const auto way = way_in_record(name)) ways.insert(*way);
  }
  return ways;
}

Status FailedTrials::remember(WayOfFreezing way, const std::string& trial) const {
  if (folder_.empty()) return error("HKC_FAILED_TRIALS names no folder");
  if (Status made = make_folder(folder_); !made) return made;
  const Result<Fd> record =
      open_file(path_of(way, trial), O_WRONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK, 0644);
  if (!record) return record.error();
  // The machine may not stay up for long after such a failure.
  fsync(record->get());
  if (const Result<Fd> folder = open_file(folder_, O_RDONLY | O_DIRECTORY)) fsync(folder->get());
  delete_oldest();
  return {};
}

Status FailedTrials::forget(WayOfFreezing way, const std::string& trial) const {
  const std::string path = path_of(way, trial);
  struct stat status = {};
  if (folder_.empty() || lstat(path.c_str(), &status) != 0 || unlink(path.c_str()) == 0) return {};
  return os_error("can't delete {}", path);
}

std::string FailedTrials::path_of(WayOfFreezing way, const std::string& trial) const {
  return fmt::format("{}/{}.{}.{}", folder_, machine_, kWayNames.at(static_cast<size_t>(way)).in_files,
                     trial);
}

void FailedTrials::delete_oldest() const {
  const std::vector<std::string> records = records_in(folder_);
  if (records.size() <= kMostRecords) return;
  std::vector<std::pair<time_t, std::string>> others;
  for (const std::string& name : records) {
    const std::string path = folder_ + "/" + name;
    struct stat status = {};
    if (!name.starts_with(machine_) && lstat(path.c_str(), &status) == 0)
      others.emplace_back(status.st_mtime, path);
  }
  std::ranges::sort(others);
  others.resize(std::min(others.size(), records.size() - kMostRecords));
  for (const auto& [time, path] : others) unlink(path.c_str());
}

}  // namespace hkc::driver
