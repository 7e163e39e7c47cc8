// What gVisor does differently, tried without it. `make test-gvisor` tries the real thing.
#include <sys/mman.h>

#include "src/host/records/usertrap.h"
#include "src/host/stopped/common/mappings.h"
#include "src/host/stopped/process/interruption.h"
#include "src/image/reader.h"
#include "src/image/writer.h"
#include "tests/process/subject.h"

namespace hkc::test {
namespace {

class LikeGvisor : public ProcessTest {
 protected:
  // A copy of the image in which the mapping at `start` is gVisor's table.
  std::string with_usertrap_at(uint64_t start, const std::string& path) {
    const image::Reader reader = image::Reader::open(path).value();
    std::string records = reader.blob(host::kProcessSection).value();
    const auto* record = reinterpret_cast<const host::ProcessRecord*>(records.data());
    const std::span mappings(reinterpret_cast<host::MappingRecord*>(records.data() + sizeof *record),
                             record->mapping_count);
    const auto text_size = static_cast<uint32_t>(records.size() - sizeof *record - mappings.size_bytes());
    std::ranges::find(mappings, start, &host::MappingRecord::start)->name = {text_size,
                                                                             host::kUsertrapName.size()};
    records += host::kUsertrapName;

    image::Writer writer =
        image::Writer::create({.folder = folder_.path(), .name = "changed.hkc"}, reader.manifest()).value();
    writer.add_blob(host::kProcessSection, records);
    writer.add_blob(host::kFilesSection, reader.blob(host::kFilesSection).value());
    for (const image::Extent& extent : reader.find(host::kMemorySection)->extents) {
      std::string bytes(extent.size, '\0');
      reader.read(host::kMemorySection, {{{extent.address, extent.size, bytes.data()}}}).value();
      writer.add(host::kMemorySection, extent.address, bytes.data(), extent.size);
      writer.flush();
    }
    writer.commit();
    return writer.outcome().value().path;
  }

  const Environment terse_ = {{"HKC_FAULT", "terse-proc:error"}, {"HKC_COMPRESS", "none"}};
};

TEST_F(LikeGvisor, ARestartUndoesPatchedSystemCallsAndDropsTheirTable) {
  finish(restart({with_usertrap_at(0x65000, image_of(subject("patched_calls")))}));
}

TEST_F(LikeGvisor, ATableOfAnotherFormIsNotGuessedAt) {
  const Outcome outcome =
      run(restart({with_usertrap_at(0x65000, image_of(subject("patched_calls", "changed")))}));
  EXPECT_EQ(outcome.status, 125);
  EXPECT_THAT(outcome.err, testing::HasSubstr("patched in a way that hkc cannot undo"));
}

TEST_F(LikeGvisor, WithoutAPagemapOnlyTheChangedPagesOfALargeFileAreSaved) {
  write_file(folder_ / "large", std::string(20 << 20, 'a')).value();
  const std::string image = image_of(subject("large_mapped_file"), terse_);
  const auto stored = [](const std::string& path) { return image::Reader::open(path)->totals().stored; };
  EXPECT_LT(stored(image), stored(image_of(subject("nothing"), terse_)) + (1 << 20));
  finish(restart({image}));
}

TEST_F(LikeGvisor, MemoryAndSignalsSurviveATerseProc) {
  for (const char* name : {"kinds_of_memory", "heap_and_stack_grow", "thread_state", "pending_signals"}) {
    SCOPED_TRACE(name);
    Child app(preloaded(subject(name), terse_));
    app.await_out("ready");
    const std::string image = checkpoint(app);
    finish(app);
    finish(restart({image}));
  }
}

TEST(GvisorsMappings, TheTableIsSavedAndTheVdsoIsFoundWithoutAName) {
  std::string_view maps =
      "00065000-0006a000 r-xp 00000000 00:00 0          [usertrap]\n"
      "7edea60ed000-7edea60ee000 r-xp 00000000 00:00 0 \n"
      "7edea60ee000-7edea60ef000 r--p 00000000 00:00 0  [vvar]\n"
      "7edea60ef000-7edea60f1000 r-xp 00000000 00:00 0 \n";
  using host::Backing;
  host::Mapping mapping;
  for (const Backing expected : {Backing::anonymous, Backing::anonymous, Backing::vvar, Backing::vdso}) {
    const host::Mapping previous = std::exchange(mapping, host::take_mapping(maps));
    host::name_vdso(mapping, previous);
    host::Refusal refusal;
    EXPECT_EQ(host::backing_of(mapping, refusal), expected);
  }
}

TEST(GvisorsSignalFrames, APatchedCallCountsAsASystemCall) {
  const auto returns_to = [](const void* address) {
    ucontext_t context{};
    context.uc_mcontext.gregs[REG_RIP] = reinterpret_cast<greg_t>(address);
    return host::returns_from_system_call(context);
  };
  const unsigned char code[] = {0x90, 0x90, 0xff, 0x24, 0x25, 0x50, 0x50, 0x06, 0x00, 0x90};
  EXPECT_TRUE(returns_to(code + 9));
  EXPECT_FALSE(returns_to(code + 8));
  void* unreadable = mmap(nullptr, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  EXPECT_FALSE(returns_to(static_cast<char*>(unreadable) + 100));
  munmap(unreadable, 4096);
}

}  // namespace
}  // namespace hkc::test
