// The choice among a kernel's variants, with made-up figures in place of a compiler's.
#include "ptx-inject/choice.h"

#include <gtest/gtest.h>

#include "ptx-inject/parse/parser.h"
#include "tests/unit/passes/rig/compiled.h"

namespace hkc::test {
namespace {

constexpr ptx::Footprint kOriginal{.registers = 30, .local_bytes = 1000};
constexpr ptx::Footprint kSpilling{.registers = 32, .local_bytes = 3000};

ptx::Variants choose_with(const ptx::Measure& measure) {
  static const ptx::Module module = ptx::parse(compiled("counted", 0).ptx).value();
  return ptx::choose_variants(module, "counted", {.max_registers = 32}, kOriginal, measure);
}

// `heavy` for the variants that freeze in flight.
ptx::Measure in_flight_takes(ptx::Footprints heavy) {
  return [=](const ptx::Variants& variants) {
    return variants.plan.freeze == ptx::Freeze::inflight ? heavy : ptx::Footprints{kOriginal, kOriginal};
  };
}

TEST(Choice, KeepsVariantsThatAreAboutAsLean) {
  EXPECT_EQ(choose_with(in_flight_takes({{32, 1000}, {32, 1016}})).plan.freeze, ptx::Freeze::inflight);
}

TEST(Choice, StepsDownFromAHeavyVariantAndSaysWhy) {
  for (const auto& [heavy, reason] :
       {std::pair(ptx::Footprints{kSpilling, kOriginal}, "its run variant spills registers"),
        std::pair(ptx::Footprints{kOriginal, kSpilling}, "its resume variant spills registers"),
        std::pair(ptx::Footprints{{40, 1000}, kOriginal}, "takes 40 registers for the original's 30")}) {
    const ptx::Variants chosen = choose_with(in_flight_takes(heavy));
    EXPECT_EQ(chosen.plan.freeze, ptx::Freeze::cta);
    EXPECT_NE(chosen.ptx, "");
    EXPECT_NE(chosen.plan.reason.find(reason), std::string::npos) << chosen.plan.reason;
  }
}

TEST(Choice, DoesNotTakeParkingForSpills) {
  const ptx::Module module = ptx::parse(compiled("", 0).ptx).value();
  for (const auto& [spilled, freeze] :
       {std::pair(128U, ptx::Freeze::inflight), std::pair(132U, ptx::Freeze::cta)}) {
    const unsigned beyond_parking = spilled;
    const auto measure = [&](const ptx::Variants& variants) {
      const auto parking = static_cast<unsigned>(variants.added_local_bytes);
      EXPECT_EQ(parking != 0, variants.plan.freeze == ptx::Freeze::inflight);
      return ptx::Footprints{.run = {32, parking == 0 ? 0 : parking + beyond_parking}};
    };
    EXPECT_EQ(ptx::choose_variants(module, "diverges_before_barrier", {.max_registers = 32}, {32, 0}, measure)
                  .plan.freeze,
              freeze);
  }
}

TEST(Choice, LeavesTheOriginalIfNothingCompiles) {
  const ptx::Variants chosen =
      choose_with([](const ptx::Variants&) -> ptx::Footprints { fail(error("refused")); });
  EXPECT_EQ(chosen.plan.freeze, ptx::Freeze::original);
  EXPECT_EQ(chosen.plan.reason, "refused");
  EXPECT_EQ(chosen.plan.parameters.size(), 3);
  EXPECT_EQ(chosen.ptx, "");
}

TEST(Choice, DropsACapThatCausesSpills) {
  const auto caps_both = [](const ptx::Variants& variants) {
    return variants.ptx.find(".maxnreg") != variants.ptx.rfind(".maxnreg");
  };
  const ptx::Variants chosen = choose_with([&](const ptx::Variants& variants) {
    return ptx::Footprints{caps_both(variants) ? kSpilling : kOriginal, kOriginal};
  });
  EXPECT_EQ(chosen.plan.freeze, ptx::Freeze::inflight);
  EXPECT_FALSE(caps_both(chosen));
}

TEST(Choice, CapsRegistersWhereOccupancyWouldFall) {
  EXPECT_EQ(ptx::register_cap(10, 2048), 32);
  EXPECT_EQ(ptx::register_cap(10, 1536), 40);
  EXPECT_EQ(ptx::register_cap(65, 2048), 72);
  EXPECT_EQ(ptx::register_cap(130, 2048), 168);
  EXPECT_EQ(ptx::register_cap(200, 2048), 255);
}

}  // namespace
}  // namespace hkc::test
