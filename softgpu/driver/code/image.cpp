#include "softgpu/driver/code/image.h"

#include <elf.h>

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "ptx-inject/link/program.h"
#include "ptx-inject/parse/printer.h"
#include "softgpu/driver/core/controls.h"
#include "src/base/file.h"
#include "src/base/settings/settings.h"
#include "src/cache/kept_ptx.h"

namespace softgpu::driver {
namespace {

constexpr unsigned kFewestRegisters = 16;

// The start of every ELF header that link_image() writes. Its ABI is one that no real cubin has.
constexpr char kLinkedIdentity[] = {ELFMAG0,     ELFMAG1,    ELFMAG2, ELFMAG3, ELFCLASS64,
                                    ELFDATA2LSB, EV_CURRENT, '\xff',  '\0'};

struct LinkedHeader {
  Elf64_Ehdr elf;
  uint64_t max_registers;
};

bool is_linked(const void* data) {
  return std::strncmp(static_cast<const char*>(data), kLinkedIdentity, sizeof kLinkedIdentity - 1) == 0;
}

// Machine code can't run here, so a cubin is run from the PTX that hkc would use.
hkc::cache::KeptPtx kept_ptx() {
  const hkc::Result<hkc::Settings> settings = hkc::load_settings(hkc::setting_variables());
  return hkc::cache::KeptPtx(settings ? settings->cache_dir : "");
}

unsigned tighter(unsigned one, unsigned other) {
  return one == 0 || other == 0 ? one + other : std::min(one, other);
}

Image image_of(hkc::Result<hkc::ptx::CodeImage> code, unsigned max_registers, const JitOptions& options) {
  if (!code) options.reject(CUDA_ERROR_INVALID_IMAGE, code.error().message());
  return {std::move(code).value(), tighter(max_registers, options.max_registers)};
}

// A driver looks at PTX only where it finds no cubin to run.
void check_jit_accepts(const Image& image, const hkc::ptx::Module& source, const JitOptions& options) {
  const Machine& machine = controls().machine;
  if (options.target != 0 &&
      (options.target & ~CU_COMPUTE_ACCELERATED_TARGET_BASE & ~CU_COMPUTE_FAMILY_TARGET_BASE) != machine.sm) {
    options.reject(CUDA_ERROR_NO_BINARY_FOR_GPU, "CU_JIT_TARGET names another GPU");
  }
  const hkc::ptx::Entry* pick = hkc::ptx::driver_pick(image.code.entries, machine.sm);
  if (pick != nullptr && pick->kind == hkc::ptx::Entry::Kind::cubin) return;
  const auto [major, minor] = hkc::ptx::newest_ptx_version(machine.driver_version);
  if (std::tie(source.version_major, source.version_minor) <= std::tie(major, minor)) return;
  options.reject(CUDA_ERROR_UNSUPPORTED_PTX_VERSION,
                 fmt::format("PTX {}.{} is newer than this driver's {}.{}", source.version_major,
                             source.version_minor, major, minor));
}

}  // namespace

JitOptions::JitOptions(unsigned count, const CUjit_option* options, void** values) {
  require(count == 0 || (options != nullptr && values != nullptr));
  for (unsigned index = 0; index < count; ++index) {
    // A number is passed in the place of a pointer, whose upper half may be anything.
    const auto number = static_cast<unsigned>(reinterpret_cast<uintptr_t>(values[index]));
    require(options[index] < CU_JIT_NUM_OPTIONS);
    switch (options[index]) {
      case CU_JIT_MAX_REGISTERS: max_registers = number == 0 ? 0 : std::max(number, kFewestRegisters); break;
      case CU_JIT_TARGET: target = number; break;
      case CU_JIT_OPTIMIZATION_LEVEL: require(number <= 4); break;
      case CU_JIT_INFO_LOG_BUFFER: offer(static_cast<char*>(values[index]), '\0'); break;
      case CU_JIT_ERROR_LOG_BUFFER: offer(error_log_ = static_cast<char*>(values[index]), '\0'); break;
      case CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES: error_log_bytes_ = number; break;
      default: break;
    }
  }
}

void JitOptions::reject(CUresult code, const std::string& problem) const {
  if (error_log_ == nullptr || error_log_bytes_ == 0) refuse(code, problem);
  std::snprintf(error_log_, error_log_bytes_, "%s", problem.c_str());
  refuse(code);
}

Image read_image(const void* data, const JitOptions& options) {
  require(data);
  if (!is_linked(data)) return image_of(kept_ptx().capture(data), 0, options);
  LinkedHeader header;
  std::memcpy(&header, data, sizeof header);
  const void* ptx = static_cast<const char*>(data) + sizeof header;
  return image_of(hkc::ptx::capture_image(ptx), header.max_registers, options);
}

Image read_image(const std::string& bytes, const JitOptions& options) {
  if (bytes.size() > sizeof(LinkedHeader) && is_linked(bytes.data()))
    return read_image(static_cast<const void*>(bytes.data()), options);
  return image_of(kept_ptx().capture(std::string_view(bytes)), 0, options);
}

std::string read_image_file(const char* path) {
  hkc::Result<std::string> contents = hkc::read_file(&given(path));
  require(contents, CUDA_ERROR_FILE_NOT_FOUND);
  return std::move(contents).value();
}

Compiled compile(const Image& image, const JitOptions& options) {
  const auto sources = hkc::ptx::select_ptx(image.code, controls().machine.sm, hkc::ptx::Choice::newest_ptx);
  if (!sources) options.reject(CUDA_ERROR_NO_BINARY_FOR_GPU, sources.error().message());
  auto program = hkc::ptx::load_program(*sources, hkc::ptx::Choice::newest_ptx);
  if (!program) options.reject(CUDA_ERROR_INVALID_PTX, program.error().message());
  check_jit_accepts(image, program->module, options);
  return {std::move(program->module), tighter(image.max_registers, program->options.max_registers)};
}

std::string link_image(const std::vector<Image>& inputs, const JitOptions& options) {
  std::vector<hkc::ptx::CodeImage> objects;
  unsigned max_registers = options.max_registers;
  for (const Image& input : inputs) {
    objects.push_back(input.code);
    max_registers = tighter(max_registers, input.max_registers);
  }
  require(!objects.empty());
  const Compiled linked = compile({hkc::ptx::linked_image(objects), max_registers}, options);
  const std::string ptx = hkc::ptx::print(linked.source) + '\0';

  LinkedHeader header = {};
  std::ranges::copy(kLinkedIdentity, header.elf.e_ident);
  header.elf.e_type = ET_EXEC;
  header.elf.e_machine = EM_CUDA;
  header.elf.e_ehsize = sizeof header.elf;
  header.elf.e_shoff = sizeof header + ptx.size();
  header.elf.e_shentsize = sizeof(Elf64_Shdr);
  header.elf.e_shnum = 1;  // The null section.
  header.max_registers = linked.max_registers;
  return std::string(reinterpret_cast<const char*>(&header), sizeof header) + ptx +
         std::string(sizeof(Elf64_Shdr), '\0');
}

}  // namespace softgpu::driver
