// A file can change with no write while it is mapped or open. Once that is over, a change is another's.
#include <gmock/gmock.h>
#include <sys/wait.h>

#include <algorithm>
#include <cstring>
#include <thread>

#include "src/history/format/records.h"
#include "tests/hooks/job.h"

namespace hkc::test {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

class Holds : public HookedJob {
 protected:
  Holds() {
    put("data", "old");
    start();
  }

  void orders(std::initializer_list<const char*> lines) {
    for (const char* line : lines) EXPECT_EQ(order(line), 0) << line;
  }
  // Longer than a tick of the clock that stamps files.
  static void pause() { std::this_thread::sleep_for(std::chrono::milliseconds(50)); }
  void change_as_another(const std::string& name, const std::string& when = "now") const {
    pause();
    const std::string command = fmt::format("printf X 1<>{0}; touch -d '{1}' {0}", name, when);
    EXPECT_EQ(run({{"/bin/sh", "-c", command}, {}, folder_}).status, 0);
  }
  Outcome restart_to_end() {
    restart();
    return finish();
  }
  // A process promises when it will be dead only while hkc's thread sleeps, which it does nearly all the
  // time.
  void kill_in_a_lease() {
    for (int tries = 0; tries < 1000; ++tries, pause()) {
      child_->signal(SIGSTOP);
      siginfo_t info{};
      waitid(P_PID, child_->pid(), &info, WSTOPPED);
      if (has_lease()) return kill();
      child_->signal(SIGCONT);
    }
    FAIL() << "it never had a lease";
  }
  // In these tests the only Hold has a keeper, and no Tally has a 1 in that place.
  bool has_lease() const {
    for (const auto& entry : std::filesystem::recursive_directory_iterator(images_.path())) {
      if (!entry.path().filename().string().starts_with("tally.")) continue;
      const std::string bytes = read_file(entry.path()).value();
      std::vector<history::Hold> all(bytes.size() / sizeof(history::Hold));
      std::memcpy(static_cast<void*>(all.data()), bytes.data(), all.size() * sizeof(history::Hold));
      if (std::ranges::any_of(all, [](const auto& hold) { return hold.keepers == 1 && hold.lease_ns != 0; }))
        return true;
    }
    return false;
  }
  void expect_refusal_for(const std::string& name) {
    const Outcome restarted = restart_to_end();
    EXPECT_EQ(restarted.status, 125);
    EXPECT_THAT(restarted.err, HasSubstr(path(name) + " has changed since the program"));
    EXPECT_THAT(contents(name), StartsWith("X"));
  }
};

TEST_F(Holds, AChangeAfterUnmappingIsRefused) {
  checkpoint();
  orders({"map made", "store new", "map"});
  change_as_another("made");
  kill();
  expect_refusal_for("made");
}

TEST_F(Holds, AChangeAfterTheDeathOfAProcessWithAMappingIsRefused) {
  orders({"map data"});
  checkpoint();
  orders({"store new"});
  kill_in_a_lease();
  change_as_another("data", "+1 minute");
  expect_refusal_for("data");
}

TEST_F(Holds, LateStoresAreTheJobs) {
  checkpoint();
  orders({"map data", "store one", "map", "map data"});
  // Longer than any lease.
  std::this_thread::sleep_for(std::chrono::milliseconds(2100));
  orders({"store two", "map made", "store-in-child new"});
  const Outcome restarted = kill_and_restart();
  EXPECT_EQ(restarted.status, 0) << restarted.err;
  EXPECT_EQ(contents("data"), "old");
  EXPECT_FALSE(std::filesystem::exists(path("made")));
}

TEST_F(Holds, AFileThatWasOnlyOpenedMayChangeOnceItIsClosed) {
  checkpoint();
  orders({"hold data", "hold"});
  change_as_another("data");
  const Outcome restarted = kill_and_restart();
  EXPECT_EQ(restarted.status, 0) << restarted.err;
  EXPECT_EQ(contents("data"), "Xld");
}

TEST_F(Holds, AFileThatWasOnlyOpenedMayChangeAfterTheCrash) {
  checkpoint();
  orders({"hold data"});
  kill_in_a_lease();
  change_as_another("data", "+1 minute");
  const Outcome restarted = restart_to_end();
  EXPECT_EQ(restarted.status, 0) << restarted.err;
  EXPECT_EQ(contents("data"), "Xld");
}

TEST_F(Holds, AWriteThatNoHookSawIsRefused) {
  checkpoint();
  orders({"hold data"});
  pause();
  orders({"write-past-hooks X", "hold"});
  kill();
  expect_refusal_for("data");
  change_as_another("data");
  expect_refusal_for("data");
}

}  // namespace
}  // namespace hkc::test
