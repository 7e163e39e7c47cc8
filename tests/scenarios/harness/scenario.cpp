#include "tests/scenarios/harness/scenario.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>

namespace hkc::test {

uint64_t number_from_environment(const char* name, uint64_t fallback) {
  const char* text = getenv(name);
  return text != nullptr && *text != '\0' ? std::stoull(text) : fallback;
}

Environment operator+(const Environment& base, Environment added) {
  added.insert(base.begin(), base.end());
  return added;
}

Environment device_environment() {
  if (!on_gpu()) return {{"LD_LIBRARY_PATH", built("lib/softgpu")}};
  // In a rehearsal of the GPU kit, softgpu is the machine's driver.
  Environment rehearsal;
  for (const char* name : {"SOFTGPU_SM", "SOFTGPU_HANG", "SOFTGPU_RESTORED_DIR"}) {
    if (const char* value = getenv(name)) rehearsal[name] = value;
  }
  return rehearsal;
}

void skip_unwanted_managed_memory(const std::vector<std::string>& argv) {
  const auto names_it = [](const std::string& word) {
    return word.find("managed", word.rfind('/') + 1) != std::string::npos;
  };
  if (!on_gpu() || number_from_environment("TEST_MANAGED", 0) != 0 || std::ranges::none_of(argv, names_it))
    return;
  [] { GTEST_SKIP() << "allocates managed memory, which takes --managed"; }();
  // GoogleTest takes this for an outcome that has been reported already.
  throw testing::AssertionException({testing::TestPartResult::kSkip, __FILE__, __LINE__, ""});
}

uint64_t softgpu_count(const std::string& err, std::string_view name) {
  const size_t at = err.rfind(fmt::format(" {}=", name));
  if (at == std::string::npos) fail(error("softgpu printed no count of {}\n{}", name, err));
  return std::stoull(err.substr(at + name.size() + 2));
}

Scenario::Scenario(std::vector<std::string> argv, const Environment& env) : argv_(std::move(argv)) {
  using Clock = std::chrono::steady_clock;
  skip_unwanted_managed_memory(argv_);
  argv_.at(0) = built(argv_.at(0));
  Child child({argv_, device_environment() + env + Environment{{"SOFTGPU_STATS", "1"}}});
  child.close_input();
  if (on_gpu()) {
    child.await_err("launched");
    const Clock::time_point launched = Clock::now();
    child.await_err("finished");
    duration_ = Clock::now() - launched;
  }
  undisturbed_ = child.wait();
  if (undisturbed_.status != 0) {
    fail(error("{} fails without hkc, with status {}\n{}{}", argv_[0], undisturbed_.status, undisturbed_.out,
               undisturbed_.err));
  }
  if (!on_gpu()) instructions_ = softgpu_count(undisturbed_.err, "instructions");
}

Scenario Scenario::of_case(const std::string& program, const std::string& name, unsigned trips) {
  std::vector<std::string> argv = {"programs/" + program, name, fmt::format("trips={}", trips)};
  if (!on_gpu()) return Scenario(argv);

  // Several times what the largest GPUs hold at once.
  argv.push_back(fmt::format("ctas={}", number_from_environment("TEST_CTAS", 65536)));
  constexpr double kWantedSeconds = 0.6;
  constexpr double kMostTrips = 2e9;
  for (double size = trips;;) {
    Scenario scenario(argv);
    const double shortfall = kWantedSeconds / scenario.duration().count();
    if (shortfall < 2 || size == kMostTrips) return scenario;
    // A short run is timed badly, and can seem to take no time at all.
    size = std::min(size * std::min(shortfall, 25.0), kMostTrips);
    argv[2] = fmt::format("trips={:.0f}", size);
  }
}

}  // namespace hkc::test
