// tree_shapes NAME: prints "right" if the shape has held.
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <map>
#include <string>

#include "tests/trees/programs/shape.h"

namespace shape {
namespace {

int arrivals[2];
int gate[2];

std::map<std::string, void (*)()>& all() {
  static std::map<std::string, void (*)()> shapes;
  return shapes;
}

}  // namespace

bool add(const char* name, void (*run)()) noexcept { return all().emplace(name, run).second; }

void failed(const char* condition, const char* file, int line) {
  dprintf(STDOUT_FILENO, "wrong: %s (%s:%d)\n", condition, file, line);
  _exit(1);
}

pid_t start(const std::function<void()>& body) {
  const pid_t child = fork();
  CHECK(child >= 0);
  if (child != 0) return child;
  if (gate[1] >= 0) close(gate[1]);
  gate[1] = -1;
  body();
  _exit(0);
}

void expect_success(pid_t child) {
  int status = -1;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
}

void arrive() { CHECK(write(arrivals[1], "+", 1) == 1); }

void wait_for_the_test() {
  arrive();
  char byte = 0;
  CHECK(read(gate[0], &byte, 1) == 0);
}

void meet_the_test(int others) {
  char byte = 0;
  while (others-- > 0) CHECK(read(arrivals[0], &byte, 1) == 1);
  dprintf(STDOUT_FILENO, "ready\n");
  while (read(STDIN_FILENO, &byte, 1) == 1) dprintf(STDOUT_FILENO, "alive\n");
  close(gate[1]);
  gate[1] = -1;
}

}  // namespace shape

int main(int, char** argv) {
  CHECK(pipe(shape::arrivals) == 0 && pipe(shape::gate) == 0);
  shape::all().at(argv[1])();
  dprintf(STDOUT_FILENO, "right\n");
}
