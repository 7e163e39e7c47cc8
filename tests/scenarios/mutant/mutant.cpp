// Breaks what the variants save, as TEST_MUTATION says, by making some of their stores write a constant:
//   register:N  the Nth store of a word of a register
//   shared      the copy of shared memory
//   unstarted   the mark of a CTA that declines to start
//   saved_id    the id in a saved CTA's record
// Or it is `heavy`, which gives variants that freeze in flight far more local memory than they need.
#include <cstdlib>
#include <sstream>

#include "ptx-inject/rewrite.h"
#include "src/base/log.h"

namespace hkc::ptx {
namespace {

// Of a vector, the last element.
std::string stored_value(const std::string& line) {
  const size_t start = line.rfind(' ') + 1;
  return line.substr(start, line.find_first_of("};", start) - start);
}

class Mutation {
 public:
  explicit Mutation(std::string name) : name_(std::move(name)) {}

  std::string apply(const std::string& ptx) {
    std::istringstream lines(ptx);
    std::string mutated;
    unsigned changes = 0;
    for (std::string line, previous; std::getline(lines, line); previous = line) {
      if (const char* value = replacement(line, previous)) {
        line.replace(line.rfind(' ') + 1, stored_value(line).size(), value);
        ++changes;
      }
      mutated += line + "\n";
    }
    if (changes > 0) log_info("mutated {} stores", changes);
    return mutated;
  }

 private:
  // What `line` should store instead; null to leave it alone. The scenarios' own stores look like none of
  // these.
  const char* replacement(const std::string& line, const std::string& previous) {
    constexpr const char* kJunk = "90";
    const auto has = [](const std::string& text, const std::string& part) {
      return text.find(part) != std::string::npos;
    };
    if (has(line, ".entry ")) register_stores_ = 0;
    if (!has(line, "st.global.")) return nullptr;
    if ((has(line, ".b32 [") || has(line, ".b64 [")) &&
        name_ == fmt::format("register:{}", register_stores_++))
      return kJunk;
    if (name_ == "shared" && has(previous, "ld.shared.") && has(previous, stored_value(line))) return kJunk;
    if (name_ == "unstarted" && has(line, ".u8 [") && stored_value(line) == "1") return "0";
    if (name_ == "saved_id" && has(line, ".u64 [") && has(line, "+16]")) return "0";
    return nullptr;
  }

  std::string name_;
  unsigned register_stores_ = 0;
};

}  // namespace

decltype(rewrite_kernel) rewrite_soundly asm("__real_" REWRITE_KERNEL);
decltype(rewrite_kernel) rewrite_and_mutate asm("__wrap_" REWRITE_KERNEL);

Result<Variants> rewrite_and_mutate(const Module& module, const std::string& kernel,
                                    const RewriteOptions& options) {
  Result<Variants> variants = rewrite_soundly(module, kernel, options);
  const char* mutation = getenv("TEST_MUTATION");
  if (!variants || mutation == nullptr) return variants;
  if (std::string_view(mutation) != "heavy") {
    variants->ptx = Mutation(mutation).apply(variants->ptx);
  } else if (variants->plan.freeze == Freeze::inflight) {
    const size_t body = variants->ptx.find('{', variants->ptx.find(".entry "));
    variants->ptx.insert(body + 1, "\n.local .align 4 .b8 ballast[8192];");
  }
  return variants;
}

}  // namespace hkc::ptx
