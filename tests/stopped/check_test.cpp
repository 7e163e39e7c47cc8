// The build must fail if code that runs while threads are stopped can throw or call malloc.
#include <gmock/gmock.h>

#include "tests/support/child.h"
#include "tests/support/paths.h"

namespace hkc::test {
namespace {

using testing::HasSubstr;

struct Case {
  const char* target;
  const char* complaint;  // Null if it must build.
};

constexpr Case kCases[] = {
    {"harmless", nullptr},
    {"news", nullptr},
    {"hooks", nullptr},
    {"throws", "exception handling disabled"},
    {"throws_through_ordinary_code", "undefined reference to `__wrap___cxa_throw'"},
    {"throws_through_libstdcxx", "undefined reference to `__wrap___cxa_throw'"},
    {"mallocs", "undefined reference to `malloc'"},
    {"mallocs_through_ordinary_code", "undefined reference to `malloc'"},
    {"mallocs_through_libc", "undefined reference to `strdup'"},
    {"news_without_scratch_heap", "undefined reference to `__wrap__Znwm'"},
    {"hooks_in_ordinary_code", "deleted"},
};

// One test, so that the project is configured once.
TEST(StoppedLibrary, FailsToBuildIfItCanThrowOrAllocate) {
  const TempDir build;
  const Environment plain{{"LC_ALL", "C"}, {"CXXFLAGS", ""}};
  const Outcome configured =
      run({{HKC_CMAKE, "-S", source("tests/stopped/project"), "-B", build.path(), "-G", HKC_GENERATOR,
            std::string("-DCMAKE_MAKE_PROGRAM=") + HKC_MAKE, std::string("-DCMAKE_CXX_COMPILER=") + HKC_CXX,
            std::string("-DCMAKE_ASM_COMPILER=") + HKC_C},
           plain});
  ASSERT_EQ(configured.status, 0) << configured.out << configured.err;

  for (const auto& [target, complaint] : kCases) {
    const Outcome built = run({{HKC_CMAKE, "--build", build.path(), "--target", target}, plain});
    if (complaint == nullptr) {
      EXPECT_EQ(built.status, 0) << target << ": " << built.out << built.err;
    } else {
      EXPECT_NE(built.status, 0) << target;
      EXPECT_THAT(built.out + built.err, HasSubstr(complaint)) << target;
    }
  }
}

}  // namespace
}  // namespace hkc::test
