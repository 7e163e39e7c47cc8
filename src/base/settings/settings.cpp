#include "src/base/settings/settings.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <filesystem>

#include "src/base/directory.h"
#include "src/base/settings/site_file.h"
#include "src/base/settings/table.h"
#include "src/base/settings/values.h"
#include "src/base/size_limit.h"
#include "src/sys/fault.h"
#include "src/sys/job_mark.h"

namespace hkc {
namespace {

constexpr std::string_view kConfigVariable = "HKC_CONFIG";

std::pair<std::string_view, std::string_view> split(std::string_view assignment) {
  const size_t equals = assignment.find('=');
  if (equals == std::string_view::npos) return {assignment, ""};
  return {trim(assignment.substr(0, equals)), trim(assignment.substr(equals + 1))};
}

const SettingSpec* find_setting(std::string_view name) {
  const auto table = setting_table();
  const auto found = std::ranges::find(table, name, &SettingSpec::name);
  return found == table.end() ? nullptr : &*found;
}

Status assign(Settings& settings, std::string_view assignment) {
  const auto [name, value] = split(assignment);
  const SettingSpec* spec = find_setting(name);
  if (!spec || value.empty() || spec->parse(value, settings)) return {};
  return error("bad value '{}' for {}", value, name).advise(fmt::format("use {}", spec->accepted));
}

// Empty if there is none.
std::string site_file(const Assignments& assignments) {
  for (const std::string& assignment : assignments) {
    const auto [name, value] = split(assignment);
    if (name == kConfigVariable && !value.empty()) return std::string(value);
  }
  for (const std::string& path : {install_prefix() + "/etc/hkc.conf", std::string("/etc/hkc.conf")}) {
    if (access(path.c_str(), F_OK) == 0) return path;
  }
  return "";
}

Status apply_site_entry(Settings& settings, const SiteEntry& entry) {
  if (!entry.value) return entry.value.error();
  const SettingSpec* spec = find_setting(entry.name);
  if (spec != nullptr)
    return assign(settings, fmt::format("{}={}", entry.name,
                                        trim(*entry.value).empty() ? spec->fallback : *entry.value));
  if (entry.is_used) return {};
  return error("{} is not a setting, and no later line uses it", entry.name)
      .advise("'hkc run --help' lists the settings");
}

// Applies all that it can. A line that can't be read may be why a variable seems unused, so it is named
// first.
Status apply_site_file(Settings& settings, const std::string& path) {
  const Result<std::string> text = read_within(path, {1 << 20, "a site file"});
  if (!text) return text.error();
  std::vector<SiteEntry> entries = parse_site_file(*text);
  std::ranges::stable_partition(entries, [](const SiteEntry& entry) { return !entry.value; });
  Status first;
  for (const SiteEntry& entry : entries) {
    if (const Status applied = apply_site_entry(settings, entry); !applied && first)
      first = applied.error().within(fmt::format("{}:{}", path, entry.line));
  }
  return first;
}

Result<Settings> load(const Assignments& assignments, bool needs_whole_file) {
  Settings defaults;
  for (const SettingSpec& spec : setting_table()) spec.parse(spec.fallback, defaults);
  if (const std::string path = site_file(assignments); !path.empty()) {
    if (const Status applied = apply_site_file(defaults, path); !applied && needs_whole_file)
      return applied.error();
  }
  Result<Settings> loaded = apply_settings(defaults, assignments);
  // Not in apply_settings(): at a restart, all of a job's processes must come to the same signals.
  if (loaded && loaded->grace.count() != 0 && loaded->exit_signal == 0 && loaded->watch.empty() &&
      loaded->signal != SIGTERM)
    loaded->exit_signal = SIGTERM;
  return loaded;
}

void make_absolute(std::string& path) {
  if (path.empty()) return;
  std::error_code failed;
  const std::filesystem::path absolute = std::filesystem::absolute(path, failed);
  if (failed) return;
  // Not lexically_normal(): ".." after a symbolic link means what the kernel says it does.
  std::filesystem::path tidy;
  for (const auto& part : absolute) {
    if (!part.empty() && part != ".") tidy /= part;
  }
  path = tidy;
}

// A job's first program has checked the file. A later one may lack a variable or be in another folder, or the
// file may be in the middle of an edit, and none of that may end the job.
Settings load_or_exit() {
  const Result<Settings> loaded = load(setting_variables(), !sys::JobMark::own());
  if (!loaded) {
    log_error("{}", loaded.error().message());
    _exit(kExitFailure);
  }
  return *loaded;
}

struct Snapshot {
  const Settings values;
  const Snapshot* const earlier;  // Kept, since any thread may still be reading it.
};

// The log and the fault points keep their own settings, since they can't call settings().
const Snapshot* put_in_force(const Snapshot* snapshot) {
  set_log_level(snapshot->values.log);
  sys::arm_fault(snapshot->values.fault.c_str());
  return snapshot;
}

std::atomic<const Snapshot*>& newest_snapshot() {
  static std::atomic<const Snapshot*> newest{put_in_force(new Snapshot{load_or_exit(), nullptr})};
  return newest;
}

}  // namespace

const Settings& settings() { return newest_snapshot().load()->values; }

Assignments setting_variables() {
  Assignments found;
  for (char** entry = environ; entry && *entry; ++entry) {
    if (std::string_view(*entry).starts_with("HKC_")) found.emplace_back(*entry);
  }
  return found;
}

Result<Settings> apply_settings(Settings base, const Assignments& assignments) {
  for (const std::string& assignment : assignments) {
    if (const Status assigned = assign(base, assignment); !assigned) return assigned.error();
  }
  if (base.levels.local != 0 && base.local_dir.empty()) {
    return error("HKC_LEVELS has a node-local level, but HKC_LOCAL_DIR is not set")
        .advise("set it to a folder on each node's own disk or memory, such as /dev/shm");
  }
  if (base.parities >= base.group_size) {
    return error("HKC_PARITIES is {}, which leaves no room for data in a group of {}", base.parities,
                 base.group_size)
        .advise("use fewer parities, or a greater HKC_GROUP_SIZE");
  }
  if (base.grace.count() != 0 && base.levels.local != 0 && base.levels.shared != 0) {
    return error("HKC_GRACE needs every checkpoint in HKC_DIR, where the last one goes")
        .advise("use HKC_LEVELS=shared, or no HKC_GRACE");
  }
  make_absolute(base.local_dir);
  make_absolute(base.dir);
  make_absolute(base.cache_dir);
  make_absolute(base.failed_trials_dir);
  return base;
}

Result<Settings> load_settings(const Assignments& assignments) { return load(assignments, true); }

void warn_of_unknown_settings(const Assignments& assignments) {
  for (const std::string& assignment : assignments) {
    const std::string_view name = split(assignment).first;
    if (find_setting(name) || name == kConfigVariable) continue;
    log_warning("{} is not a setting, and is ignored; 'hkc run --help' lists the settings", name);
  }
}

void replace_settings(const Settings& replacement) {
  newest_snapshot() = put_in_force(new Snapshot{replacement, newest_snapshot()});
}

}  // namespace hkc
