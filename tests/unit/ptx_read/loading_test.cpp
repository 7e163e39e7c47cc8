// What has to be known of code before the driver loads it.
#include <cuda.h>
#include <elf.h>

#include <cstring>

#include "ptx-inject/fatbin/cubin.h"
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

// A cubin with 65,280 sections or more has their count in the first one's header.
TEST(Cubin, IsReadWhereverItsCountOfSectionsIs) {
  std::string cubin = assemble(
      kHeader + ".global .attribute(.managed) .u32 counter;\n.visible .entry k() { ret; }\n", "sm_80");
  Elf64_Ehdr header;
  std::memcpy(&header, cubin.data(), sizeof header);
  const uint64_t count = std::exchange(header.e_shnum, 0);
  std::memcpy(cubin.data(), &header, sizeof header);
  EXPECT_FALSE(cubin_kernels(cubin));
  std::memcpy(&cubin.at(header.e_shoff + offsetof(Elf64_Shdr, sh_size)), &count, sizeof count);
  EXPECT_EQ(cubin_kernels(cubin).value(), std::vector<std::string>{"k"});
  EXPECT_EQ(cubin_managed_variable(cubin), "counter");
  EXPECT_FALSE(cubin_kernels(cubin.substr(0, header.e_shoff + sizeof(Elf64_Shdr))));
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
