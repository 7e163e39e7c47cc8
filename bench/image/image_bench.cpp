// The image writer alone: what HKC_COMPRESS=auto costs, and what a delta of host memory holds.
#include <cmath>
#include <cstring>

#include "bench/support/measure.h"
#include "src/image/format.h"
#include "src/image/reader.h"
#include "src/image/writer.h"
#include "src/sys/mapped_vector.h"

namespace hkc::bench {
namespace {

using Fill = void (*)(char* data, uint64_t size, uint64_t seed);

void fill_random(char* data, uint64_t size, uint64_t seed) {
  std::mt19937_64 random(seed);
  for (uint64_t at = 0; at < size; at += sizeof(uint64_t)) {
    const uint64_t word = random();
    std::memcpy(data + at, &word, sizeof(word));
  }
}

void fill_smooth(char* data, uint64_t size, uint64_t) {
  auto* field = reinterpret_cast<float*>(data);
  for (uint64_t i = 0; i < size / sizeof(float); ++i)
    field[i] = static_cast<float>(300 + 20 * std::sin(static_cast<double>(i) * 1.1e-5));
}

void fill_mostly_zero(char* data, uint64_t size, uint64_t seed) {
  std::memset(data, 0, size);
  for (uint64_t at = 0; at < size; at += 20 * image::kPage) fill_random(data + at, image::kPage, seed + at);
}

class Memory {
 public:
  explicit Memory(Fill fill) {
    if (!memory_.resize(data_bytes())) fail(os_error("can't get {}", format_bytes(data_bytes())));
    fill(memory_.data(), memory_.size(), 1);
  }

  char* data() const { return memory_.data(); }

  // The image is synced.
  image::Written write(const image::WriterOptions& options, const image::Manifest& manifest = {}) const {
    image::Writer writer = image::Writer::create(options, manifest).value();
    writer.add("memory", 0, memory_.data(), memory_.size());
    writer.commit();
    return writer.outcome().value();
  }

 private:
  sys::MappedVector<char> memory_;
};

void against_none(Fill fill) {
  const Memory memory(fill);
  Samples samples;
  for (uint64_t round = 0; round < rounds(); ++round) {
    // In both orders, since a disk's speed depends on what it has just done.
    for (const std::string mode : {"none", "auto", "auto", "none"}) {
      const test::TempDir folder;
      image::WriterOptions options{.folder = folder.path(), .name = "image"};
      if (mode == "none") options.compression.mode = Compression::Mode::none;
      settle(folder);
      samples.add(mode,
                  seconds_of([&] { samples.add(mode + " size", memory.write(options).totals.stored); }));
    }
  }
  samples.compare("until safe, auto / none", "auto", "none", "1");
  say("size, auto / none: {:.2f}", samples.median("auto size") / samples.median("none size"));
}

void delta() {
  const Memory memory(fill_random);
  const test::TempDir folder;
  const image::Written full = memory.write({.folder = folder.path(), .name = "full"});
  std::mt19937_64 random(data_bytes());
  for (uint64_t changed = 0; changed < data_bytes() / 100; changed += kMiB) {
    const uint64_t offset = random() % (data_bytes() - kMiB + 1);
    fill_random(memory.data() + offset, kMiB, random());
  }
  const image::Reader base = image::Reader::open(full.path).value();
  const std::vector<Hash> hashes = base.chunk_hashes();
  const image::Written delta = memory.write({.folder = folder.path(), .name = "delta", .base_chunks = hashes},
                                            {.base = image::Base{"full", base.id()}});
  say("delta after 1% changed in unaligned 1 MiB runs: {:.2f}% of the full image (target 2%)",
      100.0 * delta.totals.stored / full.totals.stored);
}

}  // namespace
}  // namespace hkc::bench

int main() {
  using namespace hkc::bench;
  return run_rows({{"random", [] { against_none(fill_random); }},
                   {"smooth", [] { against_none(fill_smooth); }},
                   {"mostly-zero", [] { against_none(fill_mostly_zero); }},
                   {"delta", delta}});
}
