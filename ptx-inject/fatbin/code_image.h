// What an app hands to the driver to load, kept so that its PTX can be had later.
#pragma once

#include <string_view>
#include <vector>

#include "ptx-inject/fatbin/fatbin.h"
#include "src/base/error.h"

namespace hkc::ptx {

// Cheap to copy: copies share their payloads.
struct CodeImage {
  // The same code for several targets. PTX text, or a bare cubin, is one entry.
  std::vector<Entry> entries;
  // If it was made by linking: the entries of each object, which is where the PTX is.
  std::vector<std::vector<Entry>> objects;
};

// From the pointer given to cuModuleLoadData, cuModuleLoadFatBinary or cuLibraryLoadData: a fatbin wrapper of
// version 1 or 2, a fatbin, a cubin, or PTX that ends in a NUL. As the driver must, it trusts the sizes in
// there. The result outlives that memory. Nothing is decompressed. It copies PTX, and a cubin only if that is
// compressed and may stem from PTX that is beside it, or if its PTX may be nowhere but inside it.
Result<CodeImage> capture_image(const void* image);

// The same from a file's contents or cuLinkAddData's, reading nothing outside `bytes`. Refuses a wrapper.
Result<CodeImage> capture_image(std::string_view bytes);

// The bytes at such a pointer, which is not null. For a fatbin or a cubin they reach past its end, and of a
// wrapper they are only the magic number.
std::string_view extent_of_image(const void* image);

// `image` is that of a cubin, and `objects` is the PTX of each object that went into it.
void add_sources_of_cubin(CodeImage& image, std::vector<Entry> objects);

// The same as capture_image() gives for PTX, without a copy. These two fail() unless it starts as PTX does.
CodeImage image_of_text(std::string text);
Target target_of_text(std::string_view text);

// What linking `inputs` gives, as with cuLinkComplete.
CodeImage linked_image(const std::vector<CodeImage>& inputs);

}  // namespace hkc::ptx
