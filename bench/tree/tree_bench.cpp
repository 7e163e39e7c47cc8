// What a job of many processes costs to save and restore.
//   TEST_PYTHON  a Python with PyTorch, for the training job of samples/job
//   TEST_CRIU    a CRIU 4.1 or later to compare with, which needs root

#include <csignal>
#include <filesystem>
#include <thread>

#include "bench/support/measure.h"
#include "src/control/client.h"
#include "src/image/reader.h"
#include "src/sys/text.h"

namespace hkc::bench {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using Arguments = std::vector<std::string>;

std::vector<pid_t> with_descendants(pid_t root) {
  const std::multimap<pid_t, pid_t> children = control::family_tree();
  std::vector<pid_t> found{root};
  for (size_t i = 0; i < found.size(); ++i) {
    for (auto [child, end] = children.equal_range(found[i]); child != end; ++child)
      found.push_back(child->second);
  }
  return found;
}

// Pss counts a shared page once, however many of the processes map it.
void add_memory(Samples& samples, const std::string& who, pid_t root) {
  const std::vector<pid_t> processes = with_descendants(root);
  uint64_t all = 0;
  uint64_t in_files = 0;
  for (const pid_t pid : processes) {
    const Result<std::string> sums = read_file(fmt::format("/proc/{}/smaps_rollup", pid));
    if (!sums) continue;
    all += 1024 * sys::number_after(*sums, "\nPss:");
    in_files += 1024 * sys::number_after(*sums, "\nPss_File:");
  }
  samples.add(who + "processes", processes.size());
  samples.add(who + "Pss", all);
  samples.add(who + "Pss less files", all - in_files);
}

// Returns the image.
std::string save_with_hkc(Samples& samples, const std::string& who, pid_t root) {
  add_memory(samples, who, root);
  test::Outcome asked;
  samples.add(who + "until safe", seconds_of([&] {
                asked = test::run({{test::built("bin/hkc"), "checkpoint", std::to_string(root)}});
              }));
  if (asked.status != 0) fail(error("hkc checkpoint failed: {}", asked.err));
  const std::string image = asked.out.substr(0, asked.out.find('\n'));
  samples.add(who + "stall", image::Reader::open(image).value().timing().stall_us / 1e6);
  samples.add(who + "image", fs::file_size(image));
  return image;
}

void compare_sizes(const Samples& samples, const std::string& name, const std::string& base,
                   std::string_view target) {
  say("{:<34} {:>7.3f}  target {:<6} {:.1f} MiB / {:.1f} MiB", name + " / " + base,
      samples.median(name) / samples.median(base), target, samples.median(name) / kMiB,
      samples.median(base) / kMiB);
}

// The sample job, a little way into its third epoch. It has no pipe to this process, for CRIU's sake.
class Training {
 public:
  Training(const std::string& python, Arguments before, test::Environment env)
      : job_(command(python, std::move(before), std::move(env))) {
    for (const auto deadline = std::chrono::steady_clock::now() + 5min; !has_begun();
         std::this_thread::sleep_for(20ms)) {
      if (std::chrono::steady_clock::now() > deadline)
        fail(error("the job does not train: {}", read_file(folder_ / "out").value()));
    }
  }
  Training(const Training&) = delete;
  Training& operator=(const Training&) = delete;

  // The ranks lead sessions of their own.
  ~Training() {
    for (const pid_t each : with_descendants(pid())) kill(each, SIGKILL);
  }

  pid_t pid() const { return job_.pid(); }

 private:
  test::Command command(const std::string& python, Arguments before, test::Environment env) const {
    before.insert(before.begin(), {"sh", "-c", R"(exec "$@" </dev/null >out 2>&1)", "sh"});
    before.insert(before.end(), {test::source("samples/job/job.sh"), "true"});
    env.insert({{"PATH", fs::absolute(python).parent_path().string() + ":/usr/bin:/bin"},
                {"PYTHONDONTWRITEBYTECODE", "1"},
                {"TMPDIR", folder_.path()},
                {"EPOCHS", "1000"}});
    return {before, env, folder_.path()};
  }

  // The script, tee, torchrun, two ranks and their four workers.
  bool has_begun() const {
    const Result<std::string> out = read_file(folder_ / "out");
    if (!out || out->find("epoch 1:") == std::string::npos) return false;
    std::this_thread::sleep_for(300ms);
    return with_descendants(pid()).size() >= 9;
  }

  const test::TempDir folder_;
  test::Child job_;
};

// CRIU can save neither an io_uring, which torchrun's store would use, nor a descriptor on its way through a
// socket. It is spared the time for a firewall rule around each connection.
void save_with_criu(Samples& samples, const std::string& criu, const std::string& python) {
  const Training job(python, {test::built("programs/without_io_uring")}, {});
  for (int tries = 1;; ++tries) {
    const test::TempDir folder;
    settle(folder);
    test::Outcome dump;
    const double seconds = seconds_of([&] {
      dump = test::run({{criu, "dump", "--shell-job", "--leave-running", "--tcp-established",
                         "--network-lock=skip", "--file-locks", "--link-remap", "--ghost-limit=1G",
                         "--display-stats", "-t", std::to_string(job.pid()), "-D", folder.path()}});
      settle(folder);
    });
    if (dump.status != 0 && tries < 10) continue;
    const uint64_t frozen_us = sys::number_after(dump.out + dump.err, "Frozen time:");
    if (dump.status != 0 || frozen_us == 0) fail(error("CRIU failed: {}", dump.err));
    uint64_t bytes = 0;
    for (const auto& entry : fs::directory_iterator(folder.path())) bytes += entry.file_size();
    samples.add("CRIU's stall", frozen_us / 1e6);
    samples.add("CRIU's until safe", seconds);
    samples.add("CRIU's image", bytes);
    return;
  }
}

void training() {
  const char* python = std::getenv("TEST_PYTHON");
  const char* criu = std::getenv("TEST_CRIU");
  if (python == nullptr) return say("left out, since TEST_PYTHON names no Python with PyTorch");
  Samples samples;
  for (uint64_t round = 0; round < rounds(); ++round) {
    if (criu) save_with_criu(samples, criu, python);
    const test::TempDir images;
    const Training job(python, {test::built("bin/hkc"), "run", "--"}, {{"HKC_DIR", images.path()}});
    settle(images);
    save_with_hkc(samples, "", job.pid());
  }
  say("{} processes", samples.median("processes"));
  compare_sizes(samples, "image", "Pss", "1.2");
  compare_sizes(samples, "image", "Pss less files", "-");
  if (!criu) return say("stall {}; TEST_CRIU would give a ratio", samples.shown("stall"));
  compare_sizes(samples, "image", "CRIU's image", "-");
  samples.compare("stall / CRIU's", "stall", "CRIU's stall", "0.1");
  samples.compare("until safe / CRIU's", "until safe", "CRIU's until safe", "-");
}

void round_trip(test::Child& pool) {
  pool.write_input("running\n");
  pool.await_out("running");
}

void save_and_restart_pool(Samples& samples, unsigned processes) {
  const std::string who = fmt::format("{}: ", processes);
  const test::TempDir folder;
  std::optional<test::Child> pool;
  pool.emplace(test::Command{
      {test::built("bin/hkc"), "run", "--", test::built("programs/worker_pool"), std::to_string(processes)},
      {{"HKC_DIR", folder.path()}}});
  round_trip(*pool);
  settle(folder);
  const std::string image = save_with_hkc(samples, who, pool->pid());
  pool->close_input();
  pool->wait();
  must_run({"dd", "if=" + image, "of=/dev/null", "bs=1M"});
  samples.add(who + "restart, cached", seconds_of([&] {
                pool.emplace(test::Command{{test::built("bin/hkc-restart"), image}});
                round_trip(*pool);
              }));
  pool->close_input();
  pool->wait();
}

void count() {
  Samples samples;
  for (uint64_t round = 0; round < rounds(); ++round) {
    for (const unsigned processes : {10, 100}) save_and_restart_pool(samples, processes);
  }
  for (const std::string cost : {"stall", "until safe", "restart, cached"})
    samples.compare(cost + ", 100 / 10", "100: " + cost, "10: " + cost, "10");
  compare_sizes(samples, "100: image", "10: image", "10");
  compare_sizes(samples, "100: image", "100: Pss", "1.2");
}

}  // namespace
}  // namespace hkc::bench

int main() {
  using namespace hkc::bench;
  return run_rows({{"training", training}, {"count", count}});
}
