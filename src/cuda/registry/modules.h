// The app's modules and libraries, and which kernel each function handle names.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "src/cuda/kernels/kernel.h"
#include "src/cuda/registry/links.h"

namespace hkc::cuda {

class Module {
 public:
  using Kernels = std::map<std::pair<CUcontext, std::string>, std::shared_ptr<Kernel>>;

  // `context` is null for a library, which is loaded into each context.
  Module(void* handle, CUcontext context, std::shared_ptr<const Code> code)
      : handle_(handle), context_(context), code_(std::move(code)) {}

  void* handle() const { return handle_; }
  bool is_library() const { return context_ == nullptr; }
  bool is_loaded_in(CUcontext context) const { return is_library() || context_ == context; }
  const std::shared_ptr<const Code>& code() const { return code_; }

  // Makes the record if there is none.
  const std::shared_ptr<Kernel>& kernel(CUcontext context, const std::string& name);
  const Kernels& kernels() const { return kernels_; }
  // For eager compilation. Returns whether this is the first time.
  bool note_prepared_in(CUcontext context) { return prepared_in_.insert(context).second; }

  std::optional<CUfunc_cache> cache_config(const std::string& kernel) const;
  void set_cache_config(const std::string& kernel, CUfunc_cache config) { cache_configs_[kernel] = config; }

  // Whether some of its variables are among the Allocations.
  bool has_variables() const { return has_variables_; }
  void note_variable() { has_variables_ = true; }

 private:
  friend class Modules;

  void* handle_;
  CUcontext context_;
  std::shared_ptr<const Code> code_;
  Kernels kernels_;
  std::set<CUcontext> prepared_in_;
  std::map<std::string, CUfunc_cache> cache_configs_;
  bool has_variables_ = false;
  std::vector<const void*> other_handles_;  // Of its functions, and of its instances if it is a library.
};

// What a CUfunction or a CUkernel stands for.
struct FunctionName {
  std::shared_ptr<Module> module;
  std::string name;
};

// Both are null for a function that we don't know.
struct KnownKernel {
  std::shared_ptr<Module> module;
  std::shared_ptr<Kernel> kernel;
};

class Modules {
 public:
  void add(void* handle, CUcontext context, std::shared_ptr<const Code> code);
  // The instance of a library in a context.
  void add_instance(const void* handle, CUcontext context, const void* library);
  // `module` may be one that we never saw loaded. `context` is null for a CUkernel.
  void add_function(const void* handle, CUcontext context, const void* module, const std::string& name);
  void remove(const Module& module);
  void forget_context(CUcontext context);

  // These two give null for a handle that is not known.
  std::shared_ptr<Module> module(const void* handle) const;
  const FunctionName* function(const void* handle) const;
  // What a launch of `function` in `context` runs.
  KnownKernel kernel(const void* function, CUcontext context);
  std::vector<std::shared_ptr<Module>> all() const;

  Links& links() { return links_; }

  // Rises with each module.
  uint64_t epoch() const { return epoch_; }
  // Rises when the app may have changed an attribute of any kernel.
  uint64_t attributes_epoch() const { return attributes_epoch_; }
  void note_attribute_set() { ++attributes_epoch_; }

 private:
  struct ModuleHandle {
    std::shared_ptr<Module> module;
    CUcontext context = nullptr;
  };
  struct FunctionHandle : FunctionName {
    CUcontext context = nullptr;
    std::map<CUcontext, std::shared_ptr<Kernel>> kernels;  // So that a launch need not look its name up.
  };

  std::unordered_map<const void*, ModuleHandle> modules_;
  std::unordered_map<const void*, FunctionHandle> functions_;
  Links links_;
  uint64_t epoch_ = 1;
  uint64_t attributes_epoch_ = 1;
};

}  // namespace hkc::cuda
