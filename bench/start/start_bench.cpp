// How long it takes to start /bin/true and wait for it, under hkc and without. The starters take turns.
#include <csignal>
#include <list>
#include <sstream>

#include "bench/support/measure.h"

namespace hkc::bench {
namespace {

struct Starter {
  Starter(std::string title, const std::string& childs_variable, const test::Environment& env)
      : name(std::move(title)),
        process({{test::built("bench/helpers/starter"), "/bin/true", childs_variable}, env}) {
    start_one();
  }

  void start_one() {
    process.write_input("\n");
    std::istringstream figures(process.await_out(""));
    for (const char* kind : {"wall", "processor"}) {
      double microseconds = 0;
      figures >> microseconds;
      samples.add(kind, microseconds);
    }
  }

  std::string name;
  test::Child process;
  Samples samples;
};

void measure() {
  const test::TempDir images;
  const std::string library = test::built("lib/libhkc.so");
  const test::Environment job{{"LD_PRELOAD", library}, {"HKC_DIR", images.path()}};
  std::list<Starter> starters;
  const Starter& plain = starters.emplace_back("without hkc", "UNUSED=1", test::Environment{});
  starters.emplace_back("a job's first process", "LD_PRELOAD=" + library, test::Environment{});
  starters.emplace_back("a further one", "UNUSED=1", job);
  Starter& saved = starters.emplace_back("a further one, after a checkpoint", "UNUSED=1", job);
  saved.process.signal(SIGUSR1);
  saved.process.await_err("checkpoint saved");

  for (uint64_t round = count_from("TEST_ROUNDS", 2000); round > 0; --round) {
    for (Starter& starter : starters) starter.start_one();
  }
  for (const Starter& starter : starters) {
    std::string line = fmt::format("{:<34}", starter.name);
    for (const char* kind : {"wall", "processor"}) {
      const double median = starter.samples.median(kind);
      line +=
          fmt::format("  {} {:>5.0f} us, {:.2f} times", kind, median, median / plain.samples.median(kind));
    }
    say("{}", line);
  }
}

}  // namespace
}  // namespace hkc::bench

int main() { return hkc::bench::run_rows({{"start", hkc::bench::measure}}); }
