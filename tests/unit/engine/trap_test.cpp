// Illegal programs.

#include "tests/unit/engine/rig.h"

namespace softgpu::test {
namespace {

using enum Trap::Kind;

struct Mishap {
  std::string body;
  Trap::Kind kind;
  const char* text;
  int line = 0;
};

void check_traps(std::initializer_list<Mishap> cases, const char* declarations = "") {
  for (const Mishap& each : cases) {
    SCOPED_TRACE(each.body);
    Rig rig(each.body, declarations);
    expect_trap(rig, 64, each.kind, each.text, each.line);
  }
}

TEST(Trap, SaysWhere) {
  Rig rig("setp.eq.u32 p, tid, 37; setp.eq.and.u32 p, cta, 2, p;\n@p trap;");
  rig.config.grid.x = 3;
  EXPECT_EQ(rig.trap(64).message(),
            "a thread executed trap (kernel k, CTA (2,0,0), thread (37,0,0), PTX line 4)");
}

TEST(Trap, BadAddresses) {
  check_traps(
      {{"ld.global.u32 r, [buffer+16384];", kIllegalAddress, "4-byte read of global"},
       {"st.u8 [buffer+-1], 0;", kIllegalAddress, "1-byte write of global"},
       {"ld.global.v2.u32 {a, b}, [three+8];", kIllegalAddress, "outside the 12 bytes"},
       {"ld.global.v2.u32 {a, b}, [buffer+4];", kMisalignedAddress, "8-byte read"},
       {"atom.add.u32 r, [mine+2], 1;", kMisalignedAddress, "atomic"},
       {".shared .u32 s[63]; mov.u32 a, s; mad.lo.u32 a, tid, 4, a;\nst.shared.u32 [a], 0;", kIllegalAddress,
        "shared", 1},
       {".local .u32 l; ld.local.u32 r, [l+4];", kIllegalAddress, "local"},
       {".local .u32 l; cvta.local.u64 d, l; atom.add.u32 r, [d], 1;", kIllegalAddress, "does not allow"},
       {".shared .u32 s; cvta.shared.u64 d, s; ld.global.u32 r, [d];", kIllegalAddress, "global"},
       {"ld.const.u32 r, [one+4];", kIllegalAddress, "constant"},
       {"ld.param.u32 r, [out+8];", kIllegalAddress, "parameter"},
       {"ld.u8 r, [d];", kIllegalAddress, "nothing is allocated"}},
      ".global .align 8 .u32 three[3]; .const .u32 one;");
}

TEST(Trap, AGenericSharedAddressDoesNotOutliveItsLaunch) {
  Rig rig(
      ".shared .u32 s; cvta.shared.u64 d, s; atom.exch.b64 e, [kept], d; setp.ne.u64 p, e, 0; @p ld.u32 r, "
      "[e];",
      ".global .u64 kept;");
  rig.run(1, 1);
  EXPECT_EQ(rig.trap(1, 2).kind, kIllegalAddress);
}

TEST(Trap, MemoryThatIsFreedBetweenSteps) {
  Rig rig("LOOP: ld.u32 r, [buffer]; bra LOOP;");
  const auto launch = rig.start(1);
  EXPECT_EQ(launch->step(100), Launch::State::kRunning);
  rig.release(rig.buffer);
  EXPECT_EQ(launch->step(100), Launch::State::kTrapped);
}

TEST(Trap, Barriers) {
  check_traps(
      {{"setp.lt.u32 p, tid, 5; @p bra B; bar.sync 0; ret; B: bar.sync 0;", kDivergence, "aligned barrier"},
       {"setp.lt.u32 p, tid, 5; @p bra B; barrier.sync 0; ret; B: barrier.sync.aligned 0;", kDivergence,
        "aligned"},
       {"setp.lt.u32 p, tid, 32; @p bra B; bar.sync 0; ret; B: bar.sync 0;", kDivergence, "whole CTA"},
       {"setp.lt.u32 p, tid, 32; @p bra B; barrier.sync 0; ret; B: barrier.red.or.pred q, 0, p;", kDivergence,
        "reduction"},
       {"setp.lt.u32 p, tid, 5; @p bra B; barrier.sync 0; ret; B: barrier.sync 1;", kDeadlock, "split"},
       {"shr.u32 a, tid, 5; bar.sync a;", kDeadlock, "every thread"},
       {"bar.sync 1, 96;", kDeadlock, "every thread"},
       {"and.b32 a, tid, 1; bar.sync a;", kDivergence, "different operands"},
       {"mov.u32 a, 16; bar.sync a;", kIllegalInstruction, "no barrier 16"},
       {"mov.u32 a, 40; bar.sync 1, a;", kIllegalInstruction, "40"}});
}

TEST(Trap, UniformInstructionsThatDiverge) {
  const std::string split = "setp.lt.u32 p, tid, 5;";
  const char* functions = ".func one() { ret; } .func two() { ret; }";
  check_traps({{split + "@p bra.uni B; add.u32 a, a, 1; B:", kDivergence, ".uni"},
               {split + "@!p ret.uni;", kDivergence, ".uni"},
               {split + "@p call.uni one;", kDivergence, ".uni"},
               {split + "selp.u32 a, 0, 1, p; T: .branchtargets A, B; brx.idx.uni a, T; A: ret; B:",
                kDivergence, ".uni"},
               {split + "mov.u64 d, one; @p mov.u64 d, two; S: .callprototype _ (); call.uni d, (), S;",
                kDivergence, ".uni"}},
              functions);
  // Only the lanes that come to it together have to agree, and warps need not.
  for (const char* around :
       {"setp.lt.u32 p, tid, 32;", "setp.lt.u32 p, tid, 32; setp.eq.u32 q, tid, 3; @q bra B;"}) {
    Rig rig(std::string(around) + "@p bra.uni B; st.u32 [mine], 1; B:");
    expect_words(rig, tabulate(64, [](uint32_t i) { return i / 32; }));
  }
}

TEST(Trap, MemberMasks) {
  check_traps({{"shfl.sync.idx.b32 r, tid, 0, 31, 0xffff;", kDivergence, "own member mask"},
               {"setp.lt.u32 p, tid, 5;\n@p vote.sync.any.pred q, p, -1;\nbarrier.sync 0;", kDivergence,
                "not honoured", 1},
               {"setp.lt.u32 p, tid, 5; @p vote.sync.any.pred q, p, -1; @!p vote.sync.all.pred q, p, -1;",
                kDivergence, "not honoured"},
               {"setp.eq.u32 p, tid, 0; selp.b32 a, 3, -1, p; bar.warp.sync a; bar.sync 0;", kDivergence,
                "not honoured"}});
}

TEST(Trap, AlignedCollectives) {
  const std::string load = "ldmatrix.sync.aligned.m8n8.x1.b16 {r}, [buffer];";
  const std::string split = "setp.lt.u32 p, tid, 5;";
  check_traps(
      {{split + "@p " + load + "@!p " + load, kDivergence, "aligned collective"},
       {split + "@p " + load + "barrier.sync 0;", kDivergence, "aligned collective"},
       {split + "@p ret;" + load, kDivergence, "whole warp"},
       {"ldmatrix.sync.aligned.m8n8.x1.b16 {r}, [buffer+8];", kMisalignedAddress, "16-byte read"},
       {"wmma.load.a.sync.aligned.row.m8n8k4.f64 {d}, [mine];", kDivergence, "different addresses"},
       {"wmma.load.a.sync.aligned.row.m8n8k4.f64 {d}, [buffer], 1024;", kIllegalAddress, "8-byte read"}});
}

TEST(Trap, AsynchronousCopiesAndTextures) {
  const std::string shared = ".shared .align 16 .u64 s[2];";
  check_traps({{shared + "cp.async.cg.shared.global [s], [buffer+4], 16;", kMisalignedAddress, "cp.async"},
               {shared + "cp.async.cg.shared.global [s], [buffer+16384], 16;", kIllegalAddress, "global"},
               {shared + "cp.async.ca.shared.global [s], [buffer], 4, 8;", kIllegalInstruction, "8 of 4"},
               {shared + "mbarrier.init.shared.b64 [s], 1; mbarrier.arrive.shared.b64 d, [s], 2;",
                kIllegalInstruction, "mbarrier"},
               {"tex.1d.v4.u32.s32 {r, a, b, c}, [buffer, {tid}];", kIllegalAddress, "not a texture"}});
}

TEST(Trap, ControlFlow) {
  check_traps(
      {{"t: .branchtargets A; brx.idx tid, t; A:", kIllegalInstruction, "branch index"},
       {"t: .callprototype _ (); call buffer, t;", kIllegalInstruction, "no function"},
       {"call forever;", kStackOverflow, "stack overflow", -1},
       {"call elsewhere;", kUnsupported, "elsewhere"},
       {"call free, (buffer);", kIllegalAddress, "free of"}},
      ".func forever() { call forever; ret; } .extern .func elsewhere(); .extern .func free(.param .b64 p);");
}

TEST(Trap, WhatIsUnknownIsNamed) {
  check_traps({{"\nfrobnicate.b32 r, a;", kUnsupported, "frobnicate.b32: unknown opcode", 1},
               {"ld.global.sideways.u32 r, [buffer];", kUnsupported, "modifier .sideways"},
               {"add.sat.u32 r, a, b;", kUnsupported, "modifier .sat"},
               {"mov.u32 r, %pm0;", kUnsupported, "%pm0"},
               {"add.u32 r, a;", kUnsupported, "too few operands"},
               {"add.u32 r, a, b, c;", kUnsupported, "too many operands"},
               {"add.u64 d, a, b;", kUnsupported, "too narrow"},
               {"ld.global.u32 r, [foreign];", kUnsupported, "foreign has no storage"}},
              ".extern .global .u32 foreign;");
}

}  // namespace
}  // namespace softgpu::test
