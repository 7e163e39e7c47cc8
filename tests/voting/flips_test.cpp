// softgpu's bit flips, and votes on programs that get them.
//   TEST_FLIPS  how many runs with a flip, and how many without
//   TEST_SEED   another set of them
#include <cstdio>
#include <cstdlib>
#include <random>

#include "tests/voting/voted_job.h"

namespace hkc::test {
namespace {

uint64_t number_in(const char* variable, uint64_t usual) {
  const char* text = std::getenv(variable);
  return text != nullptr ? std::stoull(text) : usual;
}

struct Subject {
  Words program;
  Words flags;
  std::string out;
  std::string log;
  uint64_t instructions = 0;
};

Subject measure(const Words& program, const Words& flags) {
  const VotedJob job;
  const Outcome plain = job.without_hkc(program, {{"SOFTGPU_STATS", "1"}});
  const std::string totals = lines_with(plain.err, "softgpu: instructions=").at(0);
  return {program, flags, plain.out, job.file("log"), std::stoull(totals.substr(totals.find('=') + 1))};
}

// The first asks for its checkpoints, and the second gets them by the clock. The third queues all its
// launches at once, so its checkpoints freeze kernels within one stretch.
std::vector<Subject> subjects() {
  return {measure(voted({"fetch=pinned"}), {"--vote"}),
          measure(voted({"slow"}), {"--vote", "--interval=40ms"}),
          measure({built("samples/heat"), "n=64", "steps=400"},
                  {"--vote", "--interval=40ms", "--patience=10ms"})};
}

TEST(Flips, ChangeTheResultOfAProgramWithoutHkc) {
  const Subject subject = measure(voted(), {});
  const auto out_with = [&](const Environment& env) {
    return VotedJob().without_hkc(subject.program, env).out;
  };
  const std::string late = fmt::format("{}", subject.instructions / 2);
  const std::string in_state = out_with({{"SOFTGPU_FLIP", "memory:" + late + ":0:5"}});
  EXPECT_NE(in_state, subject.out);
  EXPECT_EQ(lines_with(in_state, "step 4"), lines_with(subject.out, "step 4"));
  EXPECT_EQ(out_with({{"SOFTGPU_FLIP", "memory:" + late + ":3:5"}}), subject.out);  // Nothing reads that one.
  EXPECT_NE(out_with({{"SOFTGPU_FLIP", "register:200:0:5"}}), subject.out);

  const VotedJob job;
  const Environment second{{"SOFTGPU_FLIP", "memory:" + late + ":0:5"},
                           {"SOFTGPU_FLIP_PASSES", "2:" + job.path("passes")}};
  for (const std::string& expected : {subject.out, in_state, subject.out})
    EXPECT_EQ(job.without_hkc(subject.program, second).out, expected);
  for (const char* bad : {"memory:1", "cache:1:0:0", "register:x:0:0"})
    EXPECT_EQ(
        lines_with(job.without_hkc(subject.program, {{"SOFTGPU_FLIP", bad}}).err, "SOFTGPU_FLIP: ").size(),
        1U);
}

// The flip hits the first run of its stretch or the second, on a machine with one, two or three GPUs.
TEST(Flips, AllEndWithTheUndisturbedResult) {
  const std::vector<Subject> all = subjects();
  const uint64_t count = number_in("TEST_FLIPS", 6);
  std::mt19937_64 random(number_in("TEST_SEED", 1));
  unsigned outvoted = 0;
  unsigned crashed = 0;
  for (uint64_t i = 0; i < count; ++i) {
    const Subject& subject = all[i / 2 % all.size()];
    const uint64_t at = 1 + random() % (subject.instructions * 9 / 10);
    const uint64_t place = random() % 1024;
    const std::string flip =
        fmt::format("{}:{}:{}:{}", i % 2 == 0 ? "memory" : "register", at, place, random() >> 1);
    const uint64_t pass = 1 + random() % 2;
    const uint64_t gpus = 1 + random() % 3;
    SCOPED_TRACE(fmt::format("{} with {} on pass {}, {} GPUs", subject.program[0], flip, pass, gpus));
    const VotedJob job;
    const Outcome outcome =
        run(job.command(subject.flags, subject.program,
                        {{"SOFTGPU_FLIP", flip},
                         {"SOFTGPU_FLIP_PASSES", fmt::format("{}:{}", pass, job.path("passes"))},
                         {"SOFTGPU_DEVICES", std::to_string(gpus)}}));
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_EQ(outcome.out, subject.out) << outcome.err;
    EXPECT_EQ(job.file("log"), subject.log);
    EXPECT_GE(job.file("passes").size(), pass) << "the flip never came";
    EXPECT_EQ(lines_with(outcome.err, "the job's end is confirmed").size(), 1U) << outcome.err;
    outvoted += lines_with(job.failures(), R"("action":"outvote")").size();
    crashed += lines_with(job.failures(), R"("action":"restart")").size();
  }
  std::puts(fmt::format("of {} flips, {} were outvoted and {} crashed their run", count, outvoted, crashed)
                .c_str());
}

TEST(Flips, CleanRunsRaiseNoAlarm) {
  const std::vector<Subject> all = subjects();
  size_t votes = 0;
  const uint64_t count = number_in("TEST_FLIPS", 3);
  for (uint64_t i = 0; i < count; ++i) {
    const Subject& subject = all[i % all.size()];
    const VotedJob job;
    const Outcome outcome =
        run(job.command(subject.flags, subject.program,
                        {{"SOFTGPU_SEED", std::to_string(1000 * number_in("TEST_SEED", 1) + i)},
                         {"SOFTGPU_DEVICES", std::to_string(1 + i / all.size() % 3)},
                         {"HKC_DATA_PATH", i / 2 % 2 == 0 ? "driver" : "direct"}}));
    EXPECT_EQ(outcome.status, 0) << i << outcome.err;
    EXPECT_EQ(outcome.out, subject.out) << i;
    EXPECT_EQ(job.failures(), "") << i;
    EXPECT_EQ(lines_with(outcome.err, "warning"), Words{}) << i;
    EXPECT_EQ(lines_with(outcome.err, "the job's end is confirmed by 2 of 2").size(), 1U) << outcome.err;
    votes += lines_with(outcome.err, "is confirmed").size();
  }
  std::puts(fmt::format("{} clean runs held {} votes", count, votes).c_str());
}

}  // namespace
}  // namespace hkc::test
