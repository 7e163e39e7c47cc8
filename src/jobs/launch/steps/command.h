// A step's command: whether hkc can stand between its launcher and its tasks, and what the launcher would
// have done with their streams.
#pragma once

#include "src/jobs/steps/protocol.h"
#include "src/sys/steps/names.h"

namespace hkc::jobs::steps {

struct StepCommand {
  // The error says why the step can't be saved. Nothing for a call that is best left alone without a word,
  // such as `mpirun --version`, or one that has its own `hkc run`.
  static Result<std::optional<StepCommand>> read(const Request& request);

  // With `lead` in front of each program. mpirun takes several, with ':' between them.
  Words with(const Words& first_launcher, const Words& lead) const;

  sys::Launcher kind = sys::Launcher::none;
  Words launcher;  // Up to the first program.
  Words words;
  std::vector<size_t> programs;  // Where each begins.
  bool reads_input = true;
  bool keeps_lines_whole = false;
  bool labels_lines = false;
};

// As in "the step [mpirun -n 2 ./app]".
std::string describe_step(const Request& request);

// Empty if it has none.
std::string value_in(const Words& environment, std::string_view name);

}  // namespace hkc::jobs::steps
