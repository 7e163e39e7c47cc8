// How long it takes to start /bin/true and wait for it, under hkc and without. The starters take turns, so
// that other load on the machine meets all alike.
#include <csignal>
#include <list>

#include "bench/support/measure.h"

namespace hkc::bench {
namespace {

struct Starter {
  Starter(std::string title, const std::string& childs_variable, const test::Environment& env)
      : name(std::move(title)),
        process({{test::built("bench/helpers/starter"), "/bin/true", childs_variable}, env}) {
    seconds();
  }

  double seconds() {
    process.write_input("\n");
    return std::stod(process.await_out("")) / 1e9;
  }

  std::string name;
  test::Child process;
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

  Samples samples;
  for (uint64_t round = count_from("TEST_ROUNDS", 2000); round > 0; --round) {
    for (Starter& starter : starters) samples.add(starter.name, starter.seconds());
  }
  for (const Starter& starter : starters) {
    const double median = samples.median(starter.name);
    say("{:<34} {:>5.0f} us {:>5.2f} times", starter.name, 1e6 * median, median / samples.median(plain.name));
  }
}

}  // namespace
}  // namespace hkc::bench

int main() { return hkc::bench::run_rows({{"start", hkc::bench::measure}}); }
