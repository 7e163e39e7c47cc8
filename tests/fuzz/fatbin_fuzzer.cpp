// Any bytes at all, as cuLinkAddData and hkc-ptx would take them.
#include "ptx-inject/elf/code_file.h"
#include "ptx-inject/fatbin/cubin.h"
#include "ptx-inject/link/program.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace hkc::ptx;
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  if (const auto image = capture_image(bytes)) {
    (void)load_program(*image, 86);
    (void)load_program(linked_image({*image, *image}), 120, Choice::newest_ptx);
  }
  const auto images = find_images(bytes);
  if (!images) return 0;
  for (const CodeImage& image : *images) {
    (void)select_ptx(image, 80);
    for (const Entry& entry : image.entries) {
      if (const auto code = unpack(entry)) (void)cubin_kernels(*code);
    }
  }
  return 0;
}
