// A restarted program still uses the paths from before its folder moved.
#include <dlfcn.h>

#include "tests/hooks/job.h"

namespace hkc::test {
namespace {

class MovedJob : public HookedJob {
 protected:
  MovedJob() {
    put("data", "old\n");
    std::filesystem::create_directory(path("bin"));
    std::filesystem::copy_file("/bin/sh", path("bin/shell"));
    write_file(path("bin/script"), "#!" + path("bin/shell") + " -e\necho \"$1\" >>'" + path("data") + "'\n",
               0755)
        .value();
    start();
    checkpoint();
    move_to(first_ + "-2");
  }

  void move_to(const std::string& folder) {
    kill();
    std::filesystem::rename(folder_, folder);
    restart({"--map", std::exchange(folder_, folder) + "=" + folder});
  }

  const std::string first_ = folder_;
};

TEST_F(MovedJob, LooksUpAndChangesFilesByTheirOldPaths) {
  EXPECT_EQ(order("look-up " + first_ + "/bin"), 0);
  EXPECT_EQ(order("look-up " + first_ + "-2/./bin"), 0);
  EXPECT_EQ(order("look-up " + first_ + "2"), 9);
  EXPECT_EQ(order("write " + first_ + "//data new|"), 0);
  EXPECT_EQ(order("mkdir " + first_ + "/made"), 0);
  EXPECT_EQ(order("write ./../../job/data up|"), 0);  // From bin, where the look-up has led.
  EXPECT_EQ(contents("data"), "old\nnew\nup\n");
  EXPECT_TRUE(std::filesystem::exists(path("made")));
  EXPECT_FALSE(std::filesystem::exists(first_));
}

TEST_F(MovedJob, LoadsALibraryByItsOldPath) {
  Dl_info libm{};
  dladdr(dlsym(RTLD_DEFAULT, "cos"), &libm);
  std::filesystem::copy_file(libm.dli_fname, path("plugin.so"));
  EXPECT_EQ(order("dlopen " + first_ + "/plugin.so"), 0);
}

TEST_F(MovedJob, ItsChildrenFollowToo) {
  EXPECT_EQ(order("system '" + first_ + "/bin/script' system"), 0);
  EXPECT_EQ(order("spawn PATH='" + first_ + "/bin' script spawn"), 0);
  EXPECT_EQ(order("spawn-to-out " + first_ + "/bin/script"), 0);
  EXPECT_EQ(order("vfork cd '" + first_ + "' && /bin/mv '" + first_ + "/data' renamed"), 0);
  EXPECT_EQ(contents("renamed"), "old\nsystem\nspawn\n\n");
}

TEST_F(MovedJob, FollowsOneMoveAfterAnother) {
  const std::string second = folder_;
  EXPECT_EQ(order("write data 2|"), 0);
  checkpoint();
  EXPECT_EQ(order("system echo lost >>'" + first_ + "/data'"), 0);
  move_to(first_ + "-3");
  EXPECT_EQ(order("write " + first_ + "/data first|"), 0);
  EXPECT_EQ(order("write " + second + "/data second|"), 0);
  EXPECT_EQ(contents("data"), "old\n2\nfirst\nsecond\n");
}

}  // namespace
}  // namespace hkc::test
