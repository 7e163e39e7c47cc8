#include "src/checkpoint/notice/grace.h"

#include <gtest/gtest.h>

#include <algorithm>

namespace hkc::checkpoint {
namespace {

constexpr double kGrace = 30;
constexpr double kGB = 1e9;

// A job whose disk takes 1 GB a second, and whose memory is read at 20.
struct SimulatedJob {
  double bytes;
  double changes_per_second;

  unsigned checkpoints = 0;
  bool is_warned = false;
  double busy = 0;
  // From a notice at the worst moment until its checkpoint is safe, once the start is over.
  double worst = 0;

  double changed_in(double seconds) const { return std::min(bytes, seconds * changes_per_second); }
  double delta_seconds(double changed) const { return bytes / (20 * kGB) + changed / kGB; }

  void run_for(double end) {
    Grace grace;
    grace.start(0);
    for (double began = 0;;) {
      const Grace::Plan plan = grace.plan(kGrace, 0);
      is_warned = plan.too_long.has_value();
      if (is_warned || !plan.due || *plan.due > end) return;
      const double changed = plan.wants_deltas ? changed_in(*plan.due - began) : bytes;
      const double seconds = plan.wants_deltas ? delta_seconds(changed) : bytes / kGB;
      if (++checkpoints > 2) worst = std::max(worst, seconds + delta_seconds(changed_in(seconds)));
      began = *plan.due;
      busy += seconds;
      grace.measured({began, seconds, bytes, changed, plan.wants_deltas});
    }
  }
};

TEST(Grace, ASmallJobIsMeasuredOnce) {
  SimulatedJob job{5 * kGB, kGB};
  job.run_for(36000);
  EXPECT_EQ(job.checkpoints, 1U);
}

TEST(Grace, ALargeJobAlwaysFitsAndStillGetsToWork) {
  for (const double rate : {1e5, 1e7, 5e7, 2e8}) {
    SimulatedJob job{80 * kGB, rate};
    job.run_for(36000);
    EXPECT_FALSE(job.is_warned) << rate;
    EXPECT_GT(job.checkpoints, 2U);
    EXPECT_LT(job.worst, kGrace) << rate;
    EXPECT_LT(job.busy, 36000 * (0.02 + 2 * rate / kGB)) << rate;
  }
}

TEST(Grace, AJobThatChangesTooFastIsWarnedAtItsSecondCheckpoint) {
  SimulatedJob job{80 * kGB, 2 * kGB};
  job.run_for(36000);
  EXPECT_TRUE(job.is_warned);
  EXPECT_EQ(job.checkpoints, 2U);
}

TEST(Grace, GrowthBringsACheckpoint) {
  Grace grace;
  grace.start(0);
  grace.measured({10, 1, kGB, kGB, false});
  EXPECT_FALSE(grace.plan(kGrace, 5 * kGB).due);
  EXPECT_TRUE(grace.plan(kGrace, 20 * kGB).due);
}

TEST(Grace, LoadingDataIsNoCauseForAWarning) {
  Grace grace;
  grace.measured({10, 1, kGB, kGB, false});
  grace.measured({40, 79, 80 * kGB, 79 * kGB, true});
  EXPECT_FALSE(grace.plan(kGrace, 0).too_long);
  EXPECT_LT(grace.plan(kGrace, 0).due.value(), 200);
}

TEST(Grace, AFullImageGivesWayUnlessItIsNearlyDone) {
  Grace grace;
  grace.measured({0, 80, 80 * kGB, 80 * kGB, false});
  EXPECT_TRUE(grace.is_in_the_way(kGrace, 20));
  EXPECT_FALSE(grace.is_in_the_way(kGrace, 75));
}

}  // namespace
}  // namespace hkc::checkpoint
