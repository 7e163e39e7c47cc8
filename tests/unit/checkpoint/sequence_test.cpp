// The sequence over fakes, each of which notes its calls in one list and can fail at any of them.
#include "src/checkpoint/sequence.h"

#include <gmock/gmock.h>

#include <set>

namespace hkc::checkpoint {
namespace {

struct Script {
  std::string calls;
  std::set<std::string> failing;
  bool out_of_memory = false;  // Failures are then foreign exceptions.

  void note(const std::string& call) { calls += (calls.empty() ? "" : " ") + call; }
  void play(const std::string& call) {
    note(call);
    if (!failing.contains(call)) return;
    if (out_of_memory) throw std::bad_alloc();
    fail(error("{} failed", call));
  }
};

struct FakeParticipant final : Participant {
  FakeParticipant(Script& script, const char* name) : script(script), name(name) {}

  std::vector<Error> blockers() const override { return blocking; }
  uint64_t likely_bytes() const override { return bytes; }
  void quiesce(Draft&) override { script.play(name + ".quiesce"); }
  void detach(Draft&) override { script.play(name + ".detach"); }
  void attach(Draft& draft) override {
    draft.image_is_damaged |= finds_damage;
    script.play(name + ".attach");
  }
  void resume(Draft&) override { script.play(name + ".resume"); }

  Script& script;
  std::string name;
  std::vector<Error> blocking;
  uint64_t bytes = 0;
  bool finds_damage = false;
};

struct FakeDumper final : Dumper {
  explicit FakeDumper(Script& script) : script(script) {}

  std::vector<Error> blockers() const override { return script.play("check"), std::vector<Error>(); }
  uint64_t likely_bytes() const override { return 0; }
  void propose(Draft& draft) override {
    draft.destination.sequence = 3;
    script.play("propose");
  }
  void open(Draft&) override { script.play("open"); }
  void capture(Draft& draft) override {
    if (restarts) draft.restart.emplace();
    script.play("capture");
  }
  group::Figures commit(Draft&) override { return script.play("commit"), group::Figures(); }
  void publish(Draft&, const group::Figures&) override { script.play("publish"); }

  Script& script;
  bool restarts = false;
};

// This process is rank 1, and `others` is the vote of the rest.
struct FakeGroup final : group::Group {
  explicit FakeGroup(Script& script) : script(script) {}

  std::optional<uint32_t> rank() const noexcept override { return 1; }
  void hand_over(std::string_view) noexcept override {}
  void disband() noexcept override {}
  group::Vote cast(const group::Vote& vote, group::Deadline deadline, group::Waiter*) noexcept override {
    script.note(vote.refused() ? "refuse" : "vote");
    EXPECT_NE(deadline, group::kNoDeadline);
    if (others.refused()) return others;
    group::Vote sum = vote;
    others.phase = vote.phase;
    sum.add(others);
    return sum;
  }

  Script& script;
  group::Vote others;
};

struct Rig {
  Outcome run() { return sequence.run(draft); }

  Script script;
  FakeParticipant a{script, "a"};
  FakeParticipant b{script, "b"};
  FakeDumper dumper{script};
  FakeGroup group{script};
  Sequence sequence{{&a, &b}, dumper};
  Draft draft{{}, group};
};

const std::string kAgreed = "check propose vote";
const std::string kQuiesced = kAgreed + " a.quiesce b.quiesce";
const std::string kCaptured = kQuiesced + " open a.detach b.detach capture";
const std::string kResumed = kCaptured + " b.attach a.attach b.resume a.resume";

TEST(Sequence, RunsItsPhasesInOrder) {
  Rig rig;
  const Outcome outcome = rig.run();
  EXPECT_EQ(rig.script.calls, kResumed + " commit publish");
  EXPECT_FALSE(outcome.refusal || outcome.loss);
}

TEST(Sequence, AFailureOrAThrowUndoesExactlyWhatHadBegunAndThenTellsTheGroup) {
  const std::pair<std::string, std::string> cases[] = {
      {"check", "check"},
      {"propose", "check propose"},
      {"a.quiesce", kAgreed + " a.quiesce a.resume"},
      {"b.quiesce", kQuiesced + " b.resume a.resume"},
      {"open", kQuiesced + " open b.resume a.resume"},
      {"a.detach", kQuiesced + " open a.detach a.attach b.resume a.resume"},
      {"b.detach", kQuiesced + " open a.detach b.detach b.attach a.attach b.resume a.resume"},
      {"capture", kResumed},
      {"commit", kResumed + " commit"}};
  for (const auto& [step, calls] : cases) {
    for (const bool out_of_memory : {false, true}) {
      Rig rig;
      rig.script = {.failing = {step}, .out_of_memory = out_of_memory};
      const Outcome outcome = rig.run();
      EXPECT_EQ(rig.script.calls, calls + " refuse");
      ASSERT_TRUE(outcome.refusal) << step;
      EXPECT_EQ(outcome.refusal->own.what, out_of_memory ? "std::bad_alloc" : step + " failed");
      EXPECT_EQ(outcome.refusal->agreed.what, "rank 1: " + outcome.refusal->own.what);
      EXPECT_FALSE(outcome.loss) << step;
    }
  }
}

TEST(Sequence, ABlockerRefusesBeforeAnythingIsTouched) {
  Rig rig;
  rig.b.blocking = {error("first"), error("second")};
  EXPECT_EQ(rig.run().refusal.value().own.what, "first");
  EXPECT_EQ(rig.script.calls, "check refuse");
}

TEST(Sequence, ReportsTheRefusalOfAnotherMember) {
  Rig rig;
  rig.group.others.refuse(0, "no room", "make some");
  EXPECT_EQ(rig.run().refusal.value().agreed.message(), "rank 0: no room; make some");
  EXPECT_EQ(rig.script.calls, kAgreed + " refuse");
}

TEST(Sequence, AProcessAloneReportsItsOwnReason) {
  Rig rig;
  rig.script.failing = {"open"};
  group::Alone alone;
  Draft draft{{}, alone};
  EXPECT_EQ(rig.sequence.run(draft).refusal.value().agreed.message(), "open failed");
}

TEST(Sequence, AParticipantThatFailsToAttachIsNotResumedButTheImageIsFinished) {
  for (const bool out_of_memory : {false, true}) {
    Rig rig;
    rig.script = {.failing = {"b.attach"}, .out_of_memory = out_of_memory};
    const Outcome outcome = rig.run();
    EXPECT_EQ(rig.script.calls, kCaptured + " b.attach a.attach a.resume commit publish");
    EXPECT_TRUE(outcome.loss && !outcome.refusal);
  }
}

TEST(Sequence, AParticipantThatFailsToResumeDoesNotKeepTheOthersWaiting) {
  Rig rig;
  rig.script.failing = {"b.resume"};
  EXPECT_EQ(rig.run().loss.value().what, "b.resume failed");
  EXPECT_EQ(rig.script.calls, kResumed + " commit publish");
}

TEST(Sequence, AFailureToUndoAFailureSaysThatTheProgramEnds) {
  Rig rig;
  rig.script.failing = {"a.detach", "a.attach"};
  const Outcome outcome = rig.run();
  EXPECT_EQ(rig.script.calls, kQuiesced + " open a.detach a.attach b.resume refuse");
  EXPECT_THAT(outcome.refusal.value().agreed.message(),
              testing::HasSubstr("a.detach failed; the program ends"));
  EXPECT_EQ(outcome.loss.value().what, "a.attach failed");
}

TEST(Sequence, ADamagedImageIsNeitherCommittedNorPublished) {
  Rig rig;
  rig.a.finds_damage = true;
  EXPECT_TRUE(rig.run().refusal);
  EXPECT_EQ(rig.script.calls, kResumed + " refuse");
}

TEST(Sequence, AFailureToPublishRefusesNothing) {
  Rig rig;
  rig.script.failing = {"publish"};
  EXPECT_FALSE(rig.run().refusal);
  EXPECT_EQ(rig.script.calls, kResumed + " commit publish");
}

TEST(Sequence, ARestartedProcessOnlyAttachesAndResumes) {
  Rig rig;
  rig.dumper.restarts = true;
  EXPECT_FALSE(rig.run().refusal);
  EXPECT_EQ(rig.script.calls, kResumed);
}

TEST(Sequence, TakesTheGroupsNumberAndWaitsForItsLargestImage) {
  Rig rig;
  rig.group.others = {.sequence = 8, .created_ns = 77, .figures = {.stall_us = 9'000'000}};
  rig.run();
  EXPECT_EQ(rig.draft.destination.sequence, 8U);
  EXPECT_EQ(rig.draft.manifest.created_ns, 77U);
  EXPECT_EQ(rig.draft.deadline - short_deadline(), std::chrono::seconds(9));

  rig.b.bytes = 80'000'000'000;
  rig.run();
  EXPECT_EQ(rig.draft.deadline - short_deadline(), std::chrono::seconds(80'000));
}

}  // namespace
}  // namespace hkc::checkpoint
