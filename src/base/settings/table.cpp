#include "src/base/settings/table.h"

#include <regex.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <initializer_list>
#include <optional>

#include "src/base/error.h"
#include "src/base/settings/values.h"

namespace hkc {
namespace {

template <auto field, auto parse>
bool into(std::string_view text, Settings& settings) {
  const auto value = parse(text);
  if (value) settings.*field = *value;
  return value.has_value();
}

// `words` are in the order of the enumerators.
template <class Enum>
bool choose(std::string_view text, Enum& field, std::initializer_list<std::string_view> words) {
  const auto* found = std::ranges::find(words, normalised(text));
  if (found != words.end()) field = static_cast<Enum>(found - words.begin());
  return found != words.end();
}

bool is_off(std::string_view text) { return normalised(text) == "none" || parse_switch(text) == false; }

std::string variable(const char* name) {
  const char* value = getenv(name);
  return value ? value : "";
}

// A site's file and `--dir=~/x` get no help from a shell.
std::optional<std::string> parse_path(std::string_view text) {
  text = trim(text);
  if (text != "~" && !text.starts_with("~/")) return std::string(text);
  if (variable("HOME").empty()) return std::nullopt;
  return variable("HOME") + std::string(text.substr(1));
}

// A folder, off, or auto: `own` under the folder that the variable `base` names, or else under `usual_base`.
std::optional<std::string> parse_xdg_folder(std::string_view text, const char* base,
                                            const std::string& usual_base, const char* own) {
  if (is_off(text)) return "";
  if (normalised(text) != "auto" && !parse_switch(text)) return parse_path(text);
  if (const std::string xdg = variable(base); xdg.starts_with('/')) return xdg + own;
  return parse_path(usual_base + own).value_or("");
}

std::optional<std::string> parse_cache(std::string_view text) {
  return parse_xdg_folder(text, "XDG_CACHE_HOME", "~/.cache", "/hkc");
}

std::optional<std::string> parse_failed_trials(std::string_view text) {
  return parse_xdg_folder(text, "XDG_STATE_HOME", "~/.local/state", "/hkc/failed-trials");
}

std::optional<std::vector<std::string>> parse_places(std::string_view text) {
  constexpr size_t kLongest = 4000;
  std::vector<std::string> places;
  if (normalised(text) == "none") return places;
  if (text.size() > kLongest || text.find('\n') != std::string_view::npos) return std::nullopt;
  for (size_t start = 0; start < text.size();) {
    const std::string_view item = text.substr(start, text.find(':', start) - start);
    start += item.size() + 1;
    if (trim(item).empty()) continue;
    const std::string sign = trim(item).starts_with('-') ? "-" : "";
    const std::optional<std::string> place = parse_path(trim(item).substr(sign.size()));
    if (!place || place->empty()) return std::nullopt;
    places.push_back(sign + *place);
  }
  return places;
}

// A path stands for its last part, which is all that the kernel keeps.
std::optional<std::string> parse_program_names(std::string_view text) {
  std::string names;
  if (normalised(text) == "none") return names;
  for (size_t start = 0; start < text.size();) {
    const std::string_view item = text.substr(start, text.find(',', start) - start);
    start += item.size() + 1;
    const std::string_view name = trim(item.substr(item.rfind('/') + 1));
    if (!name.empty()) names += fmt::format("{}{}", names.empty() ? "" : ",", name);
  }
  return names;
}

std::optional<int> parse_optional_signal(std::string_view text) {
  return is_off(text) ? 0 : parse_signal(text);
}

std::optional<std::chrono::milliseconds> parse_timeout(std::string_view text) {
  const auto timeout = parse_duration(text);
  return timeout && timeout->count() > 0 ? timeout : std::nullopt;
}

bool set_interval(std::string_view text, Settings& settings) {
  const bool automatic = normalised(text) == "auto";
  if (!into<&Settings::interval, parse_duration>(automatic ? "off" : text, settings)) return false;
  settings.auto_interval = automatic;
  return true;
}

std::optional<std::chrono::milliseconds> parse_mtbf(std::string_view text) {
  return normalised(text) == "auto" ? std::chrono::milliseconds(0) : parse_timeout(text);
}

// It becomes part of file names.
std::optional<std::string> parse_job(std::string_view text) {
  constexpr size_t kLongest = 100;
  const std::string word = normalised(text);
  if (word == "auto") return "";
  const bool plain = word.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789._+-") == std::string::npos;
  if (!plain || word.size() > kLongest || word.starts_with('.') || word.starts_with('-')) return std::nullopt;
  return std::string(trim(text));
}

std::optional<std::string> parse_pattern(std::string_view text) {
  if (normalised(text) == "none") return "";
  std::string pattern(trim(text));
  regex_t compiled;
  if (regcomp(&compiled, pattern.c_str(), REG_EXTENDED | REG_NOSUB) != 0) return std::nullopt;
  regfree(&compiled);
  return pattern;
}

std::optional<std::string> parse_shell_command(std::string_view text) {
  const std::string word = normalised(text);
  if (word == "none" || parse_switch(word) == false) return "";
  // Whoever writes one of these takes the setting for a switch. `true` is a notice at once, as it says.
  if (word != "true" && parse_switch(word)) return std::nullopt;
  return std::string(trim(text));
}

std::optional<Compression> parse_compression(std::string_view text) {
  if (normalised(text) == "auto") return Compression{};
  if (is_off(text)) return Compression{Compression::Mode::none};
  const std::optional<unsigned> level = parse_count(text);
  if (!level || *level > 19) return std::nullopt;
  return Compression{Compression::Mode::fixed, static_cast<int>(*level)};
}

std::optional<unsigned> parse_deltas(std::string_view text) {
  const std::optional<unsigned> count = is_off(text) ? 0 : parse_count(text);
  return count && *count <= 100 ? count : std::nullopt;
}

std::optional<Levels> parse_levels(std::string_view text) {
  constexpr std::array<std::string_view, 4> kNames{"local", "partner", "parity", "shared"};
  std::array<unsigned, kNames.size()> every{};
  for (size_t start = 0; start <= text.size();) {
    const std::string_view item = text.substr(start, text.find(',', start) - start);
    start += item.size() + 1;
    const size_t colon = item.find(':');
    const size_t level = std::ranges::find(kNames, normalised(item.substr(0, colon))) - kNames.begin();
    if (level == kNames.size() || every[level] != 0) return std::nullopt;
    every[level] = colon == std::string_view::npos ? 1 : parse_count(item.substr(colon + 1)).value_or(0);
    if (every[level] == 0) return std::nullopt;
  }
  Levels levels{every[0], every[1], every[2], every[3]};
  if (levels.local == 0 && (levels.partner != 0 || levels.parity != 0)) levels.local = 1;
  // Every checkpoint is written somewhere.
  if ((levels.local != 0 ? levels.local : levels.shared) != 1) return std::nullopt;
  return levels;
}

std::optional<std::string> parse_local_dir(std::string_view text) {
  return normalised(text) == "none" ? "" : parse_path(text);
}

bool parse_local_keep(std::string_view text, Settings& to) {
  to.local_keep = parse_count(text);
  return to.local_keep || normalised(text) == "auto";
}

// It becomes part of a folder's name.
std::optional<std::string> parse_node(std::string_view text) {
  const std::string word = normalised(text);
  if (word.size() > 64 ||
      word.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789._-") != std::string::npos)
    return std::nullopt;
  return word == "auto" ? "" : word;
}

std::optional<std::string> parse_hosts(std::string_view text) {
  const std::string word = normalised(text);
  if (word == "none") return "";
  const std::string listed = "," + word + ",";
  if (word.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789._-,") != std::string::npos ||
      listed.find(",,") != std::string::npos || listed.find(",-") != std::string::npos)
    return std::nullopt;
  return std::string(trim(text));
}

template <unsigned least, unsigned most>
std::optional<unsigned> parse_between(std::string_view text) {
  const std::optional<unsigned> count = parse_count(text);
  return count && *count >= least && *count <= most ? count : std::nullopt;
}

std::optional<uint64_t> parse_rate(std::string_view text) {
  std::string word = normalised(text);
  if (word.ends_with("/s")) word.resize(word.size() - 2);
  return parse_size(word);
}

std::optional<std::string> parse_fault(std::string_view text) {
  std::string word = normalised(text);
  if (is_off(word)) return "";
  if (word.ends_with(":error") || word.ends_with(":kill")) return word;
  return std::nullopt;
}

constexpr std::string_view kSwitch = "1, true, yes, on, 0, false, no or off";

constexpr SettingSpec kTable[] = {
    {"HKC_DIR", "FOLDER", "./hkc-images", "a folder", "Where images go", into<&Settings::dir, parse_path>},
    {"HKC_SIGNAL", "SIGNAL", "USR1",
     "USR1, USR2, HUP, INT, QUIT, ALRM, TERM, URG, XCPU, PWR, WINCH, RTMIN to RTMIN+20, or its number",
     "The signal that asks for a checkpoint", into<&Settings::signal, parse_signal>},
    {"HKC_INTERVAL", "TIME", "off", "a time such as 90, 90s, 30m, 1h30m or 01:30:00, auto, or off",
     "Time from the end of one checkpoint to the start of the next", set_interval},
    {"HKC_MTBF", "TIME", "auto", "a time above 0, such as 12h or 3d, or auto",
     "The job's mean time between failures, for HKC_INTERVAL=auto; auto estimates it from the failure log",
     into<&Settings::mtbf, parse_mtbf>},
    {"HKC_JOB", "NAME", "auto", "up to 100 letters, digits and ._+- that start with neither . nor -, or auto",
     "The name by which --resume finds a job's images; auto makes one from the command, its folder and "
     "Slurm's ids",
     into<&Settings::job, parse_job>},
    {"HKC_KEEP", "COUNT", "3", "a whole number", "Images of this run to keep; 0 keeps all",
     into<&Settings::keep, parse_count>},
    {"HKC_MAX_BYTES", "SIZE", "none", "a size such as 500M, 200G or 1.5T, or none",
     "The room that this run's images may take", into<&Settings::max_bytes, parse_size>},
    {"HKC_HISTORY_LIMIT", "SIZE", "16G", "a size such as 500M, 200G or 1.5T, or none",
     "The room for the old contents of files that the program changes",
     into<&Settings::history_limit, parse_size>},
    {"HKC_LEAVE_ALONE", "PLACES", "none",
     "paths or names with colons between them, such as /data/db:*.lock:-.git, or none",
     "More places whose changes a restart does not undo; a minus removes a place",
     into<&Settings::leave_alone, parse_places>},
    {"HKC_CARRY_LIMIT", "SIZE", "256M", "a size such as 64M or 2G, or none to carry nothing",
     "The room in each image for the job's temporary files, small inputs and printed output",
     into<&Settings::carry_limit, parse_size>},
    {"HKC_EXIT", "", "0", kSwitch, "Exit with status 75 once a requested image is safe",
     into<&Settings::exit, parse_switch>},
    {"HKC_EXIT_SIGNAL", "SIGNAL", "none", "a signal as for HKC_SIGNAL, such as TERM, or none",
     "On this signal, checkpoint and exit with status 75",
     into<&Settings::exit_signal, parse_optional_signal>},
    {"HKC_EXIT_IMAGE", "KIND", "delta", "delta or full",
     "On a notice, write only what has changed since the run's newest image, or everything",
     [](std::string_view text, Settings& to) { return choose(text, to.exit_image, {"delta", "full"}); }},
    {"HKC_GRACE", "TIME", "off", "a time such as 30s or 2m, or off",
     "The time from a notice to the kill; hkc checkpoints often enough for the last one to fit",
     into<&Settings::grace, parse_duration>},
    {"HKC_WATCH", "COMMAND", "none", "a command for sh, or none",
     "Run this again and again; once it succeeds, checkpoint and exit with status 75",
     into<&Settings::watch, parse_shell_command>},
    {"HKC_SUSPEND_AT_EXIT", "", "0", kSwitch,
     "Once the driver has restored the program, suspend it when it exits, and skip its earlier exit handlers",
     into<&Settings::suspend_at_exit, parse_switch>},
    {"HKC_REHEARSE", "", "0", kSwitch, "Take a trial checkpoint once the job is in its stride, and verify it",
     into<&Settings::rehearse, parse_switch>},
    {"HKC_FREEZE", "MODE", "inflight", "inflight, cta or drain",
     "Stop kernels in flight, let running CTAs finish, or let kernels finish",
     [](std::string_view text, Settings& to) {
       return choose(text, to.freeze, {"inflight", "cta", "drain"});
     }},
    {"HKC_TIER_P", "", "0", kSwitch, "Also stop in flight in kernels that wait, and in more divergent loops",
     into<&Settings::tier_p, parse_switch>},
    {"HKC_FAILED_TRIALS", "FOLDER", "auto", "a folder, auto or off",
     "Where hkc doctor records the ways of freezing that gave a wrong result, which then stay off; auto is "
     "hkc/failed-trials under XDG_STATE_HOME or ~/.local/state",
     into<&Settings::failed_trials_dir, parse_failed_trials>},
    {"HKC_SKIP", "REGEX", "none", "a POSIX extended regular expression, or none",
     "Kernels to leave unrewritten", into<&Settings::skip, parse_pattern>},
    {"HKC_COMPILE", "WHEN", "lazy", "lazy or eager",
     "Build a kernel's variants at its first launch, or when its module loads",
     [](std::string_view text, Settings& to) { return choose(text, to.compile, {"lazy", "eager"}); }},
    {"HKC_CACHE", "FOLDER", "auto", "a folder, auto or off",
     "Where hkc keeps the PTX of cubins, and what it has learnt from compiling variants; auto is hkc under "
     "XDG_CACHE_HOME or ~/.cache",
     into<&Settings::cache_dir, parse_cache>},
    {"HKC_TIMEOUT", "TIME", "5m", "a time above 0, such as 90, 90s, 30m, 1h30m or 01:30:00",
     "Give up a checkpoint that can't bring the device to rest in this time",
     into<&Settings::timeout, parse_timeout>},
    {"HKC_PATIENCE", "TIME", "10s", "a time, such as 0, 10s or 2m",
     "Try a checkpoint again for this long while an obstacle may pass",
     into<&Settings::patience, parse_duration>},
    {"HKC_EXPENDABLE", "NAMES", "none", "programs' names with commas between them, or none",
     "Helpers that are not saved, and come back as having exited",
     into<&Settings::expendable, parse_program_names>},
    {"HKC_STEPS", "", "1", kSwitch, "Under --resume, save a script together with its mpirun and srun steps",
     into<&Settings::steps, parse_switch>},
    {"HKC_SPARES", "HOSTS", "none", "hosts' names with commas between them, or none",
     "Hosts that --supervise puts in the place of lost ones", into<&Settings::spares, parse_hosts>},
    {"HKC_COMPRESS", "LEVEL", "auto", "auto, none or a zstd level from 1 to 19",
     "Compression of images; auto compresses only while that saves time",
     into<&Settings::compress, parse_compression>},
    {"HKC_INCREMENTAL", "COUNT", "0", "a whole number up to 100", "Deltas between two full images",
     into<&Settings::incremental, parse_deltas>},
    {"HKC_LEVELS", "LEVELS", "shared",
     "a list such as local:1,partner:2,parity:4,shared:8, in which local, or shared alone, has 1",
     "Storage levels, each with every how many checkpoints it gets one",
     into<&Settings::levels, parse_levels>},
    {"HKC_LOCAL_DIR", "FOLDER", "none", "a folder, or none",
     "Each node's own storage, for the levels local, partner and parity",
     into<&Settings::local_dir, parse_local_dir>},
    {"HKC_LOCAL_KEEP", "COUNT", "auto", "a whole number, or auto",
     "Checkpoints to keep in node-local storage; auto is HKC_KEEP", parse_local_keep},
    {"HKC_NODE", "NAME", "auto", "up to 64 letters, digits, dots, hyphens and underscores, or auto",
     "The name shared by the ranks that lose their storage together; auto is the host's",
     into<&Settings::node, parse_node>},
    {"HKC_GROUP_SIZE", "COUNT", "8", "a whole number from 2 to 32", "Nodes in a parity group",
     into<&Settings::group_size, parse_between<2, 32>>},
    {"HKC_PARITIES", "COUNT", "1", "a whole number from 1 to 31, below HKC_GROUP_SIZE",
     "Lost nodes that a parity group survives", into<&Settings::parities, parse_between<1, 31>>},
    {"HKC_FLUSH_RATE", "SIZE", "none", "a size such as 200M or 1.5G/s, or none",
     "Bytes a second that each node may copy to the shared level", into<&Settings::flush_rate, parse_rate>},
    {"HKC_DATA_PATH", "PATH", "driver", "driver or direct", "Who copies device memory: the driver or hkc",
     [](std::string_view text, Settings& to) { return choose(text, to.data_path, {"driver", "direct"}); }},
    {"HKC_MANAGED", "POLICY", "refuse", "refuse or host",
     "Refuse checkpoints while managed memory exists, or serve it from pinned memory",
     [](std::string_view text, Settings& to) { return choose(text, to.managed, {"refuse", "host"}); }},
    {"HKC_SOCKETS", "POLICY", "refuse", "refuse or reset",
     "Refuse checkpoints while a socket leads out of the job, or restore it as closed by the peer",
     [](std::string_view text, Settings& to) { return choose(text, to.sockets, {"refuse", "reset"}); }},
    {"HKC_IO_URING", "", "0", kSwitch, "Let the program use io_uring; an open ring refuses checkpoints",
     into<&Settings::io_uring, parse_switch>},
    {"HKC_COLLECTIVES", "WHICH", "auto", "auto, fast, own or open-mpi",
     "Which MPI collectives Open MPI's own algorithms carry out; with fast and open-mpi, rounding depends on "
     "the hosts",
     [](std::string_view text, Settings& to) {
       return choose(text, to.collectives, {"auto", "fast", "own", "open-mpi"});
     }},
    {"HKC_LOG", "LEVEL", "info", "error, info or debug", "How much hkc writes to stderr",
     [](std::string_view text, Settings& to) { return choose(text, to.log, {"error", "info", "debug"}); }},
    {"HKC_FAULT", "FAULT", "none", "POINT:error, POINT:kill or none",
     "For tests: fail or die at a named fault point", into<&Settings::fault, parse_fault>},
};

}  // namespace

std::string SettingSpec::flag() const {
  std::string text = "--" + normalised(name.substr(name.find('_') + 1));
  std::ranges::replace(text, '_', '-');
  return text;
}

std::span<const SettingSpec> setting_table() { return kTable; }

}  // namespace hkc
