// What has to be known of code before the driver loads it.
#include <cuda.h>

#include "ptx-inject/fatbin/managed.h"
#include "ptx-inject/fatbin/target.h"
#include "tests/unit/ptx_read/inputs.h"

namespace hkc::ptx::test {
namespace {

TEST(ManagedVariable, IsFoundInEveryKindOfImage) {
  const std::string ptx = input("features.ptx");
  for (const std::string& image :
       {ptx, assemble(ptx, "sm_80"), assemble(ptx, "sm_120"), input("features.fatbin")}) {
    EXPECT_EQ(find_managed_variable(std::string_view(image)), "counter");
    EXPECT_EQ(find_managed_variable(static_cast<const void*>(image.c_str())), "counter");
  }
}

TEST(ManagedVariable, IsNotFoundWhereThereIsNone) {
  const std::string ptx =
      kHeader + "// .managed\n.global .u32 plain;\n.const .u32 fixed;\n.entry k() { ret; }\n";
  for (const std::string& image : {ptx, assemble(ptx, "sm_80"), input("plain.fatbin"), input("lz4.fatbin")})
    EXPECT_EQ(find_managed_variable(std::string_view(image)), std::nullopt);
}

// ptxas is of the toolkit that the tests are built with.
TEST(NewestPtxVersion, IsTheOneThatPtxasWritesAndTheLastThatItReads) {
  const auto [major, minor] = newest_ptx_version(CUDA_VERSION);
  EXPECT_TRUE(contains(input("features.ptx"), fmt::format(".version {}.{}\n", major, minor)));
  const std::string newer =
      fmt::format(".version {}.{}\n.target sm_80\n.address_size 64\n", major, minor + 1);
  EXPECT_FALSE(attempt([&] { assemble(newer, "sm_80"); }));
  EXPECT_EQ(newest_ptx_version(12080), Version(8, 7));
  EXPECT_EQ(newest_ptx_version(12040), Version(8, 4));
}

}  // namespace
}  // namespace hkc::ptx::test
