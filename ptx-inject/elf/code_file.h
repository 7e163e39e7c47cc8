// The GPU code in a file: a program, a shared or static library, an object, a fatbin, a cubin or PTX text.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "ptx-inject/fatbin/code_image.h"
#include "src/base/error.h"

namespace hkc::ptx {

// Unlike captured images, these keep their cubins, and their payloads may be views of `file`. The relocatable
// objects of a program or shared library make one image, which comes first; the cubins that were linked from
// them are among the others. Empty if there is no GPU code.
Result<std::vector<CodeImage>> find_images(std::string_view file);

struct CodeFile {
  std::shared_ptr<const void> contents;  // What the images refer to.
  std::string_view bytes;                // Those contents; empty for text.
  std::vector<CodeImage> images;
};

Result<CodeFile> open_code_file(const std::string& path);

// Every PTX entry of the images and of their objects.
std::vector<const Entry*> ptx_entries(const std::vector<CodeImage>& images);

}  // namespace hkc::ptx
