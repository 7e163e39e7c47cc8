#include <gtest/gtest.h>

#include "tests/support/child.h"
#include "tests/support/paths.h"

namespace hkc::test {
namespace {

TEST(ForkHandlers, CallNoMallocInTheChild) {
  const TempDir folder;
  Child program({{built("programs/control_forks")}, {{"LD_PRELOAD", built("lib/libhkc.so")}}, folder.path()});
  program.await_out("ready");
  ASSERT_EQ(run({{built("bin/hkc"), "checkpoint", std::to_string(program.pid())}}).status, 0);
  program.close_input();
  EXPECT_EQ(program.wait().status, 0);
}

}  // namespace
}  // namespace hkc::test
