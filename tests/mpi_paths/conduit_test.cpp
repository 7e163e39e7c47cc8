// Two ranks' conduits in one process. The test stands in for libhkc.so and for both proxies.
#include "mpi/rank/messages/conduit.h"

#include <gtest/gtest.h>
#include <ucontext.h>
#include <unistd.h>

#include <csignal>

namespace {

std::vector<hkc::ranks::Joining*> joined;

}  // namespace

void hkc_mpi_join(hkc::ranks::Joining* joining) noexcept {
  joining->rank = joined.size();
  joining->size = 2;
  joining->wire = joining->stand_in->make_wire(joining->rank, joining->size);
  joined.push_back(joining);
}

void hkc_mpi_log(const char* text) noexcept { ADD_FAILURE() << text; }

namespace hkc::mpi {
namespace {

constexpr greg_t kTrapFlag = 0x100;
std::atomic<int> steps_left{0};

// The first call is for the test's own signal. Each later one follows one instruction of the interrupted
// code.
void count_step(int, siginfo_t*, void* context) {
  greg_t& flags = static_cast<ucontext_t*>(context)->uc_mcontext.gregs[REG_EFL];
  flags = --steps_left > 0 ? flags | kTrapFlag : flags & ~kTrapFlag;
  if (steps_left == 0) joined[0]->stand_in->close_rings();
}

class MpiConduits : public testing::Test {
 protected:
  MpiConduits() {
    joined[1]->stand_in->open_rings();
    open_senders_rings();
  }
  ~MpiConduits() override {
    for (const ranks::Joining* each : std::exchange(joined, {})) close(each->wire);
  }

  static void open_senders_rings() {
    joined[0]->stand_in->add_neighbour({.rank = 1, .ring = 0}, joined[1]->wire);
    joined[0]->stand_in->open_rings();
  }

  void send(std::string_view text) { ASSERT_TRUE(sender_.write(1, {}, text, Conduit::IfFull::wait)); }

  // Gives the number of records.
  int relay() {
    Ring& from = sender_.wire().outbound;
    RingWriter to(receiver_.wire().inbound);
    int records = 0;
    for (; from.freed != from.written; ++records) {
      Record& record = *from.at(from.freed);
      std::memcpy(to.add(0, record.size).data(), record.data(), record.size);
      from.freed += Record::footprint(record.size);
    }
    receiver_.wire().inbound.written = to.end();
    return records;
  }

  std::string received() {
    std::string all;
    receiver_.read([&](int, std::string_view record) { all += record; });
    return all;
  }

  Conduit sender_;
  Conduit receiver_;
};

TEST_F(MpiConduits, ARecordWaitsForEarlierOnesThatAreStillWithTheProxies) {
  send("direct;");
  joined[1]->stand_in->close_rings();
  send("by proxy;");
  joined[1]->stand_in->open_rings();
  send("direct again;");
  EXPECT_EQ(received(), "direct;");
  EXPECT_EQ(relay(), 1);
  EXPECT_EQ(received(), "by proxy;direct again;");
}

TEST_F(MpiConduits, ARecordArrivesOnceAtWhicheverInstructionTheRingsAreClosed) {
  struct sigaction stepper{};
  struct sigaction usual{};
  stepper.sa_sigaction = count_step;
  stepper.sa_flags = SA_SIGINFO;
  sigaction(SIGTRAP, &stepper, &usual);
  int times_doubled = 0;
  for (int steps = 2, unused = 0; unused == 0 && !HasFailure(); ++steps) {
    send("before;");
    const std::string text = std::to_string(steps) + ";";
    std::string_view unsent = text;
    steps_left = steps;
    raise(SIGTRAP);
    sender_.write(1, {}, unsent, Conduit::IfFull::wait);
    unused = steps_left.exchange(0);
    if (unused != 0) joined[0]->stand_in->close_rings();
    joined[1]->stand_in->clear_wire();
    open_senders_rings();
    std::string all = received();
    const bool came_direct = all != "before;";
    send("after;");
    times_doubled += relay() == 1 && came_direct ? 1 : 0;
    EXPECT_EQ(all + received(), "before;" + text + "after;");
  }
  sigaction(SIGTRAP, &usual, nullptr);
  EXPECT_GT(times_doubled, 0);
}

}  // namespace
}  // namespace hkc::mpi
