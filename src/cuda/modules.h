// The app's modules and libraries, and which kernel each function handle names.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "ptx-inject/fatbin/code_image.h"
#include "ptx-inject/fatbin/options.h"
#include "src/cuda/kernel.h"

namespace hkc::cuda {

// What a module was made from. It never changes, so it is read without the lock.
struct Code {
  Result<ptx::CodeImage> image = error("it was loaded in a way that hkc does not see");
  std::vector<std::pair<CUjit_option, uintptr_t>> jit_options;
};

struct Module {
  void* handle = nullptr;
  CUcontext context = nullptr;  // Null for a library, which is loaded into each context.
  std::shared_ptr<const Code> code;
  std::map<std::pair<CUcontext, std::string>, std::shared_ptr<Kernel>> kernels;
  std::map<std::string, CUfunc_cache> cache_configs;
  std::set<CUcontext> prepared_in;   // Eagerly.
  bool has_variables = false;        // Among the ledger's allocations.
  std::vector<const void*> handles;  // Of its functions, and of its instances if it is a library.

  const std::shared_ptr<Kernel>& kernel(CUcontext in, const std::string& name);
};

// What a CUfunction or a CUkernel stands for.
struct Function {
  std::shared_ptr<Module> module;
  std::string name;
  CUcontext context = nullptr;  // Null for a CUkernel.
  CUcontext last_context = nullptr;
  std::shared_ptr<Kernel> last_kernel;
};

// A cuLink* session, and once it is complete, what it made.
struct Link {
  Code code;
  std::vector<ptx::CodeImage> inputs;
  std::optional<Error> unreadable_input;
  std::string output;
};

class Modules {
 public:
  void add(void* handle, CUcontext context, std::shared_ptr<const Code> code);
  // The instance of a library in a context.
  void add_instance(const void* handle, CUcontext context, const void* library);
  // `module` may be one that we never saw loaded.
  void add_function(const void* handle, CUcontext context, const void* module, const std::string& name);

  std::shared_ptr<Module> module(const void* handle) const;
  Function* function(const void* handle);
  std::vector<std::shared_ptr<Module>> all() const;

  void remove(const Module& module);
  void forget_context(CUcontext context);

  void keep_output(Link link);
  // The code behind `image`, if that is what a recent link made. Apps copy it, so it is found by content.
  std::shared_ptr<const Code> linked_code(const void* image) const;

  std::unordered_map<const void*, Link> open_links;
  uint64_t epoch = 1;  // Rises with each module.

 private:
  struct Handle {
    std::shared_ptr<Module> module;
    CUcontext context = nullptr;
  };

  std::unordered_map<const void*, Handle> modules_;
  std::unordered_map<const void*, Function> functions_;
  std::deque<std::pair<std::string, std::shared_ptr<const Code>>> link_outputs_;
};

}  // namespace hkc::cuda
