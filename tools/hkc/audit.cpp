// hkc audit: runs a program once, and reports where its time and energy go, and how its kernels would freeze.
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <span>

#include "src/audit/journal.h"
#include "src/audit/nvml.h"
#include "src/audit/report.h"
#include "src/base/directory.h"
#include "src/base/file.h"
#include "src/base/log.h"
#include "src/base/settings/settings.h"
#include "src/image/describe.h"
#include "tools/hkc/audit_trace.h"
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
int run_audited(const Arguments& arguments, audit::EnergyMeter* meter) {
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
  pid_t ended = 0;
  while ((ended = TEMP_FAILURE_RETRY(waitpid(child, &status, meter != nullptr ? WNOHANG : 0))) == 0)
    meter->sample();
  if (ended < 0) fail(os_error("can't wait for the program"));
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

std::string describe_nanoseconds(uint64_t ns) {
  return image::describe_time(std::chrono::microseconds((ns + 999) / 1000));
}

std::string describe_joules(double joules) {
  if (joules < 1) return fmt::format("{:.1f} mJ", joules * 1e3);
  return joules < 1e4 ? fmt::format("{:.1f} J", joules) : fmt::format("{:.1f} kJ", joules / 1e3);
}

using Lines = std::vector<std::string>;

void describe_kernels(const audit::Report& report, Lines& lines) {
  const auto time = [&](uint64_t ns) { return report.timed ? describe_nanoseconds(ns) : "?"; };
  const auto energy = [&](const std::string& text) {
    return report.energy ? fmt::format(" {:>9}", text) : "";
  };
  constexpr std::string_view kRow = "{:>9} {:>9} {:>9} {:>9}{}  {:<9}{}";
  const std::string indent(52 + energy("").size(), ' ');
  if (!report.kernels.empty())
    lines.push_back(
        fmt::format(kRow, "time", "launches", "longest", "wait", energy("energy"), "freeze", "kernel"));
  for (const audit::KernelReport& kernel : report.kernels) {
    lines.push_back(fmt::format(kRow, time(kernel.total_ns), kernel.launches, time(kernel.longest_ns),
                                report.timed && kernel.wait_ns == 0 ? "-" : time(kernel.wait_ns),
                                energy(describe_joules(kernel.joules)), kernel.freeze,
                                demangle(kernel.name)));
    lines.push_back(indent + kernel.reason);
    if (kernel.unseen > 0)
      lines.push_back(fmt::format("{}{} of its launches got past the hooks", indent, kernel.unseen));
  }
  if (!report.timed) return;
  const audit::KernelReport* worst = report.worst();
  lines.push_back(worst == nullptr ? "worst wait: no kernel would hold a checkpoint up"
                                   : fmt::format("worst wait: about {}, for {}", time(worst->wait_ns),
                                                 demangle(worst->name)));
}

void describe_escapes(const audit::Report& report, Lines& lines) {
  if (!report.has_cupti) return;
  lines.push_back(fmt::format("past the hooks: {} launches, {} allocations ({})", report.unseen_launches(),
                              report.unseen_allocations, format_bytes(report.unseen_bytes)));
  if (report.unseen_launches() > 0)
    lines.emplace_back("those launches could run behind a frozen kernel; use HKC_FREEZE=drain");
}

void describe_graph(const audit::LaunchGraph& graph, Lines& lines) {
  constexpr size_t kPartsShown = 5;
  const audit::GraphFigures figures = figures_of(graph);
  const auto field = [&](std::string_view label, const std::string& value) {
    lines.push_back(fmt::format("  {:<18}{}", label, value));
  };
  lines.insert(lines.end(), {"", fmt::format("launch graph of {} (pid {})", graph.program, graph.pid)});
  field("total work", fmt::format("{} in {} pieces", describe_nanoseconds(figures.work), figures.pieces));
  field("critical path", fmt::format("{} in {} pieces", describe_nanoseconds(figures.critical_time),
                                     figures.critical_path.size()));
  const std::vector<audit::PathPart> parts = parts_of_path(graph, figures.critical_path);
  for (const audit::PathPart& part : std::span(parts).first(std::min(parts.size(), kPartsShown)))
    field("",
          fmt::format("{:>9}  {} x {}", describe_nanoseconds(part.time), part.count, label_of(*part.first)));
  field("parallelism",
        fmt::format("{:.2f} on average, {} at most", figures.parallelism(), figures.most_at_once));
  const audit::Node* worst = figures.longest_wait;
  field("checkpoint wait",
        worst == nullptr
            ? "nothing would hold a checkpoint up"
            : fmt::format("{} at the longest, for {}", describe_nanoseconds(worst->wait), label_of(*worst)));
  if (graph.whole_graphs > 0)
    field("CUDA graphs", fmt::format("{} launches count as one piece each", graph.whole_graphs));
}

std::string describe_energy(const Result<audit::Energy>& energy) {
  if (!energy) return "energy: not measured: " + energy.error().message();
  return fmt::format("energy: {} for the run; {:.0f} W at work{}", describe_joules(energy->joules),
                     energy->work_watts,
                     energy->idle_watts ? fmt::format(", {:.0f} W idle", *energy->idle_watts) : "");
}

std::string report_as_text(const audit::Report& report) {
  Lines lines;
  describe_kernels(report, lines);
  describe_escapes(report, lines);
  for (const audit::LaunchGraph& graph : report.graphs) describe_graph(graph, lines);
  if (!report.graphs.empty()) lines.insert(lines.end(), {"", describe_energy(report.energy)});
  for (const std::string& gap : report.gaps) lines.push_back("incomplete: " + gap);
  std::string text;
  for (const std::string& line : lines) text += printable(line) + "\n";
  return text;
}

Fd create_if_given(const Arguments& arguments, const std::string& flag) {
  return arguments.has(flag) ? open_file(arguments[flag], O_WRONLY | O_CREAT | O_TRUNC, 0666).value() : Fd();
}

// It is no error that a machine has no NVML, unless one was named.
Result<audit::EnergyMeter> open_meter(const Arguments& arguments) {
  if (arguments.has("--nvml"))
    return audit::EnergyMeter::open(std::filesystem::absolute(arguments["--nvml"])).value();
  return arguments.has("--softgpu") ? error("softgpu has no NVML") : audit::EnergyMeter::open("");
}

int survey(const Arguments& arguments) {
  // Before the run, which may be long.
  Result<audit::EnergyMeter> meter = open_meter(arguments);
  const Fd file = create_if_given(arguments, "-o,--output");
  const Fd trace = create_if_given(arguments, "--trace");
  if (file && trace && std::filesystem::is_regular_file(arguments["--trace"]) &&
      std::filesystem::equivalent(arguments["--trace"], arguments["-o,--output"]))
    fail(error("--trace and --output name the same file"));
  const JournalFolder folder;
  setenv(audit::kFolderVariable, folder.path().c_str(), 1);
  // softgpu has no private entry points, so nothing gets past the hooks there.
  if (arguments.has("--softgpu") && !arguments.has("--cupti")) setenv(audit::kNoCuptiVariable, "1", 1);
  if (arguments.has("--cupti"))
    setenv(audit::kCuptiVariable, std::filesystem::absolute(arguments["--cupti"]).c_str(), 1);
  if (meter) meter->before_program();
  const int status = run_audited(arguments, meter ? &*meter : nullptr);
  const audit::EnergyLog energy = meter ? meter->after_program() : audit::EnergyLog();
  audit::Report report = read_journals(folder.path(), status);
  report.add_energy(energy);
  if (!meter) report.energy = meter.error();
  write_all(file ? file.get() : STDOUT_FILENO,
            arguments.has("--json") ? audit_as_json(report) + "\n" : report_as_text(report))
      .value();
  if (trace) write_trace(trace.get(), report);
  return report.gaps.empty() && report.unseen_launches() == 0 && report.unseen_allocations == 0 ? 0 : kExitNo;
}

}  // namespace

Command audit_command() {
  return {.name = "audit",
          .summary = "Run a program once, and report where its time and energy go, and how it would freeze",
          .options = {{"--json", "", "Print JSON, with mangled names"},
                      {"-o,--output", "FILE", "Write the report there, apart from the program's output"},
                      {"--trace", "FILE", "Write a timeline there, in the Trace Event format, for Perfetto"},
                      {"--cupti", "FILE", "The libcupti.so to use"},
                      {"--nvml", "FILE", "The libnvidia-ml.so to read the GPUs' energy with"},
                      {"--softgpu", "", "Use the software device, which has neither CUPTI nor NVML"}},
          .run = survey,
          .runs_program = true};
}

}  // namespace hkc::cli
