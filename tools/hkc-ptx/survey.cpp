#include "tools/hkc-ptx/survey.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <set>
#include <thread>

#include "ptx-inject/fatbin/cubin.h"
#include "ptx-inject/parse/parser.h"
#include "src/base/progress.h"
#include "tools/hkc-ptx/input.h"

namespace hkc::ptx::tool {
namespace {

using Reports = std::vector<KernelReport>;

// Each holds the text of a module, and one of its kernels.
constexpr unsigned kMostWorkers = 8;

std::vector<std::string> kernels_of(const Module& module) {
  std::vector<std::string> names;
  for (const Function& function : module.functions) {
    if (function.is_kernel && function.defined) names.push_back(function.name);
  }
  return names;
}

// For when there is no PTX to plan with: any readable entry can still name the kernels.
std::vector<std::string> kernels_of(const std::vector<Entry>& entries, unsigned sm) {
  const Entry* entry = driver_pick(entries, sm);
  if (entry != nullptr && entry->payload.empty()) entry = nullptr;
  for (const Entry& other : entries) {
    const bool is_code = other.kind == Entry::Kind::ptx || other.kind == Entry::Kind::cubin;
    if (entry == nullptr && is_code && !other.payload.empty()) entry = &other;
  }
  if (entry == nullptr) return {};
  const std::string code = unpack(*entry).value();
  return entry->kind == Entry::Kind::cubin ? cubin_kernels(code).value()
                                           : kernels_of(parse_outline(code).value());
}

Reports drain_all(const CodeImage& image, unsigned sm, const Error& why) {
  Reports reports;
  const auto add = [&](const std::vector<Entry>& entries) {
    for (std::string& name : kernels_of(entries, sm)) {
      reports.push_back({std::move(name), sm, Freeze::drain, why.message()});
    }
  };
  add(image.entries);
  std::ranges::for_each(image.objects, add);
  return reports;
}

// Fails if the PTX that would be used is damaged, which is a fault of the file rather than of its build
// flags.
void require_readable(const CodeImage& image, unsigned sm) {
  const auto sources = select_ptx(image, sm);
  if (!sources && sources.error().advice.empty()) fail(sources.error());
  if (!sources) return;
  for (const Source& source : *sources) parse_outline(source.text).value();
}

Reports survey_image(const CodeImage& image, const Request& request) {
  const unsigned sm = device_for(image, request);
  Result<KernelReader> program = attempt([&] { return KernelReader(select_ptx(image, sm).value()); });
  if (!program) {
    require_readable(image, sm);
    return drain_all(image, sm, program.error());
  }
  if (const Status usable = check_jit_can_apply(program->options()); !usable) {
    return drain_all(image, sm, usable.error());
  }
  const RewriteOptions options = rewrite_options(request, program->options());
  Reports reports;
  program->for_each_kernel([&](const std::string& name) {
    if (const Status usable = check_options(*program, name, options); !usable)
      return reports.push_back({name, sm, Freeze::drain, usable.error().message()});
    const FreezePlan plan = plan_kernel(program->module(), name, options).value();
    reports.push_back(
        {name, sm, std::min(plan.freeze, Freeze::drain), plan.reason, plan.loops, plan.is_partial});
  });
  return reports;
}

uint64_t weight_of(const CodeImage& image) {
  uint64_t bytes = 0;
  for (const Entry& entry : image.entries) bytes += entry.payload.size();
  return bytes;
}

std::vector<Result<Reports>> survey_images(const std::vector<CodeImage>& images, const Request& request) {
  std::vector<Result<Reports>> results(images.size(), Reports{});
  uint64_t total = 0;
  for (const CodeImage& image : images) total += weight_of(image);
  uint64_t done = 0;
  ProgressBar bar("scanning");
  std::mutex bar_mutex;
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t i = next++; i < images.size(); i = next++) {
      results[i] = attempt([&] { return survey_image(images[i], request); });
      const std::lock_guard lock(bar_mutex);
      bar.update(done += weight_of(images[i]), total);
    }
  };
  std::vector<std::jthread> helpers;
  const size_t workers = std::min<size_t>({std::thread::hardware_concurrency(), kMostWorkers, images.size()});
  while (helpers.size() + 1 < workers) helpers.emplace_back(work);
  work();
  helpers.clear();
  return results;
}

}  // namespace

Survey survey(const Request& request) {
  const CodeFile file = open_input(request);
  const std::vector<Result<Reports>> results = survey_images(file.images, request);
  Survey all;
  std::set<KernelReport> seen;
  std::set<std::string> linked;  // These turn up again in the cubins that were linked from their objects.
  for (size_t i = 0; i < results.size(); ++i) {
    if (!results[i]) {
      all.errors.push_back(results[i].error());
      continue;
    }
    const std::vector<Entry>& entries = file.images[i].entries;
    all.unlisted += !entries.empty() && std::ranges::all_of(entries, [](const Entry& entry) {
      return entry.kind == Entry::Kind::lto;
    });
    const bool has_objects = !file.images[i].objects.empty();
    for (const KernelReport& report : *results[i]) {
      if (has_objects) linked.insert(report.name);
      const bool linked_copy = !has_objects && !report.loops && linked.contains(report.name);
      if (!linked_copy && seen.insert(report).second) all.kernels.push_back(report);
    }
  }
  return all;
}

}  // namespace hkc::ptx::tool
