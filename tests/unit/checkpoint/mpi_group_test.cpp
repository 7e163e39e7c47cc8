// A rank's votes, with this test in the place of its proxy. Answers are queued before they are needed.
#include "src/group/mpi/mpi_group.h"

#include <gtest/gtest.h>
#include <poll.h>
#include <sys/socket.h>

#include "src/base/bytes.h"
#include "src/ranks/proxy.h"

namespace hkc::group {
namespace {

using ranks::Verb;

constexpr Deadline kSoon{1};

// Never sleeps, so a vote with no queued answer is soon abandoned.
struct Glance final : Waiter {
  bool wait_for(int fd, std::chrono::milliseconds) noexcept override {
    pollfd wanted{fd, POLLIN, 0};
    return poll(&wanted, 1, 0) > 0;
  }
};

class MpiVotes : public testing::Test {
 protected:
  MpiVotes() {
    int ends[2];
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    socket_ = host::files::OwnFd::adopt(Fd(ends[0])).value();
    proxy_.reset(ends[1]);
    answer();
    vote(Phase::open);
    sent();
  }

  void answer(const Vote& sum = {}, std::string_view backlog = {}) {
    ranks::send_message(proxy_.get(), Verb::answer, BytesOut().put(sum).append(backlog).bytes()).value();
  }
  Vote vote(Phase phase) { return group_.agree(phase, {}, kSoon, &glance_); }

  // What the rank has sent since the last call.
  std::string sent() {
    constexpr const char* kPhases[] = {"join", "restart", "open",   "plan",
                                       "hold", "stopped", "commit", "prepare"};
    std::string words;
    while (glance_.wait_for(proxy_.get(), {})) {
      const ranks::Message message = ranks::receive_message(proxy_.get()).value();
      const Vote vote = message.verb == Verb::release ? Vote() : BytesIn(message.bytes).get<Vote>();
      words += message.verb == Verb::release ? "release"
               : vote.refused()              ? "refusal"
                                             : kPhases[static_cast<int>(vote.phase)];
      words += ";";
    }
    return words;
  }

  host::files::OwnFd socket_;
  Fd proxy_;
  Glance glance_;
  MpiGroup group_{socket_, 1};
};

TEST_F(MpiVotes, ACommitIsPreparedFirstAndEndsTheRound) {
  answer();
  answer({.figures = {.stored_bytes = 5}});
  EXPECT_EQ(vote(Phase::commit).figures.stored_bytes, 5U);
  EXPECT_EQ(sent(), "prepare;commit;");
  EXPECT_FALSE(group_.in_round());
}

TEST_F(MpiVotes, AfterARefusalNoVoteOfThatRoundIsSent) {
  Vote against;
  against.refuse(0, "no room", "");
  answer(against);
  for (const Phase phase : {Phase::plan, Phase::stopped, Phase::commit})
    EXPECT_STREQ(vote(phase).what, "no room");
  EXPECT_EQ(sent(), "plan;");
}

TEST_F(MpiVotes, ARankThatGivesUpPreparingNeverVotesToCommit) {
  EXPECT_TRUE(vote(Phase::commit).refused());
  answer();
  group_.listen();
  EXPECT_EQ(sent(), "prepare;refusal;");
}

TEST_F(MpiVotes, AnAbandonedHoldThatPassesIsReleasedBeforeTheNextRoundCanOpen) {
  EXPECT_TRUE(vote(Phase::hold).refused());
  EXPECT_TRUE(vote(Phase::open).refused());
  answer({}, std::string(10'000, 'x'));
  group_.listen();
  EXPECT_EQ(sent(), "hold;release;refusal;");
  EXPECT_TRUE(group_.stalled());

  answer({.refusals = 1});
  group_.listen();
  answer({.sequence = 4});
  EXPECT_EQ(vote(Phase::open).sequence, 4U);
  EXPECT_EQ(sent(), "open;");
  EXPECT_TRUE(group_.in_round());
}

TEST_F(MpiVotes, ADeadProxyRefuses) {
  proxy_.reset();
  EXPECT_TRUE(vote(Phase::stopped).refused());
  EXPECT_TRUE(group_.lost());
}

}  // namespace
}  // namespace hkc::group
