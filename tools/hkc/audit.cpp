// hkc audit: runs a program once under CUPTI, and reports how its kernels would freeze.
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "src/audit/journal.h"
#include "src/audit/report.h"
#include "src/base/directory.h"
#include "src/base/file.h"
#include "src/base/log.h"
#include "src/base/settings/settings.h"
#include "src/image/describe.h"
#include "tools/hkc/commands.h"
#include "tools/hkc/reports_json.h"

namespace hkc::cli {
namespace {

class JournalFolder {
 public:
  JournalFolder()
      : path_(std::filesystem::absolute(std::filesystem::temp_directory_path()) / "hkc-audit-XXXXXX") {
    if (mkdtemp(path_.data()) == nullptr) fail(os_error("can't create {}", path_).advise("set TMPDIR"));
  }
  JournalFolder(const JournalFolder&) = delete;
  JournalFolder& operator=(const JournalFolder&) = delete;
  ~JournalFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

volatile sig_atomic_t audited_pid = 0;

// Returns its status, as a shell gives it. A program that is interrupted still gets its report.
int run_audited(const Arguments& arguments) {
  // The direct path's own blocks would look like allocations that got past the hooks.
  std::vector<std::string> words{install_prefix() + "/bin/hkc", "run", "--data-path=driver"};
  words.insert(words.end(),
               {"--interval=off", "--rehearse=no", "--exit-signal=none", "--grace=off", "--watch=none"});
  if (arguments.has("--softgpu")) words.emplace_back("--softgpu");
  words.emplace_back("--");
  words.insert(words.end(), arguments.program.begin(), arguments.program.end());
  std::vector<char*> argv(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) argv[i] = words[i].data();
  const pid_t child = fork();
  if (child < 0) fail(os_error("can't start a process"));
  if (child == 0) {
    execv(argv[0], argv.data());
    log_error("{}", os_error("can't run {}", words[0]).message());
    _exit(kExitFailure);
  }
  audited_pid = child;
  // The terminal sends the first two to both.
  for (const int number : {SIGINT, SIGQUIT, SIGUSR1}) signal(number, SIG_IGN);
  for (const int number : {SIGTERM, SIGHUP}) {
    signal(number, [](int caught) {
      if (audited_pid != 0) kill(audited_pid, caught);
    });
  }
  int status = 0;
  if (TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0) fail(os_error("can't wait for the program"));
  audited_pid = 0;
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

audit::Report read_journals(const std::string& folder, int status) {
  audit::Report report;
  for (const std::string& name : list_directory(folder).value()) {
    std::ifstream journal(folder + "/" + name);
    report.add_journal(journal);
  }
  if (status != 0) report.gaps.push_back(fmt::format("the program ended with status {}", status));
  if (report.processes == 0) report.gaps.emplace_back("no process initialised CUDA through hkc");
  return report;
}

std::string report_as_text(const audit::Report& report) {
  const auto time = [&](uint64_t ns) {
    return report.timed ? image::describe_time(std::chrono::microseconds((ns + 999) / 1000)) : "?";
  };
  std::string text;
  const auto line = [&](const std::string& words) { text += printable(words) + "\n"; };
  constexpr std::string_view kRow = "{:>9} {:>9} {:>9} {:>9}  {:<9}{}";
  if (!report.kernels.empty())
    line(fmt::format(kRow, "time", "launches", "longest", "wait", "freeze", "kernel"));
  for (const audit::KernelReport& kernel : report.kernels) {
    line(fmt::format(kRow, time(kernel.total_ns), kernel.launches, time(kernel.longest_ns),
                     report.timed && kernel.wait_ns == 0 ? "-" : time(kernel.wait_ns), kernel.freeze,
                     demangle(kernel.name)));
    line(fmt::format("{:<52}{}", "", kernel.reason));
    if (kernel.unseen > 0)
      line(fmt::format("{:<52}{} of its launches got past the hooks", "", kernel.unseen));
  }
  if (report.timed) {
    const audit::KernelReport* worst = report.worst();
    line(worst == nullptr
             ? "worst wait: no kernel would hold a checkpoint up"
             : fmt::format("worst wait: about {}, for {}", time(worst->wait_ns), demangle(worst->name)));
    line(fmt::format("past the hooks: {} launches, {} allocations ({})", report.unseen_launches(),
                     report.unseen_allocations, format_bytes(report.unseen_bytes)));
  }
  if (report.unseen_launches() > 0)
    line("those launches could run behind a frozen kernel; use HKC_FREEZE=drain");
  for (const std::string& gap : report.gaps) line("incomplete: " + gap);
  return text;
}

int survey(const Arguments& arguments) {
  // Before the run, which may be long.
  const Fd file = arguments.has("-o,--output")
                      ? open_file(arguments["-o,--output"], O_WRONLY | O_CREAT | O_TRUNC, 0666).value()
                      : Fd();
  const JournalFolder folder;
  setenv(audit::kFolderVariable, folder.path().c_str(), 1);
  if (arguments.has("--softgpu") && !arguments.has("--cupti"))
    setenv(audit::kNoCuptiVariable, "softgpu has no CUPTI, so nothing was timed", 1);
  if (arguments.has("--cupti"))
    setenv(audit::kCuptiVariable, std::filesystem::absolute(arguments["--cupti"]).c_str(), 1);
  const int status = run_audited(arguments);
  const audit::Report report = read_journals(folder.path(), status);
  write_all(file ? file.get() : STDOUT_FILENO,
            arguments.has("--json") ? audit_as_json(report) + "\n" : report_as_text(report))
      .value();
  return report.gaps.empty() && report.unseen_launches() == 0 && report.unseen_allocations == 0 ? 0 : kExitNo;
}

}  // namespace

Command audit_command() {
  return {.name = "audit",
          .summary = "Run a program once under CUPTI, and report each kernel's time and how it would freeze",
          .options = {{"--json", "", "Print JSON, with mangled names"},
                      {"-o,--output", "FILE", "Write the report there, apart from the program's output"},
                      {"--cupti", "FILE", "The libcupti.so to use"},
                      {"--softgpu", "", "Use the software device, which has no CUPTI and so gives no times"}},
          .run = survey,
          .runs_program = true};
}

}  // namespace hkc::cli
