// hkc run: sets up the preload and the settings, and becomes the program.
#include "tools/hkc/run/run.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <cstring>
#include <sstream>

#include "src/base/directory.h"
#include "src/base/file.h"
#include "src/base/log.h"
#include "src/base/process/launcher.h"
#include "src/base/settings/table.h"
#include "src/base/settings/values.h"
#include "src/control/protocol.h"
#include "src/history/moves/moves.h"
#include "src/host/stopped/self/outset.h"
#include "src/jobs/journal.h"
#include "src/jobs/launch/made_up_name.h"
#include "src/jobs/name.h"
#include "src/jobs/steps/protocol.h"
#include "src/ranks/libraries.h"
#include "src/sys/messages/launchers_stderr.h"
#include "src/sys/steps/names.h"
#include "tools/hkc/commands.h"
#include "tools/hkc/run/help_groups.h"
#include "tools/hkc/run/program_file.h"
#include "tools/hkc/run/vote_flags.h"

namespace hkc::cli {
namespace {

void prepend(const char* variable, const std::string& entry) {
  const char* old = getenv(variable);
  setenv(variable, (old && *old ? entry + ":" + old : entry).c_str(), 1);
}

// The folder under the install prefix that holds `file`.
std::string library_folder(const std::string& relative, const std::string& file) {
  std::string folder = install_prefix() + "/" + relative;
  if (access((folder + "/" + file).c_str(), R_OK) != 0) {
    fail(
        os_error("can't find {}/{}", folder, file).advise("build or install hkc whole, with lib beside bin"));
  }
  if (folder.find_first_of(":;") != std::string::npos) {
    fail(error("the loader can't use {}", folder).advise("install hkc under a path without ':' or ';'"));
  }
  return folder;
}

void preload(const std::string& relative, const std::string& file) {
  const std::string folder = library_folder(relative, file);
  // A space separates entries of LD_PRELOAD, but not of LD_LIBRARY_PATH.
  const bool has_space = folder.find(' ') != std::string::npos;
  if (has_space) prepend("LD_LIBRARY_PATH", folder);
  prepend("LD_PRELOAD", has_space ? file : folder + "/" + file);
}

// Under a launcher, a script or an interpreter may come to load libmpi too.
void preload_mpi_stand_in(const std::string& program) {
  const ranks::Imports imports = ProgramFile::read(program).imports;
  imports.check_bindings(program).value();
  const std::string folder(ranks::kStandInFolder);
  const std::string file(ranks::kMpiLibrary);
  const bool is_built = access(fmt::format("{}/{}/{}", install_prefix(), folder, file).c_str(), R_OK) == 0;
  if (imports.needs_open_mpi() && !is_built) {
    fail(error("{} uses MPI, and this hkc was built without it", program)
             .advise("build hkc again with Open MPI's mpicc in PATH"));
  }
  if (!is_built || !(imports.needs_open_mpi() || launcher_place())) return;
  preload(folder, std::string(ranks::kFortranLibrary));
  preload(folder, file);
}

// Slurm's PMIx plugin leaves its own TCP listener open in every task, and no two could bind it again.
void close_slurms_listener() {
  if (!getenv("SLURM_STEP_ID") || !getenv("PMIX_RANK")) return;
  for (const std::string& name : list_directory("/proc/self/fd").value()) {
    const int fd = std::stoi(name);
    const auto option = [&](int which) {
      int value = 0;
      socklen_t size = sizeof value;
      return getsockopt(fd, SOL_SOCKET, which, &value, &size) == 0 ? value : 0;
    };
    if (option(SO_ACCEPTCONN) != 0 && option(SO_PROTOCOL) == IPPROTO_TCP) close(fd);
  }
}

// Empty if it is not in PATH.
std::string search_program(const std::string& name) {
  if (name.find('/') != std::string::npos) return name;
  const char* path = getenv("PATH");
  std::istringstream folders(path ? path : "/usr/bin:/bin");
  for (std::string folder; std::getline(folders, folder, ':');) {
    std::string candidate = (folder.empty() ? "." : folder) + "/" + name;
    struct stat status{};
    if (stat(candidate.c_str(), &status) == 0 && S_ISREG(status.st_mode) &&
        access(candidate.c_str(), X_OK) == 0)
      return candidate;
  }
  return "";
}

std::string find_program(const std::string& name) {
  if (std::string path = search_program(name); !path.empty()) return path;
  fail(
      error("can't run {}: it is not in PATH", name).advise("for a program in this folder, write ./" + name));
}

// Otherwise the program would run for hours, and then die of the first request.
void check_takes_preload(const std::string& path) {
  const Result<Fd> file = open_file(path, O_RDONLY | O_NONBLOCK);
  struct stat status{};
  if (!file || fstat(file->get(), &status) != 0) return;
  if (((status.st_mode & S_ISUID) && status.st_uid != getuid()) ||
      ((status.st_mode & S_ISGID) && status.st_gid != getgid())) {
    fail(error("{} is set-user-ID or set-group-ID, so the loader ignores LD_PRELOAD", path)
             .advise("run a plain copy of it"));
  }
  const ProgramFile program = ProgramFile::read(path);
  if (program.is_go && program.imports.libraries.empty()) {
    fail(error("{} is a Go program that is not linked with libc, so libhkc.so can't run in it", path)
             .advise("build it with CGO_ENABLED=1 go build -ldflags=-linkmode=external"));
  }
  if (program.is_static) {
    fail(error("{} is linked statically, so libhkc.so can't be loaded into it", path)
             .advise("link it without -static"));
  }
}

// Until libhkc.so has installed its handler, which unblocks it, the signal would kill the program.
void hold_signal(int number) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, number);
  sigprocmask(SIG_BLOCK, &signals, nullptr);
}

// Until the program has libhkc.so, which then holds the lock. A name that was made up is left unclaimed, so
// that one command can run twice at once.
Fd claim_named_job(const Settings& settings) {
  if (settings.job == jobs::environment_value(jobs::kDerivedJobVariable) ||
      settings.job == jobs::environment_value(kClaimedJobVariable) || jobs::this_task().rank != 0)
    return {};
  setenv(kClaimedJobVariable, settings.job.c_str(), 1);
  make_folder(settings.dir).value();
  return jobs::Journal(settings.dir, settings.job).claim().value();
}

bool resumes(const Arguments& arguments) {
  return is_on(arguments, "--resume") || is_on(arguments, "--supervise") || is_on(arguments, "--fresh");
}

// For a task of a script's step, whose settings are in place. The script did not ask for `hkc run`, so a
// program that it would refuse runs all the same. The shell's exec then has the file history watch that
// program.
[[noreturn]] void become_task(std::vector<std::string> command, const std::string& socket_name) {
  setenv(sys::kTaskVariable, socket_name.c_str(), 1);
  unsetenv(jobs::steps::kNewTaskVariable);
  history::inherit_moves(jobs::environment_value("_HKC_MOVES"));
  history::PathBuffer moved;
  if (command[0].starts_with('/')) command[0] = std::string(history::follow_moves(command[0].c_str(), moved));
  // Launchers look in the working directory too.
  if (search_program(command[0]).empty() && access(command[0].c_str(), X_OK) == 0) command[0].insert(0, "./");
  const std::string preloads = jobs::environment_value("LD_PRELOAD");
  const Status became = attempt([&] { become_program(command); });
  log_debug("{}", became.error().what);
  setenv("LD_PRELOAD", preloads.c_str(), 1);
  preload("lib", "libhkc.so");
  command.insert(command.begin(), {"sh", "-c", R"(exec "$0" "$@")"});
  execute("/bin/sh", command);
}

int run(const Arguments& arguments) {
  if (const std::string name = jobs::environment_value(jobs::steps::kNewTaskVariable); !name.empty())
    become_task(arguments.program, name);
  if (!is_on(arguments, "--supervise") && (arguments.has("--retries") || arguments.has("--backoff")))
    fail(error("--retries and --backoff need --supervise"));
  if (read_vote_rule(arguments, is_on(arguments, "--supervise")) || resumes(arguments)) run_as_job(arguments);
  if (arguments.has("--files") || arguments.has("--map"))
    fail(error("--files and --map need --resume or --supervise"));
  const Settings settings = export_settings(arguments).settings;
  hold_signal(settings.signal);
  // Only a supervisor's ranks share its history.
  if (!launcher_place() || settings.job != jobs::environment_value(kClaimedJobVariable))
    unsetenv(jobs::kStartHistoryVariable);
  const Fd lock = claim_named_job(settings);
  become_program(arguments.program);
}

}  // namespace

bool is_on(const Arguments& arguments, const std::string& flag) {
  const std::optional<bool> on = arguments.has(flag) ? parse_switch(arguments[flag]) : false;
  if (!on) fail(error("bad value '{}' for {}", arguments[flag], flag).advise("give it no value"));
  return *on;
}

NamedJob export_settings(const Arguments& arguments, std::vector<jobs::Move> maps, bool has_launcher) {
  if (jobs::environment_value("HKC_JOB") == jobs::environment_value(jobs::kDerivedJobVariable))
    unsetenv("HKC_JOB");
  for (const SettingSpec& spec : setting_table()) {
    if (arguments.has(spec.flag())) setenv(std::string(spec.name).c_str(), arguments[spec.flag()].c_str(), 1);
  }
  const Settings given = load_settings(setting_variables()).value();
  const std::vector<std::string>& command = arguments.program;
  const jobs::Claimant claimant{jobs::Invocation::of(command, search_program(command[0]), given.dir),
                                !given.job.empty(), std::move(maps)};
  const std::string& start_folder = claimant.invocation.place.start_folder;
  // A launcher gives its ranks different inputs, and they need one name.
  const bool has_ranks = has_launcher || jobs::this_task().count > 1;
  const jobs::Naming naming{given, command, has_ranks ? "" : claimant.invocation.input.value_or(""),
                            claimant};
  const std::string job = !given.job.empty()   ? jobs::job_name(given.job, command, start_folder)
                          : resumes(arguments) ? jobs::name_to_resume(naming)
                                               : jobs::name_to_start(naming);
  if (resumes(arguments) || job != jobs::environment_value(jobs::kResumableJobVariable))
    setenv(jobs::kInvocationVariable, claimant.invocation.to_text().c_str(), 1);
  if (resumes(arguments)) setenv(jobs::kResumableJobVariable, job.c_str(), 1);
  unsetenv(jobs::kRunVariable);
  setenv(jobs::kStartFolderVariable, start_folder.c_str(), 1);
  setenv("HKC_JOB", job.c_str(), 1);
  setenv(jobs::kDerivedJobVariable, given.job.empty() ? job.c_str() : "", 1);
  // A wrapper script may change its directory before it starts the real program.
  setenv("HKC_DIR", given.dir.c_str(), 1);
  unsetenv(control::kFirstProcessVariable);
  unsetenv(control::kGuestVariable);
  unsetenv(sys::kHubVariable);
  unsetenv(sys::kTaskVariable);
  unsetenv(host::kOutsetVariable);
  unsetenv("_HKC_HISTORY");  // A job that another one starts has its own history.
  unsetenv(std::string(sys::kStderrKey).c_str());
  if (arguments.has("--softgpu")) prepend("LD_LIBRARY_PATH", library_folder("lib/softgpu", "libcuda.so.1"));
  return {load_settings(setting_variables()).value(), claimant};
}

void become_program(const std::vector<std::string>& command) {
  close_slurms_listener();
  const std::string path = find_program(command[0]);
  check_takes_preload(path);
  preload_mpi_stand_in(path);
  preload("lib", "libhkc.so");
  execute(path, command);
}

void execute(const std::string& path, const std::vector<std::string>& command) {
  std::vector<char*> argv;
  argv.reserve(command.size() + 1);
  for (const std::string& word : command) argv.push_back(const_cast<char*>(word.c_str()));
  argv.push_back(nullptr);
  execvp(path.c_str(), argv.data());
  fail(os_error("can't run {}", path));
}

Command run_command() {
  Command command{
      .name = "run",
      .summary = "Run a program so that it can be checkpointed",
      .options =
          {{"--softgpu", "", "Use the software device instead of a GPU"},
           {"--resume", "", "Go on from the job's newest checkpoint, if it has one and has not finished"},
           {"--supervise", "", "As --resume, and again after each crash, kill, lost rank or GPU fault"},
           {"--fresh", "",
            "As --resume, but first give up the job's checkpoints and buffer snapshots, and start over"},
           {"--retries", "COUNT", "Give up after so many restarts in a row that get no further; default 8"},
           {"--backoff", "TIME", "The wait before the first of those, which then doubles; default 250ms"},
           {"--vote", "",
            "With --supervise: run each stretch between checkpoints until two of three runs agree, to catch "
            "silent GPU faults\nAs --vote=M/N it sets another majority"},
           {"--vote-every", "COUNT", "Vote on only one stretch in so many; default 1"},
           {"--map", "OLD=NEW", "When resuming: the file or folder OLD is now at NEW; may be repeated"},
           {"--files", "POLICY",
            "When resuming: what to do about files that have changed, as for hkc-restart\nTakes check, keep "
            "or cut"}},
      .run = run,
      .failure_status = kExitFailure,
      .runs_program = true};
  for (const SettingSpec& spec : setting_table()) {
    const std::string accepted = spec.argument.empty() ? "" : fmt::format("\nTakes {}", spec.accepted);
    command.options.push_back(
        {spec.flag(), std::string(spec.argument),
         fmt::format("{}{}\n{}, default {}", spec.help, accepted, spec.name, spec.fallback)});
  }
  sort_into_groups(command.options);
  return command;
}

}  // namespace hkc::cli
