// What a flush from memory to the disk of TMPDIR costs an app that runs on another core.
#include <fcntl.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>

#include "src/store/levels/flush.h"
#include "tests/levels/rig/cluster.h"
#include "tests/support/paths.h"

namespace hkc::store {
namespace {

using Clock = std::chrono::steady_clock;
constexpr int kRounds = 21;

void pin(int core) {
  cpu_set_t cores;
  CPU_ZERO(&cores);
  CPU_SET(core, &cores);
  sched_setaffinity(0, sizeof(cores), &cores);
}

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

// A stencil over more memory than a core's caches hold, which is where a copy could hurt.
class Stencil {
 public:
  // Steps a second.
  double speed_while(const std::function<bool()>& going) {
    const Clock::time_point start = Clock::now();
    long steps = 0;
    for (; going(); ++steps) {
      for (size_t i = at_ + 1; i + 1 < at_ + kStep; ++i)
        to_[i] = 0.25 * (from_[i - 1] + from_[i + 1]) + 0.5 * from_[i];
      at_ = (at_ + kStep) % kCells;
      if (at_ == 0) from_.swap(to_);
    }
    return steps / seconds_since(start);
  }

  double speed_for(double seconds) {
    const Clock::time_point start = Clock::now();
    return speed_while([&] { return seconds_since(start) < seconds; });
  }

 private:
  static constexpr size_t kCells = 32 << 20;
  static constexpr size_t kStep = 1 << 19;
  std::vector<double> from_ = std::vector(kCells, 1.0);
  std::vector<double> to_ = from_;
  size_t at_ = 0;
};

// In a process of its own, as in use. It starts before the app's memory exists, so that it shares none of it.
class FlushProcess {
 public:
  FlushProcess(const Folders& folders, int core) {
    std::array<int, 2> orders{};
    std::array<int, 2> answers{};
    if (pipe(orders.data()) != 0 || pipe(answers.data()) != 0) fail(os_error("can't make a pipe"));
    orders_.reset(orders[1]);
    answers_.reset(answers[0]);
    if (fork() == 0) {
      orders_.reset();
      pin(core);
      lower_priority();
      for (uint64_t rate = 0; read(orders[0], &rate, sizeof(rate)) > 0;) {
        const std::clock_t start = std::clock();
        flush_node(folders, rate);
        const double cpu = static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
        write_all(answers[1], {reinterpret_cast<const char*>(&cpu), sizeof(cpu)}).value();
      }
      _exit(0);
    }
    close(orders[0]);
    close(answers[1]);
    fcntl(answers[0], F_SETFL, O_NONBLOCK);
  }

  void start(uint64_t rate) const {
    write_all(orders_.get(), {reinterpret_cast<const char*>(&rate), sizeof(rate)}).value();
  }
  bool is_busy() {
    const ssize_t got = read(answers_.get(), &cpu_seconds, sizeof(cpu_seconds));
    if (got == 0) fail(error("the flush failed"));
    return got < 0;
  }

  double cpu_seconds = 0;

 private:
  Fd orders_;
  Fd answers_;
};

// Each flush is set against the time just before and just after it.
void measure(Stencil& app, FlushProcess& flusher, const std::string& copy, uint64_t bytes, uint64_t rate) {
  std::vector<double> costs;
  double flush_seconds = 0;
  double cpu_seconds = 0;
  for (int round = 0; round < kRounds; ++round) {
    const double before = app.speed_for(0.25);
    const Clock::time_point start = Clock::now();
    flusher.start(rate);
    const double during = app.speed_while([&] { return flusher.is_busy(); });
    flush_seconds += seconds_since(start);
    cpu_seconds += flusher.cpu_seconds;
    costs.push_back(100 * ((before + app.speed_for(0.25)) / 2 / during - 1));
    if (!std::filesystem::remove(copy)) fail(error("nothing was flushed"));
  }
  std::ranges::sort(costs);
  std::printf("%-12s %9.0f %12.0f%% %9.1f%% %8.1f to %.1f%%%s\n", rate ? format_bytes(rate).c_str() : "none",
              kRounds * bytes / flush_seconds / (1 << 20), 100 * cpu_seconds / flush_seconds,
              costs[kRounds / 2], costs[kRounds / 4], costs[3 * kRounds / 4],
              costs[kRounds / 2] > 2 ? "  MISSED" : "");
}

int run() {
  cpu_set_t allowed;
  sched_getaffinity(0, sizeof(allowed), &allowed);
  std::vector<int> cores;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &allowed)) cores.push_back(core);
  }
  if (cores.size() < 2) return std::puts("this needs a core to spare"), 0;

  const test::TempDir disk;
  const test::TempDir memory(test::TempDir::Place::memory);
  Cluster job(disk.path(), "a", {"HKC_LEVELS=local", "HKC_LOCAL_DIR=" + memory.path()});
  job.extent_bytes = 86 << 20;
  job.compression = {Compression::Mode::none};
  job.checkpoints(1);
  const uint64_t bytes = std::filesystem::file_size(job.folder('a') + "/" + job.name(0, 1));

  FlushProcess flusher(Folders::find(job.shared(), "", "a"), cores[1]);
  pin(cores[0]);
  Stencil app;
  std::printf("The app's slowdown while %s are flushed; the target is 2%%\n", format_bytes(bytes).c_str());
  std::printf("%-12s %9s %13s %10s %15s\n", "rate limit", "MiB/s", "of its core", "slowdown", "quartiles");
  for (const uint64_t rate : {0, 200 << 20})
    measure(app, flusher, job.shared() + "/" + job.name(0, 1), bytes, rate);
  return 0;
}

}  // namespace
}  // namespace hkc::store

int main() { return hkc::store::run(); }
