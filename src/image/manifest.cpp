#include "src/image/manifest.h"

#include "src/base/codec.h"

namespace hkc::image {

std::string encode_manifest(const Manifest& manifest) { return encode_fixed(manifest); }

Result<Manifest> decode_manifest(std::string_view bytes) {
  return attempt([&] {
    auto manifest = decode_fixed<Manifest>(bytes, "its manifest");
    if (manifest.base && manifest.base->name.find_first_of(std::string_view("/\0", 2)) != std::string::npos) {
      fail(error("its manifest names a base outside its folder"));
    }
    return manifest;
  });
}

}  // namespace hkc::image
