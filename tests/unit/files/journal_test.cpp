// The append journal, which the library in a format 1 image goes on writing.
#include "src/host/records/journal.h"

#include <filesystem>

#include "src/host/stopped/files/contents.h"
#include "tests/unit/files/round_trip.h"

namespace hkc::host::files {
namespace {

class Journal : public RoundTrip {
 protected:
  void SetUp() override {
    RoundTrip::SetUp();
    checkpoint();
    die();
    constexpr uint32_t kVersion = 1;
    records_.replace(records_.size() - sizeof kVersion, sizeof kVersion,
                     reinterpret_cast<const char*>(&kVersion), sizeof kVersion);
  }

  // The run has appended a line to `name`, which held `before`, or else was not there.
  void append(const std::string& name, const std::optional<std::string>& before, size_t torn_off = 0) {
    const std::string path = std::filesystem::absolute(name);
    write_file(path, before.value_or("") + "line\n").value();
    JournalEntry entry{.size = before.value_or("").size(), .hashed = before.has_value(), .created = !before};
    entry.hash = hash_range(open_file(path, O_RDONLY).value().get(), 0, entry.size).value_or(Hash{});
    entry.length = path.copy(entry.path.data(), path.size());
    entry.check = entry.checksum();
    put(open_file(journal(), O_WRONLY | O_CREAT | O_APPEND).value().get(),
        {reinterpret_cast<const char*>(&entry), entry.bytes() - torn_off});
  }
  std::string journal() const { return image_folder() + "/.run.alive"; }
};

TEST_F(Journal, ItsFilesAreCutBackOrRemoved) {
  append("old", "earlier\n");
  append("new", std::nullopt);
  restart();
  EXPECT_EQ(contents_of("old"), "earlier\n");
  EXPECT_FALSE(std::filesystem::exists("new"));
  EXPECT_EQ(contents_of(options_.image_path + ".tail-old"), "line\n");
  EXPECT_EQ(contents_of(options_.image_path + ".tail-new"), "line\n");
}

TEST_F(Journal, AFileThatWasRewrittenStays) {
  append("edited", "earlier\n");
  write_file("edited", "something else altogether\n").value();
  restart();
  EXPECT_EQ(contents_of("edited"), "something else altogether\n");
}

TEST_F(Journal, ATornEntryHidesNoOther) {
  append("torn", std::nullopt, 2);
  append("whole", std::nullopt);
  restart();
  EXPECT_EQ(contents_of("torn"), "line\n");
  EXPECT_FALSE(std::filesystem::exists("whole"));
}

TEST_F(Journal, OneThatOthersCanWriteIsNotBelieved) {
  append("log", std::nullopt);
  ASSERT_EQ(chmod(journal().c_str(), DEFFILEMODE), 0);
  restart();
  EXPECT_EQ(contents_of("log"), "line\n");
}

}  // namespace
}  // namespace hkc::host::files
