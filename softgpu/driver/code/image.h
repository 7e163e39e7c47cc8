// What programs hand to the loader and the linker: PTX, fatbins, cubins whose PTX is known, and the output of
// cuLinkComplete.
#pragma once

#include <string>
#include <vector>

#include "ptx-inject/fatbin/code_image.h"
#include "ptx-inject/parse/ast.h"
#include "softgpu/driver/core/refusal.h"

namespace softgpu::driver {

class JitOptions {
 public:
  JitOptions() = default;
  // Keeps a pointer to the error log, as the driver API allows.
  JitOptions(unsigned count, const CUjit_option* options, void** values);

  // Writes `problem` to the error log, or to stderr if there is none.
  [[noreturn]] void reject(CUresult code, const std::string& problem) const;

  unsigned max_registers = 0;  // 0: no limit.
  unsigned target = 0;         // A CUjit_target; 0: the context's.

 private:
  char* error_log_ = nullptr;
  size_t error_log_bytes_ = 0;
};

struct Image {
  hkc::ptx::CodeImage code;
  unsigned max_registers = 0;
};

Image read_image(const void* data, const JitOptions& options);
Image read_image(const std::string& bytes, const JitOptions& options);
std::string read_image_file(const char* path);

struct Compiled {
  hkc::ptx::Module source;
  unsigned max_registers = 0;
};

// Picks the PTX that suits the machine, parses it and links it.
Compiled compile(const Image& image, const JitOptions& options = {});

// Stands in for a cubin: an ELF header, then linked PTX. Only read_image() understands it.
std::string link_image(const std::vector<Image>& inputs, const JitOptions& options);

}  // namespace softgpu::driver
