#include "src/jobs/launch/launcher.h"

#include <algorithm>
#include <array>
#include <optional>

#include "src/sys/steps/names.h"

namespace hkc::jobs {
namespace {

// Common options, by the number of values that follow them. Each name stands between spaces, without dashes.
using OptionTable = std::array<std::string_view, 3>;

constexpr OptionTable kOpenMpi{
    " allow-run-as-root oversubscribe nooversubscribe use-hwthread-cpus report-bindings display-map "
    "tag-output "
    "timestamp-output merge-stderr-to-stdout pernode q quiet v verbose display-allocation display-topo "
    "nolocal "
    "bynode byslot bycore bind-to-core bind-to-socket noprefix leave-session-attached debug-daemons xml s "
    "preload-binary report-state-on-timeout get-stack-traces ",
    " n np c N npernode npersocket H host hostfile machinefile rf rankfile map-by rank-by bind-to cpu-set "
    "cpu-list x wd wdir path prefix stdin output-filename timeout tune default-hostfile cpus-per-proc "
    "cpus-per-rank ppr am launch-agent output display app xml-file xterm ",
    " mca gmca pmixmca prtemca "};
constexpr OptionTable kSrun{
    " l label u unbuffered K kill-on-bad-exit O overcommit overlap exact exclusive Q quiet v verbose k "
    "no-kill "
    "s oversubscribe E preserve-env X disable-status contiguous use-min-nodes spread-job propagate pty "
    "multi-prog bcast I immediate quit-on-interrupt whole ",
    " n ntasks N nodes c cpus-per-task G gpus gpus-per-task gpus-per-node gres ntasks-per-node mpi mem "
    "cpu-bind "
    "cpu_bind gpu-bind m distribution w nodelist p partition A account t time o output e error J job-name "
    "i input D chdir x exclude r relative C constraint q qos W wait export hint mem-per-cpu mem-per-gpu "
    "mem-bind cpus-per-gpu ntasks-per-core ntasks-per-socket ntasks-per-gpu threads-per-core gres-flags "
    "cpu-freq gpu-freq jobid network reservation open-mode task-prolog task-epilog ",
    ""};

std::string_view base_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

const OptionTable* options_of(std::string_view launcher) {
  const sys::Launcher kind = sys::launcher_named(launcher);
  return kind == sys::Launcher::mpirun ? &kOpenMpi : kind == sys::Launcher::srun ? &kSrun : nullptr;
}

// As in -n4, and for srun in -pdebug too.
bool has_joined_letter(std::string_view option, const OptionTable& table) {
  if (option.size() <= 2 || option[1] == '-') return false;
  return (option[2] >= '0' && option[2] <= '9') ||
         (&table == &kSrun && table[1].find(fmt::format(" {} ", option[1])) != std::string_view::npos);
}

std::optional<size_t> values_after(std::string_view option, const OptionTable& table) {
  const bool joined = option.starts_with("--") ? option.find('=') != std::string_view::npos
                                               : has_joined_letter(option, table);
  if (joined || option == "--") return 0;
  const std::string name = fmt::format(" {} ", option.substr(option.starts_with("--") ? 2 : 1));
  for (size_t count = 0; count < table.size(); ++count) {
    if (table[count].find(name) != std::string_view::npos) return count;
  }
  return std::nullopt;
}

}  // namespace

bool LauncherOption::is_one_of(std::string_view names) const {
  return fmt::format(" {} ", names).find(" " + name + " ") != std::string::npos;
}

std::vector<LauncherOption> options_in(const std::vector<std::string>& launcher) {
  std::vector<LauncherOption> options;
  const OptionTable* table = launcher.empty() ? nullptr : options_of(launcher[0]);
  for (ptrdiff_t at = 1; table != nullptr && at < std::ssize(launcher); ++at) {
    const std::string& word = launcher[at];
    if (!word.starts_with('-')) {
      if (!options.empty()) options.back() = {options.back().name, word, options.back().begin, at + 1};
    } else if (has_joined_letter(word, *table)) {
      options.push_back({word.substr(1, 1), word.substr(2), at, at + 1});
    } else {
      const size_t start = word.starts_with("--") ? 2 : 1;
      const size_t end = std::min(word.find('='), word.size());
      options.push_back(
          {word.substr(start, end - start), word.substr(std::min(end + 1, word.size())), at, at + 1});
    }
  }
  return options;
}

bool is_hkc_run(const std::vector<std::string>& command, size_t at) {
  return at + 1 < command.size() && base_name(command[at]) == "hkc" && command[at + 1] == "run";
}

Result<size_t> launcher_length(const std::vector<std::string>& command) {
  const OptionTable* table = options_of(command[0]);
  if (!table) return size_t{0};
  if (std::ranges::count(command, ":") != 0)
    return error("can't restart a job of several programs, joined by ':'").advise("start one program");
  for (size_t at = 1; at < command.size(); ++at) {
    if (is_hkc_run(command, at)) return at;
  }
  size_t at = 1;
  while (at < command.size() && command[at].starts_with('-')) {
    const std::optional<size_t> values = values_after(command[at], *table);
    if (!values) {
      return error("can't tell where the options of {} end, since {} is unknown to hkc", command[0],
                   command[at])
          .advise("put 'hkc run --' in front of the program");
    }
    at += 1 + *values;
  }
  if (at >= command.size()) return error("{} is given no program", command[0]);
  return at;
}

}  // namespace hkc::jobs
