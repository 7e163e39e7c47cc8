// Ids and held locks, across restarts with and without namespaces.
#include <random>

#include "src/ids/ids.h"
#include "tests/process/subject.h"

namespace hkc::test {
namespace {

using testing::HasSubstr;

TEST(Numbering, IsAPermutationThatKeepsItsPairs) {
  constexpr pid_t kIds = 24;
  std::mt19937 chance(1);
  std::vector<pid_t> seen(kIds - 1);
  std::iota(seen.begin(), seen.end(), 2);
  std::vector<pid_t> real = seen;
  for (int trial = 0; trial < 300; ++trial) {
    std::ranges::shuffle(seen, chance);
    std::ranges::shuffle(real, chance);
    std::vector<ids::IdPair> pairs(1 + chance() % seen.size());
    for (size_t index = 0; index < pairs.size(); ++index) pairs[index] = {seen[index], real[index]};
    std::vector<ids::IdPair> with_conflicts = pairs;
    with_conflicts.insert(with_conflicts.end(), {{seen[0], kIds + 1}, {kIds + 2, real[0]}});
    const ids::Numbering& numbering = *ids::Numbering::make(with_conflicts);
    for (const ids::IdPair& pair : pairs) ASSERT_EQ(numbering.real(pair.seen), pair.real);
    for (pid_t id = -kIds - 3; id <= kIds + 3; ++id) {
      ASSERT_EQ(numbering.seen(numbering.real(id)), id);
      ASSERT_EQ(numbering.real(-id), -numbering.real(id));
    }
    ASSERT_EQ(numbering.seen(kIds + 1), kIds + 1);
  }
}

class Ids : public ProcessTest, public testing::WithParamInterface<const char*> {
 protected:
  // Each machine restarts the image of the one before, which then runs to its end.
  void pass_through(const std::string& first, const Arguments& others) {
    Child original({on_machine(first, {"env", "LD_PRELOAD=" + built("lib/libhkc.so"), subject(GetParam())[0],
                                       GetParam()}),
                    {},
                    folder_.path()});
    original.await_out("ready");
    std::string image = checkpoint(original);
    finish(original);
    for (const std::string& machine : others) {
      SCOPED_TRACE(machine);
      Child restarted(restart({image}, machine));
      await_signals_held(restarted);
      image = checkpoint(restarted);
      finish(restarted);
    }
  }
};

TEST_P(Ids, SurviveRestartsWithAndWithoutNamespaces) {
  pass_through("usual", {"no_namespaces", "no_namespaces", "usual", "no_namespaces"});
}

// Every container counts from 1, so the new ids overlap the old: from below, from above, and all of them.
TEST_P(Ids, SurviveInContainersThatGiveOutTheSameIds) {
  if (!machine_is_possible("container=0")) GTEST_SKIP() << "pid namespaces are not allowed here";
  pass_through("container=20",
               {"container=0", "container=17", "container=21", "container=19", "container=16"});
}

INSTANTIATE_TEST_SUITE_P(Process, Ids,
                         testing::Values("keeps_its_ids", "new_ids_collide_with_none", "busy_with_ids",
                                         "shell_commands", "mutexes_with_waiters", "conditions_with_waiters",
                                         "many_locks_held", "inside_the_loader", "busy_locks",
                                         "thread_timers", "family_keeps_its_ids", "family_shares_locks",
                                         "handlers_signal_children"),
                         [](const auto& info) { return std::string(info.param); });

using RootsGroup = ProcessTest;

// The script would die of either signal.
TEST_F(RootsGroup, HoldsTheJobAndNotTheScriptThatRestartsIt) {
  for (const std::string made : {"", "group", "session"}) {
    // A leader can't make a session, so a root that makes its own must not start as one.
    Arguments command = {"env", "LD_PRELOAD=" + built("lib/libhkc.so")};
    for (const std::string& word : subject("signals_its_group", made)) command.push_back(word);
    Child original({made.empty() ? command : on_machine("child", command), {}, folder_.path()});
    original.await_out("ready");
    const std::string image = checkpoint(original);
    finish(original);
    for (const char* machine : {"usual", "no_namespaces"}) {
      SCOPED_TRACE(made + " " + machine);
      Command scripted = restart({image}, machine);
      scripted.argv.insert(scripted.argv.begin(), {"sh", "-c", "\"$@\"; exit $?", "sh"});
      finish(scripted);
    }
  }
}

using VirtualIds = ProcessTest;

TEST_F(VirtualIds, NeverReachAProcessOutsideTheJob) {
  Child stranger({{"cat"}});
  finish(restart({image_of(subject("spares_strangers", std::to_string(stranger.pid())))}, "no_namespaces"));
  stranger.close_input();
  EXPECT_EQ(stranger.wait().status, 0);
}

TEST_F(VirtualIds, AreRefusedToAProgramWithItsOwnPiFutexes) {
  const Outcome outcome = run(restart({image_of(subject("own_pi_futex"))}, "no_namespaces"));
  EXPECT_EQ(outcome.status, 125);
  EXPECT_THAT(outcome.err, HasSubstr("priority-inheriting futexes"));
}

TEST_F(VirtualIds, AreUnderstoodByHkcInsideTheJob) {
  const std::string image =
      image_of({"sh", "-c", "echo ready; read -r _; \"$0\" status $$ && echo ok", built("bin/hkc")});
  finish(restart({image}, "no_namespaces"));
}

}  // namespace
}  // namespace hkc::test
