// The cuLink calls.
#include "softgpu/driver/code/image.h"
#include "softgpu/driver/core/context.h"
#include "softgpu/driver/entry.h"

namespace softgpu::driver {
namespace {

struct LinkState : Object {
  JitOptions options;
  std::vector<Image> inputs;
  std::string output;
};

}  // namespace

SOFTGPU_CALL(cuLinkCreate_v2, 6050, unsigned count, CUjit_option* names, void** values, CUlinkState* handle) {
  require(handle);
  current_context();
  const JitOptions options(count, names, values);
  const auto link = publish<LinkState>();
  link->options = options;
  *handle = handle_of(link);
}

SOFTGPU_CALL(cuLinkAddData_v2, 6050, CUlinkState handle, CUjitInputType type, void* data, size_t size,
             const char*, unsigned count, CUjit_option* names, void** values) {
  const auto link = lookup<LinkState>(handle);
  require(data != nullptr && size > 0);
  if (type != CU_JIT_INPUT_PTX && type != CU_JIT_INPUT_FATBINARY && type != CU_JIT_INPUT_CUBIN) {
    link->options.reject(CUDA_ERROR_NOT_SUPPORTED,
                         "only PTX, fatbins and this linker's output can be linked");
  }
  Image image = read_image(std::string(static_cast<const char*>(data), size), link->options);
  if (const unsigned limit = JitOptions(count, names, values).max_registers) image.max_registers = limit;
  link->inputs.push_back(std::move(image));
}

SOFTGPU_CALL(cuLinkAddFile_v2, 6050, CUlinkState link, CUjitInputType type, const char* path, unsigned count,
             CUjit_option* names, void** values) {
  std::string data = read_image_file(path);
  body_cuLinkAddData_v2(link, type, data.data(), data.size(), path, count, names, values);
}

SOFTGPU_CALL(cuLinkComplete, 5050, CUlinkState handle, void** output, size_t* size) {
  const auto link = lookup<LinkState>(handle);
  link->output = link_image(link->inputs, link->options);
  given(output) = link->output.data();
  offer(size, link->output.size());
}

SOFTGPU_CALL(cuLinkDestroy, 5050, CUlinkState link) { withdraw(*lookup<LinkState>(link)); }

}  // namespace softgpu::driver
