#include "src/base/settings/settings.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <filesystem>

#include "src/base/directory.h"
#include "src/base/file.h"
#include "src/base/settings/table.h"
#include "src/base/settings/values.h"
#include "src/sys/fault.h"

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

Status apply_site_line(Settings& settings, std::string_view line) {
  if (line.empty() || line.starts_with('#')) return {};
  auto [name, value] = split(line);
  if (!find_setting(name) || name == line) {
    return error("'{}' does not set a setting", line).advise("write lines such as HKC_KEEP=5");
  }
  if (value.size() >= 2 && value.front() == value.back() && (value[0] == '"' || value[0] == '\'')) {
    value = value.substr(1, value.size() - 2);
  }
  return assign(settings, fmt::format("{}={}", name, value));
}

Status apply_site_file(Settings& settings, const std::string& path) {
  const Result<std::string> text = read_file(path);
  if (!text) return text.error();
  std::string_view rest = *text;
  for (int number = 1; !rest.empty(); ++number) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(rest.size(), line.size() + 1));
    if (const Status applied = apply_site_line(settings, trim(line)); !applied) {
      return applied.error().within(fmt::format("{}:{}", path, number));
    }
  }
  return {};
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

Settings load_or_exit() {
  const Result<Settings> loaded = load_settings(setting_variables());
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
  make_absolute(base.local_dir);
  make_absolute(base.dir);
  make_absolute(base.cache_dir);
  make_absolute(base.failed_trials_dir);
  return base;
}

Result<Settings> load_settings(const Assignments& assignments) {
  Settings defaults;
  for (const SettingSpec& spec : setting_table()) spec.parse(spec.fallback, defaults);
  if (const std::string path = site_file(assignments); !path.empty()) {
    if (const Status applied = apply_site_file(defaults, path); !applied) return applied.error();
  }
  return apply_settings(defaults, assignments);
}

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
