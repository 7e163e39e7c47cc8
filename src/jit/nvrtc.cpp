// NVRTC. A program that has a cubin still has the PTX that it was assembled from.
#include <mutex>
#include <set>

#include "ptx-inject/fatbin/embedded_ptx.h"
#include "src/base/settings/settings.h"
#include "src/cache/kept_ptx.h"
#include "src/jit/library.h"

namespace hkc::jit {
namespace {

// The programs that were compiled with options that leave the assembler alone. That tells what the cubins of
// NVRTC 12 don't record.
class PlainPrograms {
 public:
  static PlainPrograms& all() {
    static PlainPrograms& instance = *new PlainPrograms;
    return instance;
  }

  void set(uintptr_t program, bool is_plain) {
    const std::lock_guard lock(mutex_);
    programs_.erase(program);
    if (is_plain) programs_.insert(program);
  }

  bool has(uintptr_t program) {
    const std::lock_guard lock(mutex_);
    return programs_.contains(program);
  }

 private:
  std::mutex mutex_;
  std::set<uintptr_t> programs_;
};

void keep_ptx_of_program(const Library& nvrtc, uintptr_t program, const char* output) {
  size_t size = 0;
  nvrtc.run("GetCUBINSize", {program, word(&size)});
  const std::string_view cubin(output, size);
  const cache::KeptPtx kept(settings().cache_dir);
  if (cubin.empty() || kept.has(cubin)) return;
  std::optional<std::string> options = ptx::recorded_options(cubin);
  if (!options && PlainPrograms::all().has(program)) options = "";
  const std::string text = nvrtc.fetch("GetPTX", program);
  kept.keep(cubin, {text}, options);
}

}  // namespace

// nvrtcCompileProgram(program, count, options)
int watch_compile_program(void* real, const Words& arguments) {
  const int result = call(real, arguments);
  aside([&] {
    PlainPrograms::all().set(arguments[0],
                             result == 0 && leave_assembler_alone(strings_at(arguments[2], arguments[1])));
  });
  return result;
}

// nvrtcGetCUBIN(program, output)
int watch_get_cubin(void* real, const Words& arguments) {
  const int result = call(real, arguments);
  if (result == 0)
    aside([&] { keep_ptx_of_program(Library(real, "nvrtc"), arguments[0], pointer<char>(arguments[1])); });
  return result;
}

// nvrtcDestroyProgram(&program)
int watch_destroy_program(void* real, const Words& arguments) {
  if (arguments[0] != 0) PlainPrograms::all().set(*pointer<uintptr_t>(arguments[0]), false);
  return call(real, arguments);
}

}  // namespace hkc::jit
