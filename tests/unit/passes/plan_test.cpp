// Fallbacks and options, on PTX written for the purpose.
#include <gtest/gtest.h>

#include "ptx-inject/parse/parser.h"
#include "tests/machine_code/assembler.h"
#include "tests/unit/passes/rig/rig.h"

namespace hkc::test {
namespace {

using ptx::Freeze;

// A kernel that runs `before`, then `inside` n times, and then stores %x.
struct Source {
  std::string before;
  std::string inside;
  std::string after;
  std::string declarations;
  std::string directives;
  std::string header = ".version 8.3\n.target sm_90";
  std::string more_parameters;

  std::string text() const {
    return fmt::format(R"({}
.address_size 64
{}
.visible .entry k(.param .u64 out, .param .u64 in, .param .u32 n{}) {} {{
  .reg .b32 %i, %n, %x, %t, %u; .reg .b64 %out, %a, %b; .reg .f32 %f, %g; .reg .pred %p, %q;
  .shared .align 8 .b8 tile[64];
  ld.param.u64 %out, [out]; ld.param.u32 %n, [n]; mov.u32 %i, 0; mov.u32 %x, %tid.x;
  mad.wide.u32 %out, %x, 4, %out;
  {}
top:
  mad.lo.u32 %x, %x, 69069, %i;
  {}
  add.u32 %i, %i, 1; setp.lt.u32 %p, %i, %n; @%p bra top;
  {}
  red.global.add.u32 [%out], %x;
  ret;
}})",
                       header, declarations, more_parameters, directives, before, inside, after);
  }
  ptx::Variants rewrite(const ptx::RewriteOptions& options = {}) const {
    return ptx::rewrite_kernel(ptx::parse(text()).value(), "k", options).value();
  }
};

void expect_plan(const Source& source, Freeze freeze, std::string_view reason, bool tier_p = true) {
  const ptx::Variants variants = source.rewrite({.tier_p = tier_p});
  EXPECT_EQ(variants.plan.freeze, freeze) << variants.plan.reason;
  EXPECT_NE(variants.plan.reason.find(reason), std::string::npos) << variants.plan.reason;
  EXPECT_TRUE(variants.plan.loops);
  EXPECT_EQ(variants.ptx.empty(), freeze == Freeze::original);
  EXPECT_EQ(variants.resume.empty(), freeze >= Freeze::drain);
}

TEST(Plan, KeepsOriginalWhatIsTiedToItsModule) {
  expect_plan({.before = "mov.u64 %a, f;", .declarations = ".func f() { ret; }"}, Freeze::original,
              "address of the function f");
  expect_plan({.before = "ld.global.u64 %a, [%out]; shape: .callprototype _ (); call %a, (), shape;"},
              Freeze::original, "function pointer");
  expect_plan({.before = "{ .param .b64 p; st.param.b64 [p], %out; call free, (p); }",
               .declarations = ".extern .func free(.param .b64 p);"},
              Freeze::original, "calls free");
  expect_plan({.before = "mov.u64 %a, image;", .declarations = ".global .texref image;"}, Freeze::original,
              "texture");
  expect_plan({.before = "cvta.const.u64 %a, c; st.global.u64 [%out], %a;", .declarations = ".const .u32 c;"},
              Freeze::original, "address of a __constant__");
  expect_plan({.before = "ld.const.u64 %a, [p];", .declarations = ".const .u32 c; .const .u64 p = c;"},
              Freeze::original, "holds an address");
  expect_plan({.before = "ld.const.u32 %t, [c]; ld.global.u32 %u, [g];",
               .declarations = ".const .b8 c[65536]; .global .u32 g;"},
              Freeze::original, "no constant memory");
}

TEST(Plan, SeesWhichBranchesMayPartThreadsBetweenBarriers) {
  const auto branching = [](const char* choice, const char* barrier = "bar.sync") {
    return Source{.before = fmt::format("ld.param.u64 %a, [in]; {0} setp.lt.u32 %q, %t, 32; @%q bra other;"
                                        "{1} 0; bra join; other: {1} 0; {1} 0; join:",
                                        choice, barrier),
                  .declarations = ".global .u32 word;"};
  };
  for (const char* common :
       {"ld.global.u32 %t, [%a];", "ld.u32 %t, [%a];", "mov.u32 %u, tile; ld.shared.u32 %t, [%u];"}) {
    expect_plan(branching(common), Freeze::inflight, "each of its long loops", false);
    expect_plan(branching(common, "barrier.sync"), Freeze::cta, "different barriers", false);
  }
  for (const char* own :
       {"mov.u32 %t, %tid.x;", "ld.global.u32 %t, [%out];",
        ".local .u32 mine; st.local.u32 [mine], %x; cvta.local.u64 %a, mine; ld.u32 %t, [%a];",
        "ld.volatile.global.u32 %t, [%a];", "st.shared.u32 [tile], %x; ld.volatile.shared.u32 %t, [tile];",
        "atom.global.add.u32 %t, [word], 1;",
        ".local .u32 mine; st.local.u32 [mine], %x; ld.local.u32 %t, [mine];"}) {
    SCOPED_TRACE(own);
    expect_plan(branching(own), Freeze::cta, "different barriers", false);
  }
}

TEST(Plan, FollowsTheAddressOfAConstant) {
  const std::string keep = R"(.const .u32 c;
    .func keep(.param .b64 what, .param .b64 where) { .reg .b64 %a, %b;
      ld.param.b64 %a, [what]; ld.param.b64 %b, [where]; st.u64 [%b], %a; ret; }
    .func copy(.param .b64 what, .param .b64 where) { .reg .b64 %a, %b, %c;
      ld.param.b64 %a, [what]; ld.param.b64 %b, [where]; ld.u32 %c, [%a]; st.u64 [%b], %c; ret; })";
  const auto calling = [](const char* function) {
    return fmt::format(
        "{{ .param .b64 p, q; st.param.b64 [p], %a; st.param.b64 [q], %out; call {}, (p, q); }}", function);
  };
  const auto after = [&](const std::string& code) {
    return Source{.before = "cvta.const.u64 %a, c;" + code, .declarations = keep};
  };
  for (const std::string& code :
       {calling("keep"), std::string("setp.eq.u32 %q, %n, 0; selp.b64 %b, %a, %out, %q; st.u64 [%out], %b;"),
        std::string(".local .u64 own; st.local.u64 [own], %a; ld.local.u64 %b, [own]; st.u64 [%out], %b;")})
    expect_plan(after(code), Freeze::original, "address of a __constant__");
  expect_plan(after(calling("copy")), Freeze::inflight, "tier T");
}

TEST(Plan, TakesCodeThatItCannotSeeToLoop) {
  const auto loops = [](const char* body) {
    const std::string text = fmt::format(
        ".version 8.0\n.target sm_80\n.address_size 64\n.extern .func f();\n.entry k() {{ .reg .b64 %a; {} "
        "}}",
        body);
    return ptx::plan_kernel(ptx::parse(text).value(), "k", {})->loops;
  };
  EXPECT_TRUE(loops("call f;"));
  EXPECT_TRUE(loops("shape: .callprototype _ (); call %a, (), shape;"));
  EXPECT_TRUE(loops("bra %a;"));
  EXPECT_FALSE(loops("mov.u64 %a, f;"));
}

TEST(Plan, GivesTheLineOfAMalformedInstruction) {
  for (const char* instruction :
       {"ld.param.u32;", "ld.param.u32 1, [n];", "ld.u32 %t, %a;", "st.local.u32 [%a];", "atom.cas.b32 %t;",
        "mov.u32;", "add.u32 [%a], 1, 2;", "bra %a;"}) {
    SCOPED_TRACE(instruction);
    expect_plan({.inside = instruction}, Freeze::original, "(PTX line 13)");
  }
}

TEST(Plan, NeedsRoomForTwoMoreParameters) {
  expect_plan({.more_parameters = ", .param .b8 big[32732]"}, Freeze::inflight, "tier T");
  expect_plan({.more_parameters = ", .param .b8 big[32733]"}, Freeze::original, "32764");
  expect_plan({.header = ".version 8.0\n.target sm_80", .more_parameters = ", .param .b8 big[4061]"},
              Freeze::original, "4096");
}

TEST(Plan, DrainsWhatBelongsToOneLaunch) {
  expect_plan({.directives = ".reqnctapercluster 2"}, Freeze::drain, "clusters");
  expect_plan({.before = "barrier.cluster.arrive;"}, Freeze::drain, "barrier.cluster.arrive");
  expect_plan({.before = "mov.u32 %t, %envreg1;"}, Freeze::drain, "%envreg1");
  expect_plan({.before = "mov.u64 %a, %gridid;"}, Freeze::drain, "%gridid");
  expect_plan({.inside = "novelty.b32 %x, %x;"}, Freeze::drain, "novelty.b32");
}

TEST(Plan, DrainsWhatMayWaitForAnotherCtaUnlessTierPIsOn) {
  for (const char* load :
       {"ld.volatile.global.u32 %n, [%out];", "ld.acquire.gpu.u32 %n, [%out];",
        "ld.global.cg.u32 %n, [%out];", "ld.global.u32 %n, [%out]; nanosleep.u32 20;",
        "ld.global.u32 %n, [%out]; call f;",
        "atom.global.exch.b32 %t, [%out], 1; setp.eq.u32 %q, %t, 0; @%q bra on; mov.u32 %i, 0; on:",
        "ld.volatile.u32 %t, [%out]; st.local.u32 [own+4], %t; ld.local.u32 %n, [own+4];"}) {
    SCOPED_TRACE(load);
    const bool calls = std::string_view(load).ends_with("call f;");
    const Source source{.before = ".local .align 4 .b8 own[8];",
                        .inside = load,
                        .declarations = calls ? ".func f() { ret; }" : ""};
    expect_plan(source, Freeze::drain, "another CTA", false);
    EXPECT_FALSE(source.rewrite().plan.waits);
    expect_plan(source, Freeze::inflight, "though a loop may wait for another CTA");
    EXPECT_TRUE(source.rewrite({.tier_p = true}).plan.waits);
  }
}

// Stopping between CTAs would leave those that run waiting for one that never starts.
TEST(Plan, DrainsWhatWaitsAndCannotStopEverywhere) {
  const char* spin = "ld.volatile.global.u32 %n, [%out];";
  expect_plan({.before = "mov.u32 %t, %smid;", .inside = spin}, Freeze::drain, "another CTA");
  expect_plan({.before = "ld.global.f32 %f, [%out]; div.full.f32 %g, %f, 3.0;",
               .inside = spin,
               .after = R"(add.f32 %f, %g, %f; mov.b32 %x, %f;
                           more: mad.lo.u32 %x, %x, %x, 3; setp.ne.u32 %q, %x, 0; @%q bra more;)"},
              Freeze::drain, "fused multiply-add");
  expect_plan({.before = "call f;", .declarations = R"(.global .u32 flag;
                 .func f() { .reg .b32 %v; .reg .pred %p; ld.volatile.global.u32 %v, [flag]; setp.eq.u32 %p, %v, 0;
                             @%p call f; ret; })"},
              Freeze::drain, "another CTA");
  EXPECT_EQ(Source{.inside = spin}.rewrite({.best = Freeze::cta, .tier_p = true}).plan.freeze, Freeze::drain);
}

TEST(Plan, SeesNoWaitWhereThereCanBeNone) {
  expect_plan(
      {.inside = "bar.sync 0; atom.shared.exch.b32 %t, [tile], 1; bar.sync 0; ld.shared.u32 %n, [tile];"},
      Freeze::inflight, "tier U");
  expect_plan({.inside = "atom.global.add.u32 %x, [%out], 1;"}, Freeze::inflight, "tier T");
  expect_plan({.before = "ld.volatile.global.u32 %n, [%out];", .inside = "membar.gl;"}, Freeze::inflight,
              "tier T");
  expect_plan(
      {.before = ".local .align 4 .b8 own[8];",
       .inside = "ld.volatile.global.u32 %t, [%out]; st.local.u32 [own], %t; ld.local.u32 %n, [own+4];"},
      Freeze::inflight, "tier T");
}

TEST(Plan, StopsAtCtaBoundariesWhatASlotCannotHold) {
  expect_plan({.before = "mbarrier.init.shared.b64 [tile], 1;"}, Freeze::cta, "mbarrier.init");
  expect_plan({.inside = "bar.sync 1, 32;"}, Freeze::cta, "named barriers");
  expect_plan({.before = "mov.u32 %t, %smid;"}, Freeze::cta, "%smid");
  expect_plan({.before = "mov.u32 %n, %globaltimer_lo;"}, Freeze::cta, "%globaltimer");
  expect_plan({.before = "add.cc.u32 %t, %x, %x;", .after = "addc.u32 %x, %x, 0;"}, Freeze::cta, "carry");
  expect_plan({.inside = "ld.volatile.shared.u32 %n, [tile];"}, Freeze::cta, "another thread", false);
  expect_plan({.before = "setp.eq.u32 %q, %x, 0; @%q bra side;", .inside = "side:"}, Freeze::cta,
              "more than one entry");
  expect_plan({.header = ".version 8.0\n.target sm_61"}, Freeze::cta, "sm_70 or later");
}

TEST(Plan, HasNoSiteWhereAnAddressCannotBeRebased) {
  expect_plan({.before = "cvta.shared.u64 %a, tile; ld.global.u32 %t, [%out]; setp.eq.u32 %q, %t, 0; "
                         "selp.b64 %b, %a, %out, %q;",
               .after = "ld.u32 %x, [%b];"},
              Freeze::cta, "unknown way");
}

// The run and resume variants have frames of different sizes, so a rounded address would be another byte's.
TEST(Plan, HasNoSiteIfItReliesOnWhereAVariableLies) {
  const char* own = ".local .align 4 .b8 own[64]; mov.u64 %b, own;";
  expect_plan({.before = own, .inside = "add.u64 %a, %b, 31; and.b64 %a, %a, -32; st.local.u32 [%a], %x;"},
              Freeze::cta, "relies on where");
  expect_plan({.before = own, .inside = "add.u64 %a, %b, 3; and.b64 %a, %a, -4; st.local.u32 [%a], %x;"},
              Freeze::inflight, "tier T");
  for (const char* rounding :
       {"add.u32 %t, %t, 4095; and.b32 %t, %t, -4096;", "rem.u32 %u, %t, 24; add.u32 %t, %t, %u;"}) {
    expect_plan({.before = std::string("mov.u32 %t, tile;") + rounding, .inside = "st.shared.u32 [%t], %x;"},
                Freeze::cta, "relies on where");
  }
  expect_plan({.inside = "shl.b32 %t, %i, 2; st.shared.u32 [%t], %x;"}, Freeze::cta, "relies on where");
  expect_plan({.inside = "cvta.shared.u64 %a, 1024; st.u32 [%a], %x;"}, Freeze::cta, "relies on where");
}

TEST(Plan, AlignsASharedVariableAsFarAsItsAddressIsRounded) {
  const Source source{.before = "mov.u32 %t, tile; add.u32 %u, %t, 31; and.b32 %u, %u, -32;",
                      .inside = "st.shared.u32 [%u], %x;"};
  const ptx::Variants variants = source.rewrite();
  ASSERT_EQ(variants.plan.freeze, Freeze::inflight) << variants.plan.reason;
  const ptx::Module module = ptx::parse(variants.ptx).value();
  for (const std::string& entry : {variants.run, variants.resume})
    EXPECT_EQ(module.find_function(entry)->variables.at(0).alignment(), 32);
}

TEST(Plan, TakesNoLoopForShortWhoseBoundIsALargeUnsignedNumber) {
  for (const char* test : {"setp.lt.u32 %p, %i, 4000000000;", "setp.ne.s32 %p, %i, -1;"}) {
    const std::string text = fmt::format(
        ".version 8.0\n.target sm_80\n.address_size 64\n.entry k() {{ .reg .b32 %i; .reg .pred %p;"
        "mov.u32 %i, 0; top: add.u32 %i, %i, 1; {} @%p bra top; }}",
        test);
    EXPECT_EQ(ptx::plan_kernel(ptx::parse(text).value(), "k", {})->freeze, Freeze::inflight) << test;
  }
}

// Each half of a warp runs a loop of its own, and their collectives pair up.
TEST(Plan, KnowsThatACollectiveMayMeetAnother) {
  const Source source{.before = R"(
    and.b32 %t, %x, 1; setp.eq.u32 %q, %t, 0; @%q bra top;
    other: bar.warp.sync -1; mad.lo.u32 %x, %x, 5, %i; xor.b32 %x, %x, %n; mad.lo.u32 %x, %x, 3, 1;
    add.u32 %i, %i, 1; setp.lt.u32 %p, %i, %n; @%p bra other; bra done;)",
                      .inside = "bar.warp.sync -1;",
                      .after = "done:"};
  const Job job{.ptx = source.text(), .block = {64, 1, 1}, .n = 200};
  for (const bool tier_p : {false, true}) {
    const Trial trial = compare_frozen_runs(job, {.tier_p = tier_p, .poll_instructions = 100}, 1, 4);
    EXPECT_TRUE(trial.plan.reason.ends_with("its lanes keep together")) << trial.plan.reason;
  }
}

// A thread that has left the first loop runs the second for as many trips, while the rest wait for it to
// exit.
TEST(Plan, KnowsThatThreadsTakeDifferentValuesOutOfALoopWithABarrier) {
  const Source source{.before = "add.u32 %n, %n, %x;",
                      .inside = "bar.sync 0;",
                      .after =
                          "mov.u32 %t, 0; tail: add.u32 %t, %t, 1; setp.lt.u32 %q, %t, %i; @%q bra tail;"
                          "add.u32 %x, %x, %t;"};
  for (const bool tier_p : {false, true})
    EXPECT_GT(compare_frozen_runs({.ptx = source.text(), .n = 60},
                                  {.tier_p = tier_p, .poll_instructions = 30}, 1, 6)
                  .saved,
              0);
}

// A race may let some warps out of the first loop. The rest then wait at its barrier for them to exit.
TEST(Plan, TrustsAPlainLoadOnlyIfThreadsThatDisagreedWouldBreakARule) {
  const auto reason = [](const char* last) {
    return Source{
        .before = "ld.param.u64 %a, [in];",
        .inside = "bar.sync 0; ld.global.u32 %n, [%a];",
        .after = fmt::format("tail: mad.lo.u32 %x, %x, %x, 3; setp.ne.u32 %q, %x, 0; @%q bra tail; {}", last)}
        .rewrite()
        .plan.reason;
  };
  EXPECT_TRUE(reason("").starts_with("stops in 1 of its 2")) << reason("");
  EXPECT_TRUE(reason("bar.sync 0;").starts_with("stops in each")) << reason("bar.sync 0;");
}

// The upper half of each warp keeps out of the loop and of what follows it.
Source half_warps(std::string after) {
  return {.before = "add.u32 %n, %n, %x; and.b32 %t, %x, 16; setp.ne.u32 %q, %t, 0; @%q bra done;",
          .after = std::move(after) + " done: bar.sync 0;"};
}

TEST(Plan, HasNoSiteBeforeACollectiveOfPartOfAWarp) {
  expect_plan(half_warps("shfl.sync.bfly.b32 %x, %x, 1, 31, 0xffff;"), Freeze::cta, "part of a warp");
  for (const char* in_step : {"st.volatile.shared.u32 [tile], %x; ld.shared.u32 %x, [tile+4];",
                              "st.volatile.shared.u32 [tile], %x; st.volatile.shared.u32 [tile+4], %x;",
                              "st.shared.u32 [tile], %x; ld.volatile.shared.u32 %x, [tile+4];",
                              "cvta.shared.u64 %a, tile; ld.volatile.u32 %t, [%a]; st.u32 [%a+4], %t;"})
    expect_plan(half_warps(in_step), Freeze::cta, "part of a warp");
}

TEST(Plan, KnowsWhichVolatileAccessesCannotCountOnTheWarp) {
  for (const char* lone :
       {"st.volatile.shared.u32 [tile], %x;", "ld.volatile.shared.u32 %x, [tile];",
        "ld.volatile.u32 %t, [%out]; st.volatile.u32 [%out+512], %t; st.shared.u32 [tile], %x;"})
    expect_plan(half_warps(lone), Freeze::inflight, "each of its long loops (tier U)", false);
}

// Only if all threads have the same bound can they poll together, in a loop that is followed by another's
// barrier.
TEST(Plan, TakesASharedVariableAsUniformOnlyIfNoStoreRacesWithTheLoad) {
  const auto plan = [](std::string setup) {
    return Source{.before = ".shared .u32 bound; mov.u32 %u, 0; outer: mov.u32 %i, 0;" + std::move(setup),
                  .after = "bar.sync 0; add.u32 %u, %u, 1; setp.lt.u32 %q, %u, 1000000; @%q bra outer;"}
        .rewrite({.gathering = false})
        .plan.reason;
  };
  const std::string load = "ld.shared.u32 %n, [bound];";
  const std::string store = "setp.eq.u32 %q, %x, 0; @%q st.shared.u32 [bound], %u;";
  EXPECT_TRUE(plan(store + "bar.sync 0;" + load).starts_with("stops in each"));
  for (const std::string& racy : {store + load, "bar.sync 0;" + load + store,
                                  "bar.sync 0; @%q bra skip;" + store + "bra on; skip:" + load + "on:",
                                  "mov.u32 %t, bound; bar.sync 0; st.shared.u32 [%t], %x;" + load})
    EXPECT_TRUE(plan(racy).starts_with("stops in 1 of its 2")) << racy;
}

// Some warps would come to a vote of ours while the others are at a barrier of the kernel's.
TEST(Plan, AddsNoBarrierWhereThreadsMayBeAtDifferentOnes) {
  const std::string diverge = "add.u32 %n, %n, %x;";
  const std::string shuffle = "shfl.sync.bfly.b32 %x, %x, 1, 31, -1;";
  const std::string leave_early =
      "shr.u32 %t, %x, 5; first: barrier.sync 0; sub.u32 %t, %t, 1; setp.ge.s32 %q, %t, 0; @%q bra first;";
  const std::string get_ahead = "setp.lt.u32 %q, %x, 32; @%q barrier.sync 0; barrier.sync 0;";
  for (const Source& source :
       {Source{.before = leave_early + diverge, .after = shuffle},
        Source{.before = leave_early, .after = shuffle},
        Source{.before = get_ahead + diverge, .after = shuffle + "@!%q barrier.sync 0;"},
        Source{.before = get_ahead, .after = "@!%q barrier.sync 0;"}}) {
    SCOPED_TRACE(source.before);
    EXPECT_TRUE(source.rewrite().plan.reason.ends_with("takes tier P")) << source.rewrite().plan.reason;
    const Job job{.ptx = source.text(), .block = {64, 1, 1}, .n = 60};
    compare_frozen_runs(job, {.poll_instructions = 30}, 1, 4);
    EXPECT_GT(compare_frozen_runs(job, {.tier_p = true, .poll_instructions = 30}, 1, 4).saved, 0);
  }
  // Warps that are specialised by one branch after another.
  expect_plan({.before = "setp.ge.u32 %q, %x, 32; @%q bra second; bar.sync 0;" + diverge,
               .after = "bar.sync 0; second: @!%q bra done; bar.sync 0; bar.sync 0; done:"},
              Freeze::cta, "takes tier P", false);
}

// A thread that found the pool full would spin for ever on a neighbour that had stopped.
TEST(Plan, NeedsRoomForAllIfThreadsWaitWithinTheirCta) {
  EXPECT_TRUE(Source{.inside = "ld.volatile.shared.u32 %n, [tile];"}.rewrite({.tier_p = true}).plan.waits);
}

// Those that stay come back to the collective, and wait there for the others to exit.
TEST(Plan, KnowsThatAThreadOnItsWayOutHoldsUpTheRest) {
  const std::string way_out = R"(
    and.b32 %t, %x, 0x1f0; setp.eq.u32 %q, %t, 0; @!%q bra stay; mov.u32 %t, %n;
    last: mad.lo.u32 %x, %x, 5, %t; sub.u32 %t, %t, 1; setp.ne.u32 %q, %t, 0; @%q bra last;
    red.global.add.u32 [%out], %x; ret; stay:)";
  for (const char* wait : {"vote.sync.ballot.b32 %u, %p, -1;", "setp.gt.u32 %q, %i, 2; @%q bar.sync 0;"}) {
    const Source source{.before = "mov.pred %p, 1;", .inside = wait + way_out};
    EXPECT_TRUE(source.rewrite().plan.reason.ends_with("takes tier P")) << source.rewrite().plan.reason;
    const Job job{.ptx = source.text(), .n = 60};
    compare_frozen_runs(job, {.poll_instructions = 30}, 1, 6);
    EXPECT_GT(compare_frozen_runs(job, {.tier_p = true, .poll_instructions = 30}, 1, 6).saved, 0);
  }
}

// The sum has two products, of which ptxas fuses one.
TEST(Plan, KeepsAProductWithItsSum) {
  Source source{.before = "ld.global.f32 %f, [%out]; mul.f32 %g, %f, 3.0;",
                .after = "mul.f32 %f, %f, %f; add.f32 %f, %g, %f; mov.b32 %x, %f;"};
  expect_plan(source, Freeze::cta, "fused multiply-add");
  const ptx::Variants unfused = source.rewrite({.fmad = false});
  EXPECT_EQ(unfused.plan.freeze, Freeze::inflight);
  EXPECT_NE(unfused.ptx.find("mul.rn.f32"), std::string::npos);
  EXPECT_EQ(unfused.ptx.find("add.f32"), std::string::npos);
  source.header += ", debug";
  EXPECT_EQ(source.rewrite().ptx, unfused.ptx);
}

// ptxas fuses each of these with the sum.
TEST(Plan, SeesProductsInDisguise) {
  for (const char* product :
       {"div.approx.ftz.f32 %g, 3.0, %f;", "div.full.f32 %g, %f, 3.0;",
        "mov.f32 %g, %f; mul.f32 %g, %g, 3.0;", ".reg .f32 %h; mul.f32 %h, %f, 3.0; cvt.f32.f32 %g, %h;"}) {
    expect_plan({.before = std::string("ld.global.f32 %f, [%out];") + product,
                 .after = "add.f32 %f, %g, %f; mov.b32 %x, %f;"},
                Freeze::cta, "fused multiply-add");
  }
  expect_plan({.before = "ld.global.f32 %f, [%out]; mul.f32 %g, %f, %f; mov.b64 %a, {%g, %f};",
               .after = ".reg .f32 %h, %k; mov.b64 {%h, %k}, %a; add.f32 %h, %h, %k; mov.b32 %x, %h;"},
              Freeze::cta, "fused multiply-add");
}

TEST(Plan, KeepsACallBetweenAQuotientAndASum) {
  const auto dividing = [](const char* mode) {
    return Source{.before = "{ .param .b32 p; call (p), f; ld.param.f32 %f, [p]; } add.f32 %f, %f, 1.0;",
                  .after = "mov.b32 %x, %f;",
                  .declarations = fmt::format(R"(.func (.param .b32 r) f() {{ .reg .b32 %c; .reg .f32 %v;
                    mov.u32 %c, %ctaid.x; cvt.rn.f32.u32 %v, %c; div.{}.f32 %v, %v, 3.0; st.param.f32 [r], %v; }})",
                                              mode)};
  };
  expect_plan(dividing("approx"), Freeze::drain, "cannot be inlined");
  expect_plan(dividing("rn"), Freeze::inflight, "tier T");
}

TEST(Plan, GivesNoMoreThanTheOptionsAllow) {
  for (const Freeze best : {Freeze::inflight, Freeze::cta, Freeze::drain, Freeze::original})
    EXPECT_EQ(Source().rewrite({.best = best}).plan.freeze, best);
}

TEST(Plan, ListsParametersAndThoseThatBoundLoops) {
  const ptx::Variants variants = Source{.before =
                                            "ld.param.u32 %t, [flag]; setp.eq.u32 %q, %t, 0; @%q bra on; "
                                            "mov.u32 %n, 99999; on: ld.param.u8 %u, [c];",
                                        .inside = "add.u32 %x, %x, %u;",
                                        .more_parameters = ", .param .u8 c, .param .align 16 .b8 flag[20]"}
                                     .rewrite();
  EXPECT_EQ(variants.plan.loop_parameters, (std::vector<uint32_t>{2, 4}));
  EXPECT_EQ(variants.plan.parameters.back().offset, 32);
  EXPECT_EQ(variants.control.offset, 56);
  EXPECT_EQ(variants.seq.offset, 64);
}

TEST(Plan, SaysWhetherMemoryMayBoundALoop) {
  EXPECT_FALSE(Source{.inside = "ld.global.u32 %x, [%out];"}.rewrite().plan.loops_on_memory);
  for (const char* bound :
       {"ld.global.nc.u32 %n, [%out];", "ld.const.u32 %n, [c];", "mov.u32 %n, %clock;",
        "again: atom.global.exch.b32 %t, [%out], 1; setp.ne.u32 %q, %t, 0; @%q bra again;"})
    EXPECT_TRUE((Source{.before = bound, .declarations = ".const .u32 c;"}.rewrite().plan.loops_on_memory))
        << bound;
}

TEST(Plan, NamesAKernelThatIsMissing) {
  const Result<ptx::FreezePlan> plan = ptx::plan_kernel(ptx::parse(Source().text()).value(), "other", {});
  ASSERT_FALSE(plan);
  EXPECT_EQ(plan.error().what, "the PTX has no kernel other");
}

TEST(SideModule, HoldsOnlyWhatTheKernelReaches) {
  const ptx::Variants variants =
      Source{.before = "call used; mov.u64 %a, $str;",
             .declarations =
                 ".global .u32 g, idle; .global .b8 $str[2] = {65}; .const .u32 c, spare; .func unused() { "
                 "ret; }"
                 ".func used() { .reg .b32 %r; ld.const.u32 %r, [c]; st.global.u32 [g], %r; ret; }"}
          .rewrite();
  EXPECT_EQ(variants.globals, std::vector<std::string>{"g"});
  ASSERT_EQ(variants.constants.size(), 1);
  EXPECT_EQ(variants.constants[0].name, "c");
  const ptx::Module side = ptx::parse(variants.ptx).value();
  EXPECT_TRUE(side.find_function("used") && side.find_variable("$str") &&
              side.find_variable(variants.address_table));
  EXPECT_FALSE(side.find_function("unused") || side.find_variable("g") || side.find_variable("spare"));
}

TEST(SideModule, CapsRegisters) {
  const auto cap_of = [](const Source& source, unsigned most) {
    const ptx::Variants variants = source.rewrite({.max_registers = most});
    return ptx::parse(variants.ptx)->find_function(variants.resume)->directive("maxnreg")->values.at(0);
  };
  EXPECT_EQ(cap_of({}, 40), 40);
  EXPECT_EQ(cap_of({.directives = ".maxnreg 32"}, 40), 32);
  for (const bool cap_run : {true, false}) {
    const ptx::Variants variants = Source{}.rewrite({.max_registers = 40, .cap_run_variant = cap_run});
    const ptx::Module module = ptx::parse(variants.ptx).value();
    EXPECT_EQ(module.find_function(variants.run)->directive("maxnreg") != nullptr, cap_run);
    EXPECT_NE(module.find_function(variants.resume)->directive("maxnreg"), nullptr);
  }
}

TEST(SideModule, AssemblesForAnOldTarget) {
  const ptx::Variants variants = Source{.header = ".version 5.0\n.target sm_52"}.rewrite();
  EXPECT_TRUE(assemble(variants.ptx, "sm_75").contains(variants.resume));
}

TEST(Slot, HoldsRegistersOfEveryWidth) {
  const Source source{
      .before =
          ".reg .b8 %byte; .reg .f16 %half; .reg .f16x2 %halves; .reg .b128 %wide; .local .b8 odd[3];"
          "cvt.u8.u32 %byte, %x; cvt.rn.f16.u32 %half, %x; mov.b32 %halves, {%half, %half};"
          "cvt.u64.u32 %a, %x; not.b64 %b, %a; mov.b128 %wide, {%a, %b}; st.local.u8 [odd+2], %x;",
      .after =
          "cvt.u32.u8 %t, %byte; add.u32 %x, %x, %t; cvt.rzi.u32.f16 %t, %half; add.u32 %x, %x, %t;"
          "mov.b32 %t, %halves; add.u32 %x, %x, %t; mov.b128 {%a, %b}, %wide; mul.hi.u64 %a, %a, %b;"
          "cvt.u32.u64 %t, %a; add.u32 %x, %x, %t; ld.local.u8 %t, [odd+2]; add.u32 %x, %x, %t;"};
  EXPECT_GT(compare_frozen_runs({.ptx = source.text(), .n = 200}, {.poll_instructions = 40}, 1, 4).saved, 0);
  EXPECT_EQ(assemble(source.rewrite().ptx, "sm_90").size(), 2);
}

// Where the next strip would end lies beyond the range of the counter.
TEST(Strips, EndWithTheLoopNearTheLimitsOfItsCounter) {
  for (const char* start :
       {"mov.u32 %i, 0xfffffe00; mov.u32 %n, 0xffffffff;", "mov.u32 %i, 0x7fffff00; add.u32 %n, %i, 500;"}) {
    const Job job{.ptx = Source{.before = start}.text()};
    EXPECT_GT(compare_frozen_runs(job, {.poll_instructions = 300}, 1, 4).saved, 0) << start;
  }
}

}  // namespace
}  // namespace hkc::test
