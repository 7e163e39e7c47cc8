// The files in fixtures/ were written by the first release. They must never be regenerated: every later
// reader has to read them.
#include "tests/unit/image/sample.h"

namespace hkc::image {
namespace {

Memory fixture_memory(const std::string& changing) {
  return {{0x1000, std::string(5000, 'a') + std::string(12'000, '\0') + "tail"},
          {0x7f0000000000 - 100, random_bytes(300, 1)},
          {0x7fff00000000, changing}};
}

TEST(Format1, AFullImageAndItsDeltaStillRead) {
  for (const std::string name : {"full", "delta"}) {
    const std::string path = test::source("tests/unit/image/fixtures/format1-" + name + ".hkc");
    const Reader reader = Reader::open(path, {.any_owner = true}).value();
    reader.verify().value();
    EXPECT_TRUE(read_memory(reader) == fixture_memory(name));
    EXPECT_EQ(reader.totals().inherited > 0, name == "delta");
    const Manifest& manifest = reader.manifest();
    EXPECT_EQ(manifest.run, "0f1e2d3c-4b5a-4978-8695-a4b3c2d1e0f0");
    EXPECT_EQ(manifest.ranks, 4U);
    EXPECT_EQ(manifest.device.launches.at(0).in_flight, 3U);
    Manifest without_base = manifest;
    without_base.base.reset();
    EXPECT_EQ(encode_manifest(without_base), encode_manifest(full_manifest()));
  }
}

}  // namespace
}  // namespace hkc::image
