// Legal programs: divergence, barriers, collectives and calls.

#include <set>

#include "tests/unit/engine/rig.h"

namespace softgpu::test {
namespace {

TEST(Barrier, OrdersSharedMemory) {
  Rig rig(R"(.shared .u32 s[100]; mov.u32 a, s;
    mad.lo.u32 b, tid, 4, a; st.shared.u32 [b], tid;
    bar.sync 0;
    mad.lo.u32 b, tid, -4, a; ld.shared.u32 r, [b+396]; st.u32 [mine], r;)");
  rig.config.grid.x = 6;
  expect_words(rig, tabulate(600, [](uint32_t i) { return 99 - i % 100; }));
}

TEST(Barrier, ReducesOverThreadsThatComeAtDifferentTimesOrNever) {
  Rig rig(R"(setp.ge.u32 p, tid, 70; @p ret;
    mul.lo.u32 i, tid, 300;
    DELAY: sub.u32 i, i, 1; setp.gt.s32 p, i, 0; @p bra DELAY;
    setp.lt.u32 p, tid, 41;
    bar.red.popc.u32 r, 0, p;
    bar.red.and.pred q, 0, p; @q add.u32 r, r, 100;
    bar.red.or.pred q, 0, !p; @q add.u32 r, r, 1000;
    st.u32 [mine], r;)");
  expect_words(rig, tabulate(128, [](uint32_t i) { return i < 70 ? 1041 : 0; }));
}

TEST(Barrier, UnalignedOnesMeetAtDifferentInstructions) {
  Rig rig(R"(and.b32 a, tid, 1; setp.eq.u32 p, a, 1; @p bra ODD;
    barrier.red.popc.u32 r, 0, p; bra END;
    ODD: barrier.red.popc.u32 b, 0, p; add.u32 r, b, 100;
    END: st.u32 [mine], r;)");
  expect_words(rig, tabulate(96, [](uint32_t i) { return 48 + i % 2 * 100; }));
}

TEST(Barrier, NamedOnesJoinAProducerAndAConsumer) {
  Rig rig(R"(.shared .u32 s; setp.ge.u32 p, tid, 64; @p ret;
    mov.u32 i, 0; mov.u32 r, 0; setp.ge.u32 p, tid, 32; @p bra TAKE;
    GIVE: st.shared.u32 [s], i; bar.arrive 1, 64; bar.sync 2, 64;
    add.u32 i, i, 1; setp.lt.u32 p, i, 10; @p bra GIVE; ret;
    TAKE: bar.sync 1, 64; ld.shared.u32 a, [s]; bar.arrive 2, 64;
    add.u32 r, r, a; add.u32 i, i, 1; setp.lt.u32 p, i, 10; @p bra TAKE;
    st.u32 [mine], r;)");
  expect_words(rig, tabulate(96, [](uint32_t i) { return i / 32 == 1 ? 45 : 0; }));
}

TEST(Barrier, AWarpThatArrivesAndThenExitsCountsOnce) {
  Rig rig(R"(.shared .u32 s; setp.ge.u32 p, tid, 32; @p bra WAIT; bar.arrive 1, 96; ret;
    WAIT: setp.lt.u32 p, tid, 64; @p bra MEET; mov.u32 i, 0;
    DELAY: add.u32 i, i, 1; setp.lt.u32 p, i, 2000; @p bra DELAY; st.shared.u32 [s], i;
    MEET: bar.sync 1, 96; ld.shared.u32 r, [s]; st.u32 [mine], r;)");
  expect_words(rig, tabulate(96, [](uint32_t i) { return i < 32 ? 0 : 2000; }));
}

TEST(Scheduling, ALockPassesBetweenTheLanesOfAWarp) {
  Rig rig(R"(SPIN: atom.cas.b32 a, [buffer+4096], 0, 1; setp.ne.u32 p, a, 0; @p bra SPIN;
    ld.u32 r, [buffer]; add.u32 r, r, 1; st.u32 [buffer], r;
    membar.gl; atom.exch.b32 a, [buffer+4096], 0;)");
  rig.config.grid.x = 2;
  expect_words(rig, tabulate(128, [](uint32_t i) { return i == 0 ? 128 : 0; }));
}

TEST(Scheduling, APlainSpinStarvesNobody) {
  Rig rig(R"(setp.eq.u32 p, tid, 0; @p bra GO;
    SPIN: ld.u32 a, [mine+-4]; setp.eq.u32 p, a, 0; @p bra SPIN;
    GO: add.u32 r, tid, 1; st.u32 [mine], r;)");
  expect_words(rig, tabulate(8, [](uint32_t i) { return i + 1; }));
}

TEST(Scheduling, LanesReconvergeWhateverTheOrderOfTheText) {
  Rig rig(R"(mov.u32 i, 0; mov.u32 r, -1;
    LOOP: setp.lt.u32 p, tid, i; @p bra COLD;
    JOIN: activemask.b32 a; and.b32 r, r, a; add.u32 i, i, 1; setp.lt.u32 p, i, 40; @p bra LOOP;
    st.u32 [mine], r; ret;
    COLD: add.u32 b, tid, 1; bra JOIN;)");
  expect_words(rig, Words(32, 0xffffffff));
}

// Each thread records when it ran.
constexpr const char* kTickets = R"(mov.u32 i, 0; mov.u32 r, 0;
  LOOP: atom.add.u32 a, [buffer+8192], 1; mad.lo.u32 r, r, 31, a; and.b32 b, tid, 7; setp.eq.u32 p, b, 0;
  @p membar.gl; add.u32 i, i, 1; mad.lo.u32 b, b, 9, 50; setp.lt.u32 p, i, b; @p bra LOOP; st.u32 [mine], r;)";

TEST(Scheduling, DependsOnTheSeedAndNotOnTheSteps) {
  Rig rig(kTickets);
  rig.config.grid.x = 6;
  const Words whole = rig.run(70, 5);
  EXPECT_NE(rig.run(70, 6), whole);
  for (const uint64_t budget : {1, 50, 7777}) {
    const auto launch = rig.start(70, 5);
    for (uint64_t before = 0; launch->step(budget) == Launch::State::kRunning;) {
      const uint64_t done =
          launch->counters().instructions - std::exchange(before, launch->counters().instructions);
      ASSERT_TRUE(done >= budget && done < budget + 32) << done;
    }
    EXPECT_EQ(rig.words(whole.size()), whole) << budget;
  }
}

TEST(Scheduling, OnlyAFewCtasAreResidentUnlessTheLaunchIsCooperative) {
  Rig rig(R"(atom.add.u32 r, [buffer+8192], 1;
    SPIN: ld.volatile.u32 a, [buffer+8192]; setp.lt.u32 p, a, 5; @p bra SPIN; st.u32 [mine], a;)");
  rig.config.grid.x = 5;
  const auto launch = rig.start(1);
  EXPECT_EQ(launch->step(100'000), Launch::State::kRunning);
  EXPECT_EQ(launch->counters().ctas_started, 4);
  rig.config.cooperative = true;
  expect_words(rig, Words(5, 5));
}

TEST(Scheduling, WaitingCtasStartOnceThereIsMoreRoom) {
  Rig rig("red.add.u32 [buffer], 1; SPIN: ld.volatile.u32 a, [buffer]; setp.lt.u32 p, a, 5; @p bra SPIN;");
  rig.config.grid.x = 5;
  const auto launch = rig.start(1);
  EXPECT_EQ(launch->step(100'000), Launch::State::kRunning);
  launch->set_room(5);
  EXPECT_EQ(launch->step(100'000), Launch::State::kFinished);
}

TEST(Scheduling, CtasStartInOrderUnlessTheyAreShuffled) {
  Rig rig("atom.add.u32 r, [buffer+8192], 1; st.u32 [mine], r;");
  rig.config.grid.x = 12;
  rig.config.resident_ctas = 1;
  const Words in_order = tabulate(12, [](uint32_t i) { return i; });
  expect_words(rig, in_order);
  rig.config.shuffles_ctas = true;
  std::set<Words> orders;
  for (uint64_t seed = 0; seed < 20; ++seed) {
    const Words order = rig.run(1, seed);
    EXPECT_TRUE(std::ranges::is_permutation(order, in_order));
    EXPECT_EQ(order, rig.run(1, seed));
    orders.insert(order);
  }
  EXPECT_GT(orders.size(), 10);
}

TEST(Counters, CountThreads) {
  Rig empty("");
  empty.run(40);
  Rig rig("setp.lt.u32 p, tid, 3; @p ld.u32 a, [buffer]; .shared .u32 s; ld.shared.u32 a, [s]; bar.sync 0;");
  rig.run(40);
  EXPECT_EQ(rig.counters.instructions - empty.counters.instructions, 4 * 40);
  EXPECT_EQ(rig.counters.global_loads, 3);
  EXPECT_EQ(rig.counters.barriers, 40);
}

TEST(Collective, Shuffles) {
  Rig rig(R"(shfl.sync.up.b32 a|p, tid, 3, 0x1800, -1; @!p add.u32 a, a, 32;
    shfl.sync.down.b32 b, tid, 5, 31, -1; shfl.sync.bfly.b32 c, tid, 9, 31, -1; shfl.sync.idx.b32 r, tid, 18, 0x101f, -1;
    mad.lo.u32 r, r, 100, a; mad.lo.u32 r, r, 100, b; mad.lo.u32 r, r, 100, c; st.u32 [mine], r;)");
  expect_words(
      rig, tabulate(32, [](uint32_t i) {
        return (((i / 16 * 16 + 2) * 100 + (i % 8 < 3 ? i + 32 : i - 3)) * 100 + (i < 27 ? i + 5 : i)) * 100 +
               (i ^ 9);
      }));
}

TEST(Collective, GroupsMeetAcrossBranchesAndIgnoreExitedLanes) {
  Rig rig(R"(setp.lt.u32 p, tid, 16; selp.b32 c, 0xffff, 0xffff0000, p;
    and.b32 a, tid, 1; setp.eq.u32 p, a, 1; @p bra ODD;
    redux.sync.add.u32 r, tid, c; bra END;
    ODD: setp.eq.u32 p, tid, 31; @p bra LATE; redux.sync.add.u32 r, tid, c;
    END: st.u32 [mine], r; ret;
    LATE: nanosleep.u32 5; exit;)");
  expect_words(rig, tabulate(32, [](uint32_t i) { return i < 16 ? 120 : (i < 31 ? 345 : 0); }));
}

TEST(Collective, VotesAndMatches) {
  Rig votes(R"(setp.lt.u32 p, tid, 4; vote.sync.ballot.b32 r, !p, -1;
    vote.sync.any.pred q, p, -1; @q add.u32 r, r, 1; vote.sync.all.pred q, p, -1; @q add.u32 r, r, 2;
    vote.sync.uni.pred q, p, -1; @q add.u32 r, r, 4; st.u32 [mine], r;)");
  expect_words(votes, tabulate(40, [](uint32_t i) { return i < 32 ? 0xfffffff1 : 0xff + 4; }));
  Rig matches(R"(rem.u32 a, tid, 4; mov.b64 d, {7, a}; match.any.sync.b64 r, d, -1;
    match.all.sync.b32 b|p, a, -1; @p add.u32 r, r, 1; add.u32 r, r, b; st.u32 [mine], r;)");
  expect_words(matches, tabulate(32, [](uint32_t i) { return 0x11111111U << i % 4; }));
}

constexpr const char* kFunctions = R"(
  .func (.param .b32 out) fib(.param .b32 in) { .reg .pred p; .reg .b32 n, x, y; .local .u32 kept;
    ld.param.u32 n, [in]; setp.lt.u32 p, n, 2; @p bra DONE; st.local.u32 [kept], n;
    { .param .b32 u; .param .b32 v; sub.u32 x, n, 1; st.param.u32 [u], x; call (v), fib, (u); ld.param.u32 x, [v]; }
    { .param .b32 u; .param .b32 v; ld.local.u32 y, [kept]; sub.u32 y, y, 2; st.param.u32 [u], y; call (v), fib, (u);
      ld.param.u32 y, [v]; }
    add.u32 n, x, y; DONE: st.param.u32 [out], n; ret; }
  .func (.param .b32 out) seven(.param .b32 in) { st.param.u32 [out], 7; ret; }
  .func (.reg .b32 out) doubled(.reg .b32 in) { add.u32 out, in, in; ret; }
  .const .u64 table[2] = {fib, seven};)";

TEST(Call, IndirectRecursiveAndByRegister) {
  Rig rig(R"(shr.u32 a, tid, 3; mov.u64 d, table; mad.wide.u32 d, a, 8, d; ld.const.u64 d, [d];
    { .param .b32 u; .param .b32 v; st.param.u32 [u], tid; form: .callprototype (.param .b32 _) _ (.param .b32 _);
      call (v), d, (u), form; ld.param.u32 a, [v]; }
    call (r), doubled, (a); st.u32 [mine], r;)",
          kFunctions);
  expect_words(rig, {0, 2, 2, 4, 6, 10, 16, 26, 14, 14, 14});
}

TEST(Branch, ByIndex) {
  Rig rig(R"(targets: .branchtargets A, B, C; rem.u32 a, tid, 3; mov.u32 r, 0; brx.idx a, targets;
    C: add.u32 r, r, 100; B: add.u32 r, r, 10; A: add.u32 r, r, 1; st.u32 [mine], r;)");
  expect_words(rig, {1, 11, 111, 1, 11});
}

TEST(Memory, GenericAddressesReachEverySpace) {
  Rig rig(R"(.local .u32 l; .shared .u32 s; st.local.u32 [l], tid; st.shared.u32 [s], 100;
    cvta.local.u64 d, l; ld.u32 r, [d]; isspacep.local p, d; @p add.u32 r, r, 10000;
    cvta.shared.u64 d, s; ld.u32 a, [d]; add.u32 r, r, a; isspacep.global p, d; @p add.u32 r, r, 20000;
    ld.global.u64 d, [pointer]; ld.s8 a, [d]; add.u32 r, r, a; isspacep.const p, d; @p add.u32 r, r, 40000;
    st.u32 [mine], r;)",
          ".const .s8 bytes[3] = {1, 2, -3}; .global .u64 pointer = generic(bytes) + 2;");
  expect_words(rig, tabulate(40, [](uint32_t i) { return 50097 + i; }));
}

TEST(Poison, DiffersBetweenLaunches) {
  for (const char* body :
       {"", ".local .u32 l; ld.local.u32 r, [l];", ".shared .u32 s; ld.shared.u32 r, [s];",
        ".shared .u32 s; mov.u32 r, s;", ".local .u32 l; cvta.local.u64 d, l; mov.b64 {_, r}, d;",
        "shfl.sync.idx.b32 r, tid, 9, 31, 1;"}) {
    Rig rig(std::string(body) + "st.u32 [mine], r;");
    std::set<Words> seen;
    for (uint64_t seed = 0; seed < 10; ++seed) seen.insert(rig.run(1, seed));
    EXPECT_GT(seen.size(), 5) << body;
  }
}

TEST(Matrix, StoresTransposedTiles) {
  Rig rig(
      R"(.shared .align 16 .u32 s[32]; mov.u32 c, s; mad.lo.u32 a, tid, 0x20002, 0x10000; mad.lo.u32 b, tid, 16, c;
    stmatrix.sync.aligned.m8n8.x1.trans.shared.b16 [b], {a};
    mad.lo.u32 b, tid, 4, c; ld.shared.u32 r, [b]; st.u32 [mine], r;)");
  expect_words(rig, tabulate(32, [](uint32_t i) { return (i % 4 * 16 + i / 4) * 0x10001 + 0x80000; }));
}

TEST(AsyncCopy, LandsOnlyAtItsWait) {
  Rig rig(R"(.shared .align 8 .u32 s[4]; st.v2.u32 [buffer+64], {11, 22};
    cp.async.ca.shared.global [s], [buffer+64], 4; cp.async.commit_group;
    cp.async.ca.shared.global [s+8], [buffer+64], 8, 4; cp.async.commit_group;
    ld.shared.u32 a, [s]; cp.async.wait_group 1; ld.shared.u32 b, [s]; ld.shared.u32 c, [s+8];
    setp.eq.u32 p, a, 11; setp.eq.or.u32 p, c, 11, p; selp.u32 a, 1, 0, p;
    cp.async.wait_all; ld.shared.v2.u32 {c, r}, [s+8]; st.v4.u32 [buffer], {a, b, c, r};)");
  rig.run(1);
  EXPECT_EQ(rig.words(4), (Words{0, 11, 11, 0}));
}

}  // namespace
}  // namespace softgpu::test
