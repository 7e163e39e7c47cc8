// Writes one image. The functions that add to it and commit it are in stopped/raw_writer.h.
#pragma once

#include <cstdint>
#include <string>

#include "src/base/error.h"
#include "src/image/manifest.h"
#include "src/image/stopped/raw_writer.h"

namespace hkc::image {

class Reader;

struct Written {
  std::string path;
  uint64_t sequence = 0;
  Totals totals;
  Timing timing;
};

class Writer : public RawWriter {
 public:
  // The file can't be seen under a name that ends in ".hkc" until commit(), and is dropped without one.
  static Result<Writer> create(const WriterOptions& options, const Manifest& manifest);

  // Flushes and syncs, and opens what has been added so far. The reader works whatever becomes of the image
  // and of its bases' names.
  Result<Reader> read_back();
  // After commit() has returned or the clone has ended.
  Result<Written> outcome() const;

 private:
  Writer() = default;
};

}  // namespace hkc::image
