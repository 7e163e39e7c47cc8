// The files in fixtures/ were written by the first release, and must never be regenerated. This release must
// read them, and write the same bytes, since a restarted process may still run the first release's library.
#include "src/store/levels/parity.h"
#include "src/store/notes.h"
#include "tests/levels/fixture.h"

namespace hkc::store {
namespace {

const Checkpoint kSeventh{"0f1e2d3c-run", 7, 1234, 2, "job"};

std::string fixture_path(const std::string& name) { return test::source("tests/levels/fixtures/" + name); }

TEST(Format1, ANote) {
  const std::string name = "app-77-0f1e2d3c.newest";
  const Note note = read_notes(fixture_path(""), {name}).at(0);
  EXPECT_EQ(note.checkpoint, kSeventh);
  EXPECT_THAT(note.nodes, ElementsAre("a", "b"));
  EXPECT_EQ(note.earlier.at(0).sequence, 6U);
  EXPECT_THAT(encode_fixed(note), testing::StartsWith(read_file(fixture_path(name)).value()));
}

// Or a job would start afresh, although it has checkpoints on other nodes.
TEST(Format1, ANoteOfALaterReleaseIsNotMistakenForNoCheckpoint) {
  const std::string name = "app-77-0f1e2d3c.newest";
  const Note note = read_note(fixture_path(name)).value();
  const test::TempDir folder;
  write_file(folder / name, read_file(fixture_path(name)).value() + "HKCMORE\n" + encode(note) + "later")
      .value();
  EXPECT_THAT(newest_checkpoint({}, folder.path()).error().what, HasSubstr("comes from a later release"));
}

TEST(Format1, AParityFile) {
  const std::string path = fixture_path("app-77-r0001-000007.hkc.parity");
  const ParityRecord record = read_parity_trailer(path).value();
  EXPECT_EQ(record.group.checkpoint, kSeventh);
  EXPECT_EQ(record.member, 1U);
  EXPECT_THAT(record.hashes, ElementsAre(Hash{7, 8}));
  const ImageInfo& image = record.group.members.at(1);
  EXPECT_EQ(std::tuple(image.rank, image.size, image.id, image.base_name, image.base_id),
            std::tuple(1, 200, Hash{3, 4}, "app-77-r0001-000006.hkc", Hash{5, 6}));
  EXPECT_EQ(parity_trailer(record), read_file(path)->substr(record.group.piece_bytes()));
}

TEST(Format1, APublication) {
  const Publication got = publication_from(read_file(fixture_path("publication")).value());
  EXPECT_THAT(
      (std::array{got.image, got.origin, got.dir, got.local_dir, got.node}),
      ElementsAre("/local/app-77-r0001-000007.hkc", "app-77-r0001-000002.hkc", "/shared", "/local", "b"));
  EXPECT_THAT((std::array<uint64_t, 10>{got.levels.local, got.levels.partner, got.levels.parity,
                                        got.levels.shared, got.keep, got.local_keep, got.max_bytes,
                                        got.group_size, got.parities, got.flush_rate}),
              ElementsAre(1, 2, 3, 4, 5, 6, 7, 8, 9, 10));
  EXPECT_TRUE(got.exiting);
  EXPECT_EQ(got.log, LogLevel::debug);
  EXPECT_FALSE(got.first);
  EXPECT_TRUE(publication_from(to_bytes({.first = true})).first);
}

}  // namespace
}  // namespace hkc::store
