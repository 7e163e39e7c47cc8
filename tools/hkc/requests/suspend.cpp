// hkc suspend: has a job give up its GPUs, with its kernels frozen where they are.
#include "tools/hkc/commands.h"
#include "tools/hkc/requests/ask.h"

namespace hkc::cli {
namespace {

int suspend(const Arguments& arguments) {
  const auto say_nothing = [](const control::Endpoint&, const std::string&) {};
  return ask(arguments, control::Verb::suspend, "not suspended", say_nothing,
             arguments.has("--close-devices") ? control::kCloseDevices : "");
}

}  // namespace

Command suspend_command() {
  return {"suspend",
          "Freeze a job's kernels where they are, and release its GPUs until hkc resume",
          {{"--close-devices", "", "Also close what the driver leaves open of /dev/nvidia*, as CRIU needs"},
           pid_operand()},
          suspend};
}

}  // namespace hkc::cli
