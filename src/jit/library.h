// What the watchers of NVRTC and nvJitLink share.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "src/base/error.h"
#include "src/jit/compilers.h"

namespace hkc::jit {

// Both libraries return 0 for success.
int call(void* function, const Words& arguments);

template <class T>
uintptr_t word(T* pointer) {
  return reinterpret_cast<uintptr_t>(pointer);
}

template <class T>
T* pointer(uintptr_t word) {
  return reinterpret_cast<T*>(word);
}

// The upper half of an int's word is junk.
std::vector<std::string> strings_at(uintptr_t array, uintptr_t count);

// One copy of a library. A process may have several, and each knows only its own handles.
class Library {
 public:
  // The one that holds `function`. Its functions are named `prefix` NAME `suffix`.
  Library(void* function, std::string prefix, std::string suffix = "");
  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;
  ~Library();

  bool has(const std::string& name) const { return find(name) != nullptr; }
  // These two fail() unless it succeeds.
  void run(const std::string& name, const Words& arguments) const;
  // Calls NAMESize, and then NAME.
  std::string fetch(const std::string& name, uintptr_t handle) const;

 private:
  void* find(const std::string& name) const;

  void* handle_ = nullptr;
  std::string prefix_;
  std::string suffix_;
};

// fail()s for a pipe, whose bytes are the compiler's, and for more than kLargestInput.
inline constexpr size_t kLargestInput = 64 << 20;
std::string read_regular_file(const std::string& path);

// Whether a compiler with these options surely passes ptxas none that could change a result.
bool leave_assembler_alone(const std::vector<std::string>& options);

// Runs `body`, of which the program must notice nothing.
void aside(const std::function<void()>& body);

}  // namespace hkc::jit
