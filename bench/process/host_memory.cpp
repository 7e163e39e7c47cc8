// How long host memory takes to save and restore, beside dd and CRIU. Both sides leave the program running,
// and sync their images. TEST_CRIU names a CRIU 4.1 or later, which needs root.
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>

#include "bench/support/measure.h"
#include "src/image/reader.h"
#include "src/store/listing.h"

namespace hkc::bench {
namespace {

using Arguments = std::vector<std::string>;
using Place = test::TempDir::Place;

constexpr std::pair<const char*, const char*> kCosts[] = {
    {"stall", "0.02"}, {"until safe", "1"}, {"restart, cold", "0.5"}, {"restart, cached", "0.5"}};

std::vector<std::string> files_in(const test::TempDir& folder) {
  std::vector<std::string> paths;
  for (const auto& entry : std::filesystem::directory_iterator(folder.path())) {
    if (entry.is_regular_file()) paths.push_back(entry.path());
  }
  return paths;
}

// Times `restart` with the images in no cache, and then with all of them in the page cache.
void time_restarts(Samples& samples, const std::string& who, const test::TempDir& folder,
                   const std::function<double()>& restart) {
  uint64_t bytes = 0;
  for (const std::string& path : files_in(folder)) {
    evict(path);
    bytes += std::filesystem::file_size(path);
  }
  warm_free_memory(2 * bytes);  // For the program and for the page cache.
  samples.add(who + "restart, cold", restart());
  for (const std::string& path : files_in(folder)) must_run({"dd", "if=" + path, "of=/dev/null", "bs=1M"});
  warm_free_memory(bytes);
  samples.add(who + "restart, cached", restart());
}

Arguments holder(const std::string& data, uint64_t bytes, size_t mappings = 0) {
  return {test::built("programs/memory_holder"), data, std::to_string(bytes / kMiB),
          std::to_string(mappings)};
}

double restart_with_hkc(const std::string& image) {
  std::optional<test::Child> app;
  const double time = seconds_of([&] {
    app.emplace(test::Command{{test::built("bin/hkc-restart"), image}});
    app->write_input("running\n");
    app->await_out("running");
  });
  app->close_input();
  app->wait();
  return time;
}

void with_hkc(Samples& samples, const std::string& who, const Arguments& command,
              Place place = Place::usual) {
  const test::TempDir folder(place);
  settle(folder);
  test::Child app({command, {{"LD_PRELOAD", test::built("lib/libhkc.so")}, {"HKC_DIR", folder.path()}}});
  app.await_out("ready");
  samples.add(who + "until safe", seconds_of([&] {
                app.signal(SIGUSR1);
                app.await_err("checkpoint saved");
              }));
  app.close_input();
  app.wait();
  const std::string image = store::list_folder(folder.path()).value().at(0).path;
  samples.add(who + "stall", image::Reader::open(image).value().timing().stall_us / 1e6);
  time_restarts(samples, who, folder, [&] { return restart_with_hkc(image); });
}

// The restored process is this one's child, so its pid is not free for another's use before the wait.
double restart_with_criu(const std::string& criu, const std::string& folder, pid_t pid) {
  const double time = seconds_of([&] { must_run({criu, "restore", "-d", "--shell-job", "-D", folder}); });
  if (waitpid(pid, nullptr, WNOHANG) != 0) fail(error("CRIU's process {} is not running", pid));
  kill(pid, SIGKILL);
  waitpid(pid, nullptr, 0);
  return time;
}

void with_criu(Samples& samples, const std::string& criu, Arguments command) {
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  const test::TempDir folder;
  settle(folder);
  command.emplace_back("alone");
  test::Child app({command});
  app.await_out("ready");
  usleep(100000);  // For it to let go of its pipes.
  const double dump = seconds_of([&] {
    must_run({criu, "dump", "--shell-job", "--leave-running", "-t", std::to_string(app.pid()), "-D",
              folder.path()});
  });
  samples.add("CRIU stall", dump);
  samples.add("CRIU until safe", dump + seconds_of([&] { settle(folder); }));
  app.signal(SIGKILL);
  app.wait();
  time_restarts(samples, "CRIU ", folder, [&] { return restart_with_criu(criu, folder.path(), app.pid()); });
}

// In turns, so that a disk that drifts affects all alike.
void against_peers(const std::string& data) {
  const char* criu = std::getenv("TEST_CRIU");
  std::optional<Dd> dd;
  if (data == "random") dd.emplace(data_bytes());
  Samples samples;
  for (uint64_t round = 0; round < rounds(); ++round) {
    with_hkc(samples, "", holder(data, data_bytes()));
    if (dd) samples.add("dd", dd->seconds());
    if (criu) with_criu(samples, criu, holder(data, data_bytes()));
  }
  if (dd) samples.compare("until safe / dd", "until safe", "dd", "1.15");
  for (const auto& [cost, target] : kCosts) {
    if (criu) {
      samples.compare(fmt::format("{} / CRIU's", cost), cost, fmt::format("CRIU {}", cost), target);
    } else {
      say("{:<16} {}; TEST_CRIU would give a ratio", cost, samples.shown(cost));
    }
  }
}

void tenfold(const Arguments& small, const Arguments& large) {
  Samples samples;
  for (uint64_t round = 0; round < rounds(); ++round) {
    with_hkc(samples, "small ", small);
    with_hkc(samples, "", large);
  }
  for (const auto& [cost, unused] : kCosts) {
    samples.compare(fmt::format("{} / a tenth's", cost), cost, fmt::format("small {}", cost), "10");
  }
}

// From the exit signal until the process has ended, with an earlier image and 1% changed since.
void exit_after_a_change() {
  Samples samples;
  for (uint64_t round = 0; round < rounds(); ++round) {
    for (const std::string kind : {"full", "delta"}) {
      const test::TempDir folder;
      test::Child app({holder("random", data_bytes()),
                       {{"LD_PRELOAD", test::built("lib/libhkc.so")},
                        {"HKC_DIR", folder.path()},
                        {"HKC_EXIT_SIGNAL", "TERM"},
                        {"HKC_EXIT_IMAGE", kind}}});
      app.await_out("ready");
      app.signal(SIGUSR1);
      app.await_err("checkpoint saved");
      app.write_input("%\n");
      app.await_out("%");
      settle(folder);
      const double safe = seconds_of([&] {
        app.signal(SIGTERM);
        app.await_err("checkpoint saved");
      });
      samples.add(kind, safe);
      samples.add(kind + " ended", safe + seconds_of([&] { app.wait(); }));
    }
  }
  samples.compare("until safe, delta / full", "delta", "full", "0.25");
  samples.compare("until it has ended", "delta ended", "full ended", "none");
}

void empty_program() {
  Samples samples;
  for (uint64_t round = 0; round < 10 * rounds(); ++round) {
    with_hkc(samples, "", holder("random", 0), Place::memory);
  }
  for (const auto& [cost, unused] : kCosts) say("{:<16} {}, on tmpfs", cost, samples.shown(cost));
}

}  // namespace
}  // namespace hkc::bench

int main() {
  using namespace hkc::bench;
  return run_rows({
      {"random", [] { against_peers("random"); }},
      {"smooth", [] { against_peers("smooth"); }},
      {"mostly-zero", [] { against_peers("mostly-zero"); }},
      {"exit", exit_after_a_change},
      {"size", [] { tenfold(holder("random", 4 * data_bytes() / 10), holder("random", 4 * data_bytes())); }},
      {"count", [] { tenfold(holder("random", 0, 6000), holder("random", 0, 60000)); }},
      {"empty", empty_program},
  });
}
