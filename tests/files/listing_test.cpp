// A folder that was being listed at the checkpoint goes on with the names that had not been returned.
#include <gmock/gmock.h>

#include "tests/files/shell_job.h"

namespace hkc::test {
namespace {

// The files lie on tmpfs, where a name that is put back gets a new place.
class ListedFolder : public ShellJob {
 protected:
  void start(const std::string& arguments) {
    other("cd " + files_.path() + "; mkdir in done; cd in; seq 3000 | xargs touch");
    child_->write_input("cd " + files_.path() + "; exec " + built("programs/list_folder") + " " + arguments +
                        "\n");
    child_->await_out("at 10");
  }
  void go_to(const std::string& count) {
    child_->write_input("\n");
    child_->await_out("at " + count);
  }
  // Gives the folder another order, as a copy on a new node has.
  void shuffle() const {
    other("cd " + files_.path() + "; mv in old; mkdir in; cd in; ls ../old | xargs touch");
  }

  static constexpr const char* kAll = "listed 3000, 0 twice";
  TempDir files_{TempDir::Place::memory};
};

TEST_F(ListedFolder, GoesOnAfterTheUndoHasPutNamesBack) {
  start("readdir move");
  const std::string first = checkpoint();
  go_to("1500");
  go_to("2500");
  kill();
  child_.emplace(restart_command(first));
  go_to("1500");
  // By now the process holds the rest of the names itself.
  const std::string second = checkpoint();
  EXPECT_THAT(finish().out, testing::HasSubstr(kAll));
  EXPECT_THAT(rewind(second).out, testing::HasSubstr(kAll));
  EXPECT_TRUE(std::filesystem::is_empty(files_ / "in"));
}

TEST_F(ListedFolder, GoesOnInACopyThatAChildHasOpenToo) {
  start("shared keep");
  const std::string image = checkpoint();
  EXPECT_THAT(finish().out, testing::HasSubstr(kAll));
  shuffle();
  const Outcome outcome = rewind(image);
  EXPECT_THAT(outcome.out, testing::HasSubstr(kAll)) << outcome.err;
}

TEST_F(ListedFolder, WithoutReaddirItGoesOnOnlyInTheOldOrder) {
  start("nftw keep");
  const std::string image = checkpoint();
  EXPECT_THAT(finish().out, testing::HasSubstr(kAll));
  // The order is the same, and the offsets are not.
  other("cd " + files_.path() +
        "; mv in old; mkdir in; cd in; seq 4000 4500 | xargs touch; rm *; seq 3000 | xargs touch");
  EXPECT_THAT(rewind(image).out, testing::HasSubstr(kAll));
  other("rm -r " + files_ / "old");
  shuffle();
  const Outcome outcome = rewind(image);
  EXPECT_EQ(outcome.status, 125);
  EXPECT_THAT(outcome.err, testing::HasSubstr("can't go on listing " + files_ / "in"));
}

}  // namespace
}  // namespace hkc::test
