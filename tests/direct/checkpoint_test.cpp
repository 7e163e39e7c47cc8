// Saving and refilling the direct path's memory, staged and streamed, and each way in which that can fail.
#include <fcntl.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include <filesystem>

#include "src/base/settings/settings.h"
#include "src/image/index.h"
#include "src/image/reader.h"
#include "tests/direct/harness/holder.h"

namespace hkc::test {
namespace {

using testing::HasSubstr;

constexpr uint64_t kMiB = 1 << 20;

image::Totals device_totals(const std::string& path) {
  const image::Reader reader = image::Reader::open(path).value();
  const image::Section* section = reader.find(image::kDeviceSection);
  return section != nullptr ? section->totals : image::Totals{};
}

void damage_device_memory(const std::string& path) {
  const image::Index index = image::read_index(path, false).value();
  for (const image::ChunkRecord& chunk : index.chunks) {
    if (index.sections[chunk.section].name() != image::kDeviceSection) continue;
    ASSERT_EQ(pwrite(open_file(path, O_WRONLY)->get(), "damaged!", 8, chunk.offset), 8);
  }
}

class Copy : public testing::TestWithParam<std::string> {
 protected:
  // A restart does not inherit it.
  static Environment way() { return GetParam() == "streamed" ? kStreamed : Environment(); }

  // With 8 MiB in two blocks, and a third of small allocations.
  Holder& start(const Environment& env = {}) {
    holder_.emplace(way() + env);
    holder_->order(fmt::format("allocate 2 {}", 4 * kMiB));
    holder_->order("allocate 5 1001");
    return *holder_;
  }

  void expect_restarts(const std::string& image) {
    holder_->restart(image, way());
    EXPECT_EQ(holder_->ask("check"), "ok");
  }

  // The program is unharmed, and the next checkpoint works.
  void expect_refusal(const std::string& reason) {
    const Outcome refused = holder_->request();
    EXPECT_EQ(refused.status, 1);
    EXPECT_THAT(refused.err, HasSubstr(reason));
    EXPECT_EQ(holder_->ask("check"), "ok");
    holder_->order("limit_files 0");
    expect_restarts(holder_->checkpoint());
  }

  std::optional<Holder> holder_;
};

TEST_P(Copy, RandomAllocationsOnTwoGpusOutlastRestarts) {
  Holder& holder = start({{"SOFTGPU_DEVICES", "2"}});
  for (int round = 0; round < 3; ++round) {
    holder.order(fmt::format("gpu {}", round % 2));
    holder.order("churn 150");
    const std::string image = holder.checkpoint();
    holder.process().await_err("device memory " + GetParam());
    EXPECT_GT(device_totals(image).raw, kMiB);
    EXPECT_EQ(holder.ask("check"), "ok");
    expect_restarts(image);
  }
  holder.order("free");
  EXPECT_EQ(device_totals(holder.checkpoint()).raw, 0);
  EXPECT_EQ(holder.ask("churn 20"), "ok");
}

TEST_P(Copy, TheImageHoldsItOnce) {
  Holder& holder = start();
  const auto host_bytes = [&] {
    const std::string image = holder.checkpoint();
    return image::Reader::open(image)->totals().raw - device_totals(image).raw;
  };
  const uint64_t before = host_bytes();
  holder.order(fmt::format("allocate 1 {}", 32 * kMiB));
  EXPECT_LT(host_bytes(), before + 4 * kMiB);
}

TEST_P(Copy, DeltasHoldOnlyWhatChanged) {
  Holder& holder = start({{"HKC_INCREMENTAL", "2"}});
  holder.checkpoint();
  std::string image;
  for (int delta = 0; delta < 2; ++delta) {
    holder.order("change 1");
    image = holder.checkpoint();
    const image::Totals totals = device_totals(image);
    EXPECT_EQ(totals.raw - totals.zero - totals.inherited, kMiB);
    EXPECT_EQ(holder.ask("check"), "ok");
  }
  expect_restarts(image);
  const std::string flat = holder.folder() / "flat.hkc";
  ASSERT_EQ(run({{built("bin/hkc"), "flatten", image, "-o", flat}}).status, 0);
  expect_restarts(flat);
}

TEST_P(Copy, DiskFillsWithinDeviceMemory) {
  start().order(fmt::format("limit_files {}", 3 * kMiB));
  expect_refusal("can't write the image");
}

TEST_P(Copy, DiskFillsAfterDeviceMemory) {
  start({{"HKC_COMPRESS", "none"}}).order(fmt::format("limit_files {}", 9 * kMiB));
  expect_refusal("can't write the image");
}

TEST_P(Copy, CopyFails) {
  start({{"SOFTGPU_FAIL", "cuMemcpyDtoHAsync:5"}});
  expect_refusal("can't copy device memory");
}

TEST_P(Copy, UnmapFailsHalfWay) {
  start({{"SOFTGPU_FAIL", "cuMemUnmap:2"}});
  expect_refusal("can't unmap device memory");
}

TEST_P(Copy, LockFails) {
  start({{"SOFTGPU_FAIL", "cuCheckpointProcessLock:1"}});
  expect_refusal("can't lock the GPU");
}

TEST_P(Copy, WorksWithoutPinning) {
  Holder& holder = start({{"SOFTGPU_FAIL", "cuMemHostRegister"}});
  holder.checkpoint();
  EXPECT_EQ(holder.ask("check"), "ok");
}

TEST_P(Copy, AFailedMapLeavesAWholeImage) {
  Holder& holder = start({{"SOFTGPU_FAIL", "cuMemMap:5"}});
  const std::string image = holder.checkpoint();
  const Outcome ended = holder.process().wait();
  EXPECT_EQ(ended.status, kExitCheckpointed);
  EXPECT_THAT(ended.err, HasSubstr("can't map device memory"));
  EXPECT_TRUE(image::Reader::open(image)->verify());
}

TEST_P(Copy, RestartsOnAnotherGpu) {
  const TempDir folder;
  write_file(folder / "machine", "").value();
  const std::string image = start({{"SOFTGPU_MACHINE", folder / "machine"}}).checkpoint();
  write_file(folder / "machine", "SOFTGPU_UUID_SEED=7\n").value();
  expect_restarts(image);
  const auto uuid = [](const std::string& path) {
    return image::Reader::open(path)->manifest().device.gpus[0].uuid;
  };
  EXPECT_NE(uuid(holder_->checkpoint()), uuid(image));
}

INSTANTIATE_TEST_SUITE_P(Direct, Copy, testing::Values("staged", "streamed"),
                         [](const auto& info) { return info.param; });

TEST(Direct, StreamsWhenHostMemoryIsShort) {
  Holder holder({});
  holder.order(fmt::format("allocate 1 {}", 192 * kMiB));
  holder.order(fmt::format("limit_growth {}", 128 * kMiB));
  const std::string image = holder.checkpoint();
  holder.process().await_err("device memory streamed");
  EXPECT_EQ(holder.ask("check"), "ok");
  holder.restart(image);
  EXPECT_EQ(holder.ask("check"), "ok");
}

TEST(Direct, AnImageThatCannotBeReadBackIsNotCalledSafe) {
  Holder holder(Environment{{"HKC_FAULT", "direct.read:error"}});
  holder.order(fmt::format("allocate 1 {}", 192 * kMiB));
  holder.order(fmt::format("limit_growth {}", 128 * kMiB));
  EXPECT_NE(holder.request().status, 0);
  const Outcome ended = holder.process().wait();
  EXPECT_EQ(ended.status, kExitFailure);
  EXPECT_THAT(ended.err, HasSubstr("its earlier images are unchanged"));
}

TEST(Direct, ExitsWithAWholeImage) {
  Holder holder(Environment{{"HKC_EXIT", "1"}});
  holder.order("churn 50");
  const std::string image = holder.checkpoint();
  EXPECT_EQ(holder.finish().status, kExitCheckpointed);
  holder.restart(image);
  EXPECT_EQ(holder.ask("check"), "ok");
}

TEST(Direct, ARestartChangesThePathOfNewMemoryOnly) {
  const std::string one_more = fmt::format("allocate 1 {}", 2 * kMiB);
  Holder holder(Environment{{"HKC_DATA_PATH", "driver"}});
  holder.order(one_more);
  std::string image = holder.checkpoint();
  EXPECT_EQ(device_totals(image).raw, 0);
  for (const char* path : {"direct", "driver"}) {
    holder.restart(image, {{"HKC_DATA_PATH", path}});
    holder.order(one_more);
    image = holder.checkpoint();
    EXPECT_EQ(device_totals(image).raw, 2 * kMiB) << path;
    EXPECT_EQ(holder.ask("check"), "ok");
  }
}

TEST(Direct, ARestartPassesOverDamagedDeviceMemory) {
  Holder holder({});
  holder.order("churn 50");
  holder.checkpoint();
  damage_device_memory(holder.checkpoint());
  holder.restart(holder.folder().path());
  EXPECT_EQ(holder.ask("check"), "ok");
  EXPECT_THAT(holder.finish().err, HasSubstr("in section 'device', fails its checksum"));
}

// The device holds the only good copy, so it must not be released.
TEST(Direct, AStreamedDeltaDoesNotRelyOnADamagedBase) {
  Holder holder(kStreamed + Environment{{"HKC_INCREMENTAL", "5"}});
  holder.order("churn 50");
  const std::string base = holder.checkpoint();
  const auto written = std::filesystem::last_write_time(base);
  damage_device_memory(base);
  std::filesystem::last_write_time(base, written);  // As when a disk rots.
  EXPECT_THAT(holder.request().err, HasSubstr("fails its checksum"));
  EXPECT_EQ(holder.ask("check"), "ok");
  holder.restart(holder.checkpoint());
  EXPECT_EQ(holder.ask("check"), "ok");
}

}  // namespace
}  // namespace hkc::test
