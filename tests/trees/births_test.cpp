#include "src/host/stopped/tree/births.h"

#include <gmock/gmock.h>

namespace hkc::host::tree {
namespace {

Member process(pid_t pid, pid_t parent, pid_t group, pid_t session) {
  return {.pid = pid, .parent = parent, .group = group, .session = session, .name = "p"};
}

const Member kRoot = process(10, 0, 10, 5);

TEST(Births, AChildFromBeforeItsParentsSessionIsForkedEarly) {
  const std::vector<Member> members{kRoot, process(11, 10, 11, 11), process(12, 11, 10, 5),
                                    process(13, 11, 11, 11)};
  const std::vector<Birth> births = plan_births(members).value();
  EXPECT_TRUE(births[1].starts_session);
  EXPECT_TRUE(births[2].is_early);
  EXPECT_FALSE(births[3].is_early);
}

TEST(Births, ALeaderThatIsGoneHasAStandInUnderItsPid) {
  const std::vector<Member> members{kRoot, process(12, 0, 11, 11), process(14, 10, 13, 5)};
  const std::vector<Birth> births = plan_births(members).value();
  const Birth& session = births[births[1].maker];
  EXPECT_EQ(session.role, Birth::Role::go_between);
  EXPECT_EQ(session.pid, 11);
  EXPECT_TRUE(session.starts_session);
  const Birth& group = births[births[2].group.value_or(0)];
  EXPECT_EQ(group.role, Birth::Role::group_leader);
  EXPECT_EQ(group.pid, 13);
}

TEST(Births, ASessionThatNoForkCouldGiveIsRefusedByName) {
  const std::vector<Member> members{kRoot, process(11, 10, 11, 11), process(12, 10, 10, 5),
                                    process(13, 12, 11, 11)};
  const Result<std::vector<Birth>> births = plan_births(members);
  ASSERT_FALSE(births);
  EXPECT_THAT(births.error().what, testing::HasSubstr("process 13 (p)"));
}

}  // namespace
}  // namespace hkc::host::tree
