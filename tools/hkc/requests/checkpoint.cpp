// hkc checkpoint: asks, waits, and prints the image's path.
#include "tools/cli/output.h"
#include "tools/hkc/commands.h"
#include "tools/hkc/requests/ask.h"

namespace hkc::cli {
namespace {

int checkpoint(const Arguments& arguments) {
  const auto verb = arguments.has("--exit") ? control::Verb::checkpoint_and_exit : control::Verb::checkpoint;
  return ask(arguments, verb, "checkpoint refused",
             [](const control::Endpoint&, const std::string& path) { print_line(path); });
}

}  // namespace

Command checkpoint_command() {
  return {"checkpoint",
          "Take a checkpoint of a running program, wait until it is safe, and print its path",
          {{"--exit", "", "The program then exits with status 75"}, pid_operand()},
          checkpoint};
}

}  // namespace hkc::cli
