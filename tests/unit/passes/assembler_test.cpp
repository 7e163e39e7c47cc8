// The corpus tests trust this reading of ptxas's output to see a change of rounding, and nothing else.
#include "tests/machine_code/assembler.h"

#include <gtest/gtest.h>

#include "ptx-inject/parse/parser.h"
#include "ptx-inject/parse/printer.h"

namespace hkc::test {
namespace {

// A product and a sum of it, with `between` between them.
Assembled product_and_sum(const std::string& between) {
  ptx::Module module = ptx::parse(fmt::format(R"(
    .version 8.0
    .target sm_80
    .address_size 64
    .visible .entry k(.param .u64 out, .param .f32 a, .param .f32 b, .param .f32 c) {{
      .reg .f32 %f<5>;
      .reg .b64 %out;
      ld.param.u64 %out, [out];
      ld.param.f32 %f0, [a];
      ld.param.f32 %f1, [b];
      ld.param.f32 %f2, [c];
      mul.f32 %f3, %f0, %f1;
      {}
      add.f32 %f4, %f3, %f2;
      st.global.f32 [%out], %f4;
      ret;
    }})",
                                              between))
                           .value();
  mark_instructions(module);
  return assemble(ptx::print(module), "sm_80").at("k");
}

TEST(Assembler, SeesThatSavingAProductSplitsItFromItsSum) {
  if (!can_disassemble()) GTEST_SKIP() << "nvdisasm is not installed";
  const Assembled fused = product_and_sum("st.global.f32 [%out+4], %f1;");
  EXPECT_EQ(fused_otherwise(product_and_sum("st.global.f32 [%out+4], %f2;"), fused), "");
  EXPECT_NE(fused_otherwise(product_and_sum("st.global.f32 [%out+4], %f3;"), fused), "");
}

TEST(Assembler, TellsWhatAHalfPrecisionInstructionComputes) {
  EXPECT_STREQ(arithmetic_in("/*0010*/ HFMA2 R0, R1, R2, R3 ;"), "HFMA2");
  EXPECT_STREQ(arithmetic_in("/*0010*/ HFMA2 R0, R1, 1, 1, R3 ;"), "HADD2");
  EXPECT_STREQ(arithmetic_in("/*0010*/ HFMA2 R0, R1, R2, -RZ ;"), "HMUL2");
  EXPECT_STREQ(arithmetic_in("/*0010*/ HFMA2 R0, -RZ, RZ, 0, 1.625 ;"), nullptr) << "loads a constant";
}

}  // namespace
}  // namespace hkc::test
