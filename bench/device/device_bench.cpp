// The direct path against the disk's limit, against the driver's copy, and as the data grows. TEST_GPU=1 uses
// the machine's GPU.
#include <filesystem>

#include "bench/support/measure.h"
#include "src/image/reader.h"
#include "tests/direct/harness/holder.h"

namespace hkc::bench {
namespace {

using test::Environment;
using test::kStreamed;
using test::operator+;  // NOLINT(misc-unused-using-decls): it is used.

// A program with `bytes` of random device memory in `count` allocations.
class Job : public test::Holder {
 public:
  Job(const Environment& env, uint64_t bytes, uint64_t count = 1)
      : Holder(env, test::TempDir::Place::usual),
        allocating(seconds_of([&] { order(fmt::format("allocate {} {}", count, bytes / count)); })) {
    settle(folder());
  }

  uint64_t figure(const std::string& command) { return std::stoull(ask(command)); }

  // How long hkc says that its next `step` took.
  double logged(const std::string& step) {
    const std::string line = process().await_err(fmt::format("device memory {} in ", step));
    return std::stod(line.substr(line.find(" in ") + 4));
  }

  double stall() {
    image = checkpoint();
    return image::Reader::open(image)->timing().stall_us / 1e6;
  }

  // From the last image, in no cache, until the program can use the device.
  double cold_restart() {
    finish();
    evict(image);
    warm_free_memory(2 * std::filesystem::file_size(image));
    return seconds_of([&] {
      restart(image);
      order("sync");
    });
  }

  const double allocating;
  std::string image;
};

void against_the_disk() {
  const uint64_t bytes = data_bytes();
  Samples samples;
  {
    const Dd dd(bytes);
    for (uint64_t round = 0; round < rounds(); ++round) samples.add("dd", dd.seconds());
  }
  const double gigabytes = bytes / samples.median("dd") / 1e9;
  say("dd conv=fsync: {:.2f} GB/s{}", gigabytes, test::on_gpu() ? "" : ", which is now the link's speed");
  for (uint64_t round = 0; round < rounds(); ++round) {
    Job job(kStreamed + Environment{{"SOFTGPU_LINK_GBPS", fmt::format("{:.4f}", gigabytes)}}, bytes);
    job.stall();
    samples.add("save", job.logged("streamed"));
    samples.add("refill", job.logged("refilled"));
    samples.add("restart", job.cold_restart());
    samples.add("restore", job.logged("refilled"));
    if (round == 0) job.order("check");
  }
  samples.compare("streamed save, share of that", "dd", "save", "0.85");
  samples.compare("refill after it", "dd", "refill", "0.85");
  samples.compare("refill at a cold restart", "dd", "restore", "0.85");
  samples.compare("the whole cold restart", "dd", "restart", "0.85");
}

void delta() {
  Job job({{"HKC_INCREMENTAL", "1"}}, data_bytes());
  const std::string full = job.checkpoint();
  job.order(fmt::format("change {}", (data_bytes() / kMiB + 99) / 100));
  say("delta after 1% changed in 1 MiB runs: {:.2f}% of the full image (target 2%)",
      100.0 * std::filesystem::file_size(job.checkpoint()) / std::filesystem::file_size(full));
}

void with_size() {
  const uint64_t large = 4 * data_bytes();
  Samples samples;
  uint64_t extra = 0;
  for (uint64_t round = 0; round < rounds(); ++round) {
    for (const std::string who : {"small ", ""}) {
      Job job(kStreamed, who.empty() ? large : large / 10);
      const uint64_t resident = job.figure("resident");
      samples.add(who + "stall", job.stall());
      extra = std::max(extra, job.figure("peak") - resident);
      samples.add(who + "restart", job.cold_restart());
      if (round == 0) job.order("check");
    }
  }
  say("extra host memory when streaming {}: {} (target 256 MiB)", format_bytes(large), format_bytes(extra));
  samples.compare("streamed stall / a tenth's", "stall", "small stall", "10");
  samples.compare("cold restart / a tenth's", "restart", "small restart", "10");
}

void with_count() {
  constexpr uint64_t kEach = 4096;
  Samples samples;
  for (uint64_t round = 0; round < rounds(); ++round) {
    for (const std::string who : {"few ", ""}) {
      const uint64_t count = who.empty() ? 100'000 : 1000;
      Job job({}, count * kEach, count);
      samples.add(who + "allocate and fill", job.allocating);
      samples.add(who + "stall", job.stall());
      samples.add(who + "cold restart", job.cold_restart());
      samples.add(who + "free", seconds_of([&] { job.order("free"); }));
    }
  }
  for (const std::string cost : {"allocate and fill", "stall", "cold restart", "free"}) {
    samples.compare(cost + ", 100,000 / 1,000", cost, "few " + cost, "100");
  }
}

void suspending() {
  Samples samples;
  for (const std::string path : {"driver", "direct"}) {
    Job job({{"HKC_DATA_PATH", path}}, data_bytes());
    for (uint64_t round = 0; round < rounds(); ++round) {
      for (const std::string step : {"suspend", "resume"}) {
        const std::vector<std::string> words{test::built("bin/hkc"), step,
                                             std::to_string(job.process().pid())};
        samples.add(path + " " + step, seconds_of([&] { must_run(words); }));
      }
    }
    job.order("check");
  }
  for (const std::string step : {"suspend", "resume"})
    samples.compare(step + ", direct / the driver's", "direct " + step, "driver " + step, "none");
}

void against_the_driver() {
  Samples samples;
  for (uint64_t round = 0; round < rounds(); ++round) {
    samples.add("driver", Job({{"HKC_DATA_PATH", "driver"}}, data_bytes()).stall());
    Job job({}, data_bytes());
    samples.add("direct", job.stall());
    samples.add("pinned", job.figure(fmt::format("pinned {}", data_bytes())) / 1e6);
  }
  samples.compare("staged stall / the driver's", "direct", "driver", "none");
  samples.compare("/ a pinned cuMemcpy out and back", "direct", "pinned", "none");
}

}  // namespace
}  // namespace hkc::bench

int main() {
  using namespace hkc::bench;
  say("{}", hkc::test::on_gpu() ? "on this machine's GPU" : "on softgpu: none of these figures is a GPU's");
  return run_rows({{"link", against_the_disk},
                   {"delta", delta},
                   {"size", with_size},
                   {"count", with_count},
                   {"suspend", suspending},
                   {"driver", against_the_driver}});
}
