#include "src/jobs/launch/spares.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <sstream>

#include "src/base/file.h"
#include "src/base/log.h"
#include "src/jobs/launch/launcher.h"
#include "src/sys/steps/names.h"

namespace hkc::jobs {
namespace {

using Rename = std::function<std::string(const std::string&)>;

constexpr std::chrono::seconds kLongestProbe(30);

bool is_srun(const Spares::Words& launcher) {
  return sys::launcher_named(launcher[0]) == sys::Launcher::srun;
}

std::string with_commas(const Spares::Words& words) {
  std::string text;
  for (const std::string& word : words) text += (text.empty() ? "" : ",") + word;
  return text;
}

// As in "a:2,b:2".
std::string rename_in_list(const std::string& list, const Rename& rename) {
  Spares::Words items;
  std::istringstream text(list);
  for (std::string item; std::getline(text, item, ',');) {
    const size_t end = std::min(item.find(':'), item.size());
    items.push_back(rename(item.substr(0, end)) + item.substr(end));
  }
  return with_commas(items);
}

// Each line starts with a host, as in "user@a slots=2".
std::string rename_in_file(const std::string& contents, const Rename& rename) {
  std::string renamed;
  std::istringstream lines(contents);
  for (std::string line; std::getline(lines, line);) {
    size_t start = std::min(line.find_first_not_of(" \t"), line.size());
    const size_t end = std::min(line.find_first_of(" \t:#\r", start), line.size());
    if (const size_t at = line.find('@', start); at < end) start = at + 1;
    if (start != end)
      line.replace(start, end - start, rename_in_list(line.substr(start, end - start), rename));
    renamed += line + '\n';
  }
  return renamed;
}

// Calls `rename` for every host that the options name. `store` gives the path of a host file that has
// changed.
Spares::Words rename_hosts(Spares::Words launcher, const std::string& folder, const Rename& rename,
                           const Rename& store) {
  for (const LauncherOption& option : options_in(launcher)) {
    const bool names_hosts = is_srun(launcher) ? option.is_one_of("w nodelist") : option.is_one_of("H host");
    const bool names_file = is_srun(launcher) ? names_hosts && option.value.find('/') != std::string::npos
                                              : option.is_one_of("hostfile machinefile default-hostfile");
    std::string value = option.value;
    if (names_file) {
      const Result<std::string> contents = read_file(std::filesystem::path(folder) / value);
      if (!contents) continue;
      const std::string renamed = rename_in_file(*contents, rename);
      if (renamed != rename_in_file(*contents, std::identity())) value = store(renamed);
    } else if (names_hosts) {
      value = rename_in_list(value, rename);
    }
    std::string& word = launcher[option.end - 1];
    word.replace(word.size() - option.value.size(), option.value.size(), value);
  }
  return launcher;
}

// The signals are blocked, and stay pending for the supervisor.
bool is_asked_to_stop() {
  sigset_t pending;
  sigpending(&pending);
  return sigismember(&pending, SIGTERM) == 1 || sigismember(&pending, SIGINT) == 1;
}

}  // namespace

Spares::Spares(const Settings& settings, bool is_supervised)
    : settings_(settings), is_named_(is_supervised && !settings.spares.empty()) {
  if (is_named_)
    rename_in_list(settings.spares, [&](const std::string& host) { return left_.emplace_back(host); });
}

Spares::~Spares() {
  for (const auto& [contents, path] : host_files_) unlink(path.c_str());
}

Spares::Words Spares::hosts_of(const Words& launcher, const std::string& folder) {
  Words hosts;
  const auto note = [&](const std::string& host) {
    if (std::ranges::count(hosts, host) == 0) hosts.push_back(host);
    return host;
  };
  rename_hosts(launcher, folder, note, std::identity());
  // Ranges, and Open MPI's exclusions and places in an allocation.
  const auto is_pattern = [](const std::string& host) {
    return host.find_first_of("[]!^+") != std::string::npos;
  };
  return std::ranges::any_of(hosts, is_pattern) ? Words() : hosts;
}

std::string Spares::present_name(std::string host) const {
  for (auto found = replacements_.end(); (found = replacements_.find(host)) != replacements_.end();)
    host = found->second;
  return host;
}

Spares::Words Spares::apply(const Words& launcher, const std::string& folder) {
  if (replacements_.empty()) return launcher;
  const auto store = [&](const std::string& contents) {
    const auto [file, is_new] = host_files_.try_emplace(
        contents, fmt::format("{}/.{}.hosts-{}", settings_.dir, settings_.job, host_files_.size()));
    if (is_new) write_file(file->second, contents).value();
    return file->second;
  };
  return rename_hosts(launcher, folder, [&](const std::string& host) { return present_name(host); }, store);
}

std::string Spares::replace_lost(const Words& launcher, const std::string& folder, const Execute& execute) {
  if (!is_named_) return "";
  Words hosts = hosts_of(launcher, folder);
  for (std::string& host : hosts) host = present_name(host);
  std::erase_if(left_, [&](const std::string& spare) { return std::ranges::count(hosts, spare) != 0; });
  Words replaced;
  for (const std::string& lost : find_lost(launcher, hosts, execute)) {
    // A spare that is out of reach now stays one.
    const auto spare = std::ranges::find_if(
        left_, [&](const std::string& each) { return reaches(launcher, {each}, execute); });
    if (is_asked_to_stop()) break;
    if (spare == left_.end()) {
      log_warning("the host {} is lost, and HKC_SPARES has no other that can be reached", printable(lost));
      break;
    }
    log_info("the host {} is lost; {} takes its place", printable(lost), *spare);
    replacements_[lost] = *spare;
    replaced.push_back(lost);
    left_.erase(spare);
  }
  return replaced.empty()
             ? ""
             : fmt::format("the host{} {}", replaced.size() == 1 ? "" : "s", with_commas(replaced));
}

// By halves, so that a large job needs few probes.
Spares::Words Spares::find_lost(const Words& launcher, const Words& hosts, const Execute& execute) const {
  if (hosts.empty() || is_asked_to_stop() || reaches(launcher, hosts, execute)) return {};
  if (hosts.size() == 1) return hosts;
  const auto middle = hosts.begin() + std::ssize(hosts) / 2;
  Words lost = find_lost(launcher, {hosts.begin(), middle}, execute);
  std::ranges::copy(find_lost(launcher, {middle, hosts.end()}, execute), back_inserter(lost));
  return lost;
}

bool Spares::reaches(const Words& launcher, const Words& hosts, const Execute& execute) const {
  Words probe{launcher[0]};
  for (const LauncherOption& option : options_in(launcher)) {
    if (option.is_one_of("mca gmca pmixmca prtemca prefix tune am launch-agent allow-run-as-root jobid"))
      probe.insert(probe.end(), launcher.begin() + option.begin, launcher.begin() + option.end);
  }
  const std::string count = std::to_string(hosts.size());
  const Words placement = is_srun(launcher)
                              ? Words{"--overlap", "--mpi=none", "-N", count, "-w"}
                              : Words{"--oversubscribe", "--map-by", "node", "--bind-to", "none", "-H"};
  std::ranges::copy(placement, back_inserter(probe));
  probe.insert(probe.end(), {with_commas(hosts), "-n", count, "true"});

  const pid_t child = fork();
  if (child < 0) fail(os_error("can't start a process"));
  if (child == 0) {
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    const int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) dup2(nothing, fd);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, nullptr);
    static_cast<void>(attempt([&] { execute(probe); }));
    _exit(kExitFailure);
  }
  setpgid(child, child);
  const auto deadline = std::chrono::steady_clock::now() +
                        std::min<std::chrono::milliseconds>(settings_.timeout, kLongestProbe);
  int status = 0;
  for (; waitpid(child, &status, WNOHANG) == 0; usleep(10'000)) {
    if (std::chrono::steady_clock::now() > deadline || is_asked_to_stop()) kill(-child, SIGKILL);
  }
  return status == 0;
}

}  // namespace hkc::jobs
