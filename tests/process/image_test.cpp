// What an image holds, and what it needs of the machine.
#include <filesystem>

#include "src/host/cpu.h"
#include "src/image/reader.h"
#include "src/image/writer.h"
#include "tests/process/subject.h"

namespace hkc::test {
namespace {

using testing::HasSubstr;

class Image : public ProcessTest {
 protected:
  void expect_refusal(const Arguments& arguments, const std::string& reason) {
    const Outcome outcome = run(restart(arguments));
    EXPECT_EQ(outcome.status, 125);
    EXPECT_THAT(outcome.err, HasSubstr(reason));
    EXPECT_EQ(std::ranges::count(outcome.err, '\n'), 1) << outcome.err;
    Arguments check = arguments;
    check.emplace_back("--check");
    EXPECT_EQ(run(restart(check)).status, 1);
  }

  // A well-formed image with these records, and no memory.
  std::string with_changed_record(void (*change)(host::ProcessRecord&)) {
    const image::Reader reader = image::Reader::open(image_of(subject("nothing"))).value();
    std::string records = reader.blob(host::kProcessSection).value();
    change(*reinterpret_cast<host::ProcessRecord*>(records.data()));
    image::Writer writer =
        image::Writer::create({.folder = folder_.path(), .name = "changed.hkc"}, reader.manifest()).value();
    writer.add_blob(host::kProcessSection, records);
    writer.add_blob(host::kFilesSection, reader.blob(host::kFilesSection).value());
    writer.commit();
    return writer.outcome().value().path;
  }

  static image::Totals totals_of(const std::string& path) {
    return image::Reader::open(path).value().totals();
  }
};

TEST_F(Image, UntouchedAndZeroPagesTakeNoRoom) {
  const Environment plain = {{"HKC_COMPRESS", "none"}};
  const uint64_t least = totals_of(image_of(subject("nothing"), plain)).stored;
  const image::Totals totals = totals_of(image_of(subject("huge_reservations"), plain));
  // Each of its 512 touched pages may be a huge one, but only 4 KiB of it is not zero.
  EXPECT_LT(totals.stored, least + (3 << 20));
  EXPECT_LT(totals.raw, 2ULL << 30U);
}

TEST_F(Image, ALargeMappedFileIsCheckedAndNotSaved) {
  const Environment plain = {{"HKC_COMPRESS", "none"}};
  std::string bytes(20 << 20, 'a');
  write_file(folder_ / "large", bytes).value();
  const std::string image = image_of(subject("large_mapped_file"), plain);
  EXPECT_LT(totals_of(image).stored, totals_of(image_of(subject("nothing"), plain)).stored + (1 << 20));
  finish(restart({image}));

  std::filesystem::copy(folder_ / "large", folder_ / "copy");
  bytes[bytes.size() / 2] = 'b';
  write_file(folder_ / "large", bytes).value();
  expect_refusal({image}, "large, which the program has mapped, has changed");
  std::filesystem::remove(folder_ / "large");
  expect_refusal({image}, "--map");
  finish(restart({"--map", folder_ / "large=" + folder_ / "copy", image}));
}

TEST_F(Image, OutlivesItsProgramAndItsLibhkc) {
  std::filesystem::copy(built("programs/process_subject"), folder_ / "program");
  std::filesystem::copy(built("lib/libhkc.so"), folder_ / "libhkc.so");
  Child app({{folder_ / "program", "thread_state"}, {{"LD_PRELOAD", folder_ / "libhkc.so"}}, folder_.path()});
  app.await_out("ready");
  const std::string before = checkpoint(app);
  std::filesystem::remove(folder_ / "program");
  write_file(folder_ / "program", "rebuilt").value();
  const std::string after = checkpoint(app);
  finish(app);
  write_file(folder_ / "libhkc.so", "upgraded").value();
  finish(restart({before}));
  finish(restart({after}));
}

TEST_F(Image, ACpuThatLacksAFeatureIsRefused) {
  // No CPU has both AMD's XOP and Intel's AMX.
  const std::string image =
      with_changed_record([](auto& record) { std::ranges::fill(record.cpu.features, ~0U); });
  expect_refusal({image}, "this CPU lacks");
}

TEST_F(Image, RecordsOfALaterVersionAreRefused) {
  expect_refusal({with_changed_record([](auto& record) { ++record.version; })}, "in version 2");
}

TEST_F(Image, MalformedRecordsAreRefused) {
  expect_refusal({with_changed_record([](auto& record) { record.mapping_count = ~0U; })}, "malformed");
}

TEST_F(Image, DamageIsRefused) {
  const std::string whole = read_file(image_of(subject("nothing"))).value();
  std::string altered = whole;
  altered[whole.size() / 2] ^= 1;
  for (const std::string& bytes : {altered, whole.substr(0, whole.size() / 2), std::string("not an image")}) {
    write_file(folder_ / "bad.hkc", bytes, 0600).value();
    expect_refusal({folder_ / "bad.hkc"}, "bad.hkc");
  }
}

TEST(Cpu, NeedsEachFeatureAndTheSameRegisterLayout) {
  const host::CpuRecord avx = {.features = {1U << 28U}, .saved_state = 7, .state_offsets = {0, 0, 576}};
  host::CpuRecord other = avx;
  other.features[1] = 1U << 5U;
  EXPECT_TRUE(host::check_cpu(avx, other));
  EXPECT_THAT(host::check_cpu(other, avx).error().what, HasSubstr("lacks avx2,"));
  other.state_offsets[2] = 832;
  EXPECT_THAT(host::check_cpu(avx, other).error().what, HasSubstr("layout"));
}

}  // namespace
}  // namespace hkc::test
