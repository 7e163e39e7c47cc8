// hkc: runs programs under libhkc.so, asks them for checkpoints, and reads images.
#include "tools/hkc/commands.h"

int main(int argc, char** argv) {
  using namespace hkc::cli;
  const Tool tool{"hkc",
                  "Checkpoint and restart for CUDA programs. To restart an image, use hkc-restart.",
                  {run_command(), checkpoint_command(), suspend_command(), resume_command(), status_command(),
                   inspect_command(), verify_command(), list_command(), clean_command(), flatten_command(),
                   flush_command(), plan_command(), doctor_command(), audit_command()}};
  return dispatch(tool, {argv + 1, argv + argc});
}
