// hkc doctor: tries each thing that hkc relies on, and says what works.
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "src/base/directory.h"
#include "src/base/file.h"
#include "src/base/log.h"
#include "src/base/settings/values.h"
#include "tools/cli/output.h"
#include "tools/hkc/commands.h"
#include "tools/hkc/doctor/checks.h"
#include "tools/hkc/reports_json.h"

namespace hkc::cli {
namespace {

using doctor::Finding;
using doctor::Verdict;

volatile sig_atomic_t interruption = 0;

// The check in progress finishes, so that its process leaves the GPU and its files are removed.
void defer_interruptions() {
  signal(SIGPIPE, SIG_IGN);
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    if (signal(number, [](int caught) { interruption = caught; }) == SIG_IGN) signal(number, SIG_IGN);
  }
}

// For the test programs that run without hkc too.
void use_softgpu() {
  const char* others = getenv("LD_LIBRARY_PATH");
  const std::string folder = install_prefix() + "/lib/softgpu";
  // Or a real driver would be found in its place.
  if (access((folder + "/libcuda.so.1").c_str(), R_OK) != 0)
    fail(os_error("can't find softgpu in {}", folder));
  setenv("LD_LIBRARY_PATH", (others != nullptr && *others != 0 ? folder + ":" + others : folder).c_str(), 1);
}

// With JSON on stdout the lines go to stderr, so that each still shows as soon as it is known.
void show_finding(const Finding& finding, bool beside_json) {
  const auto show = [&](const std::string& line) {
    beside_json ? static_cast<void>(write_all(STDERR_FILENO, printable(line) + "\n")) : print_line(line);
  };
  show(fmt::format("{:<18}{:<11}{}", finding.name, word_for(finding.verdict), finding.detail));
  if (!finding.advice.empty())
    show(fmt::format("{:<29}{}{}", "", finding.needed ? "" : "not needed: ", finding.advice));
}

int examine(const Arguments& arguments) {
  const std::string only = arguments.has("CHECK") ? arguments["CHECK"] : "";
  if (std::ranges::none_of(doctor::check_names(), [&](const auto& name) { return name.starts_with(only); })) {
    log_error("no check's name starts with '{}'; see 'hkc doctor --help'", only);
    return kExitUsage;
  }
  const std::string time = arguments.has("--patience") ? arguments["--patience"] : "30s";
  const std::optional<std::chrono::milliseconds> patience = parse_duration(time);
  if (!patience || patience->count() <= 0) {
    log_error("bad value '{}' for --patience; use a time above 0, such as 30s or 2m", time);
    return kExitUsage;
  }
  if (arguments.has("--softgpu")) use_softgpu();
  defer_interruptions();
  std::vector<Finding> findings;
  doctor::examine(only, *patience, [&](const Finding& finding) {
    show_finding(finding, arguments.has("--json"));
    findings.push_back(finding);
    return interruption == 0;
  });
  const bool ready = interruption == 0 && std::ranges::none_of(findings, [](const Finding& finding) {
                       return finding.needed && finding.verdict == Verdict::fails;
                     });
  if (arguments.has("--json")) write_all(STDOUT_FILENO, findings_as_json(findings, ready) + "\n").value();
  if (interruption != 0) return 128 + interruption;
  return ready ? 0 : kExitNo;
}

}  // namespace

Command doctor_command() {
  std::string names;
  for (const std::string& name : doctor::check_names()) names += (names.empty() ? "" : ", ") + name;
  return {"doctor",
          "Try each thing that hkc relies on, and say what works on this machine",
          {{"--json", "", "Print JSON, with what the test programs printed, for a bug report"},
           {"--patience", "TIME",
            "How long a test program may take over one step before it counts as hung (30s)"},
           {"--softgpu", "", "Use the software device instead of a GPU"},
           {"CHECK", "",
            "Only the checks whose names start with this, and those that they need\nTakes " + names}},
          examine};
}

}  // namespace hkc::cli
