// hkc status: what a running program is doing, and whether it can be saved.
#include <sstream>

#include "tools/cli/output.h"
#include "tools/hkc/commands.h"
#include "tools/hkc/requests/ask.h"

namespace hkc::cli {
namespace {

void show(const control::Endpoint& program, const std::string& report) {
  print("{:<17}{}", "process", program.pid);
  std::istringstream lines(report);
  for (std::string line; std::getline(lines, line);) print_line(line);
}

int status(const Arguments& arguments) { return ask(arguments, control::Verb::status, "no status", show); }

}  // namespace

Command status_command() {
  return {"status",
          "Show a program's running kernels, its last checkpoint, and what would block the next",
          {pid_operand()},
          status};
}

}  // namespace hkc::cli
