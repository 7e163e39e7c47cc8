// random_changes SEED STEPS makes up to 64 changes to files, and prints each. STEPS has a bit for each one
// that it is to make. A number on standard input lets it go on to that step, and the end of its input to the
// last.
#include <unistd.h>

#include <cstdlib>

#include "tests/history/programs/changes.h"

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  hkc::test::Changer changer;
  if (std::string_view(argv[1]) == "--child") {
    for (uint64_t more = 0; more < 3; ++more)
      dprintf(STDOUT_FILENO, "  spawned: %s\n", changer.change(std::stoull(argv[2]) + more, true).c_str());
    return static_cast<int>(changer.digest() >> 57);
  }
  constexpr unsigned kSteps = 64;
  const uint64_t seed = std::stoull(argv[1]);
  const uint64_t wanted = std::stoull(argv[2]);
  unsigned step = 0;
  for (bool has_input = true; has_input;) {
    char line[16] = {};
    has_input = read(STDIN_FILENO, line, sizeof(line) - 1) > 0;
    const unsigned target = has_input ? std::stoul(line) : kSteps;
    dprintf(STDOUT_FILENO, "heard %u\n", target);
    for (; step < target; ++step) {
      if ((wanted >> step & 1) != 0)
        dprintf(STDOUT_FILENO, "%u: %s\n", step, changer.change(seed * kSteps + step, false).c_str());
    }
    dprintf(STDOUT_FILENO, "reached %u\n", step);
  }
  FILE* result = fopen("digest", "w");
  fprintf(result, "%016lx\n", changer.digest());
  return fclose(result);
}
