// Which of a run's images the next one is a delta of. With any doubt about that image or its own bases, the
// next one is full.
//
// A delta is only as sound as its bases. So a base is an image that this process wrote, a checked copy of
// one, or the image that it was restarted from: never one that merely lies in the folder, which a restart may
// have passed over as damaged. Nor may anybody have written to it, or to its own bases, since.
#pragma once

#include <optional>
#include <string>

#include "src/checkpoint/participant.h"
#include "src/image/reader.h"

namespace hkc::checkpoint {

class Bases {
 public:
  // For a draft that has its destination and its manifest.
  void choose(Draft& draft) const;

  void written(const image::Written& image);
  void restarted_from(const std::string& image);
  // Makes the next image a full one.
  void forget() { *this = {}; }

 private:
  std::optional<image::Reader> open_newest(const Draft& draft) const;
  std::string find_flushed(const Draft& draft) const;
  bool is_untouched(const image::Reader& newest) const;

  std::string origin_;
  std::string last_;
  // Times of the last change of a file, in nanoseconds since 1970.
  int64_t verified_until_ns_ = 0;  // The restart has read the origin and its bases as they were then.
  int64_t last_written_ns_ = 0;
  // Of the images that this process has written.
  uint64_t first_sequence_ = 0;
  uint64_t last_sequence_ = 0;
};

}  // namespace hkc::checkpoint
