// What the file history costs a program, and how a checkpoint's cost grows with its files. Files go to
// TMPDIR.
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "tests/support/child.h"
#include "tests/support/paths.h"

namespace hkc::test {
namespace {

constexpr int kRounds = 7;

using Words = std::vector<std::string>;

struct Seconds {
  double wall = 1e9;
  double cpu = 1e9;
};

// A workload that has prepared its files, and waits to begin.
class Workload {
 public:
  Workload(Words words, bool with_hkc)
      : child_({with_program(std::move(words)), environment(with_hkc), folder_.path()}) {
    child_.await_out("ready");
  }

  // Returns the seconds that it took.
  double checkpoint() {
    const auto began = std::chrono::steady_clock::now();
    const Outcome asked = run({{built("bin/hkc"), "checkpoint", std::to_string(child_.pid())}});
    if (asked.status != 0) fail(error("{}", asked.err));
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count();
  }

  Seconds work() {
    child_.write_input("\n");
    Seconds took;
    std::istringstream(child_.await_out("took").substr(5)) >> took.wall >> took.cpu;
    return took;
  }

  // This covers the clones that write its images.
  double mebibytes_read() const {
    std::string key;
    double bytes = 0;
    std::ifstream(fmt::format("/proc/{}/io", child_.pid())) >> key >> bytes;
    return bytes / (1 << 20);
  }

 private:
  static Words with_program(Words words) {
    words.insert(words.begin(), built("programs/file_workloads"));
    return words;
  }
  Environment environment(bool with_hkc) const {
    return with_hkc ? Environment{{"LD_PRELOAD", built("lib/libhkc.so")}, {"HKC_DIR", images_.path()}}
                    : Environment{};
  }

  TempDir folder_;
  TempDir images_;
  Child child_;
};

void compare(const char* title, const Words& words, int allowed_percent) {
  enum Mode { plain, unsaved, saved };
  std::array<Seconds, 3> fastest;
  for (int round = 0; round < kRounds; ++round) {
    for (const Mode mode : {plain, unsaved, saved}) {
      Workload workload(words, mode != plain);
      if (mode == saved) workload.checkpoint();
      const Seconds took = workload.work();
      fastest[mode] = {std::min(fastest[mode].wall, took.wall), std::min(fastest[mode].cpu, took.cpu)};
    }
  }
  for (const auto clock : {&Seconds::wall, &Seconds::cpu}) {
    const auto added = [&](Mode mode) { return 100 * (fastest[mode].*clock / fastest[plain].*clock - 1); };
    std::printf("%-40s %8.3f %+13.1f%% %+16.1f%% %6d%%%s\n",
                clock == &Seconds::wall ? title : "  in CPU time", fastest[plain].*clock, added(unsaved),
                added(saved), allowed_percent, added(saved) > allowed_percent ? "  MISSED" : "");
  }
  std::fflush(stdout);
}

// `folders` of 0 puts all of the files at the top.
std::string make_archive(const TempDir& place, int folders) {
  const TempDir files;
  for (int i = 0; i < 10'000; ++i) {
    const std::string folder = folders == 0 ? files.path() : files / std::to_string(i % folders);
    std::filesystem::create_directory(folder);
    std::ofstream(fmt::format("{}/file{}", folder, i)) << std::string(1000, 'x');
  }
  std::string archive = place / fmt::format("{}.tar", folders);
  if (run({{"tar", "cf", archive, "."}, {}, files.path()}).status != 0) fail(error("tar failed"));
  return archive;
}

double checkpoint_with_open_files(int count) {
  double fastest = 1e9;
  for (int round = 0; round < 3; ++round)
    fastest = std::min(fastest, Workload({"hold", std::to_string(count)}, true).checkpoint());
  return fastest;
}

void report() {
  std::printf("%-40s %8s %14s %17s %7s\n", "fastest of 7", "plain s", "no checkpoint", "after checkpoint",
              "target");
  compare("256 MiB in writes of 4 KiB", {"write", "4096"}, 3);
  compare("256 MiB in writes of 64 KiB", {"write", "65536"}, 3);
  compare("256 MiB in appends of 4 KiB", {"append", "4096"}, 3);
  compare("256 MiB in appends of 64 KiB", {"append", "65536"}, 3);
  compare("2,000 SQLite commits, with a journal", {"sqlite", "delete"}, 30);
  compare("2,000 SQLite commits, with a WAL", {"sqlite", "wal"}, 30);
  const TempDir archives;
  compare("tar of 10,000 files in 100 new folders", {"unpack", make_archive(archives, 100)}, 50);
  compare("tar of 10,000 files in an old folder", {"unpack", make_archive(archives, 0)}, 50);

  Workload large({"large"}, true);
  large.checkpoint();
  const double first = large.mebibytes_read();
  large.checkpoint();
  std::printf("an unchanged output of 256 MiB: the first checkpoint read %.0f MiB, the second %.0f\n", first,
              large.mebibytes_read() - first);

  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
  const double few = checkpoint_with_open_files(500);
  const double many = checkpoint_with_open_files(5000);
  std::printf("a checkpoint with 500 open outputs: %.3f s; with 5,000: %.3f s, or %.1f times as long\n", few,
              many, many / few);
}

}  // namespace
}  // namespace hkc::test

int main() { hkc::test::report(); }
