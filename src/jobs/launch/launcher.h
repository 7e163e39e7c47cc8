// Where, in `mpirun -n 4 ./app`, the launcher's words end and the program's begin.
#pragma once

#include <string>
#include <vector>

#include "src/base/error.h"

namespace hkc::jobs {

// How many words of `command` belong to mpirun, mpiexec or srun: 0 if it starts with none of them. The
// program may be `hkc run ...`, and must be where the options can't be told from it.
Result<size_t> launcher_length(const std::vector<std::string>& command);

struct LauncherOption {
  std::string name;   // Without dashes.
  std::string value;  // The last, if it has several. It ends the option's last word.
  ptrdiff_t begin = 0;
  ptrdiff_t end = 0;

  // `names` has spaces between them.
  bool is_one_of(std::string_view names) const;
};

// `launcher` is the words that launcher_length() counts.
std::vector<LauncherOption> options_in(const std::vector<std::string>& launcher);

bool is_hkc_run(const std::vector<std::string>& command, size_t at);

}  // namespace hkc::jobs
