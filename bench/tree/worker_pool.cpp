// worker_pool PROCESSES: a parent and its forked workers. They share 16 MiB by fork, and each has 4 MiB of
// its own. Each byte of the input goes through every worker's pipes, and is then echoed.
#include <unistd.h>

#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <vector>

namespace {

struct Worker {
  int to;
  int from;
};

std::vector<uint64_t> random_memory(size_t mebibytes) {
  std::vector<uint64_t> words((mebibytes << 20U) / sizeof(uint64_t));
  std::mt19937_64 random(getpid());
  for (uint64_t& word : words) word = random();
  return words;
}

bool pass_byte(int from, int to) {
  char byte = 0;
  return read(from, &byte, 1) == 1 && write(to, &byte, 1) == 1;
}

Worker start_worker(const std::vector<Worker>& others) {
  std::array<int, 2> down{};
  std::array<int, 2> up{};
  if (pipe(down.data()) != 0 || pipe(up.data()) != 0) std::abort();
  const pid_t child = fork();
  if (child < 0) std::abort();
  close(child == 0 ? down[1] : down[0]);
  close(child == 0 ? up[0] : up[1]);
  if (child > 0) return {down[1], up[0]};
  for (const Worker& other : others) close(other.to), close(other.from);
  const std::vector<uint64_t> own = random_memory(4);
  while (pass_byte(down[0], up[1])) {
  }
  _exit(own.back() == 0 ? 1 : 0);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const std::vector<uint64_t> shared = random_memory(16);
  const std::vector<uint64_t> own = random_memory(4);
  std::vector<Worker> workers;
  while (workers.size() + 1 < std::strtoul(argv[1], nullptr, 10)) workers.push_back(start_worker(workers));
  for (int from = STDIN_FILENO;; from = STDIN_FILENO) {
    for (const Worker& worker : workers) {
      if (!pass_byte(from, worker.to)) return shared.back() == own.back() ? 1 : 0;
      from = worker.from;
    }
    if (!pass_byte(from, STDOUT_FILENO)) return 0;
  }
}
