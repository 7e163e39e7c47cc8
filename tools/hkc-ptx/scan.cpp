#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "ptx-inject/fatbin/target.h"
#include "src/base/log.h"
#include "tools/hkc-ptx/input.h"
#include "tools/hkc-ptx/survey.h"

namespace hkc::ptx::tool {
namespace {

using Reports = std::vector<KernelReport>;

// So that the same cause in different places counts as one.
std::string without_line_numbers(std::string reason) {
  constexpr std::string_view kLine = "line ";
  for (size_t at = 0; (at = reason.find(kLine, at)) != std::string::npos;) {
    at += kLine.size();
    const size_t digits = std::min(reason.find_first_not_of("0123456789", at), reason.size()) - at;
    if (digits > 0) reason.replace(at, digits, "N");
  }
  return reason;
}

// A kernel that is `partial` is not counted as `inflight`.
std::string_view label_for(Freeze freeze, bool is_partial) {
  return is_partial ? "partial" : word_for(freeze);
}

size_t count_labelled(const Reports& reports, std::string_view label) {
  return std::ranges::count_if(reports, [&](const KernelReport& report) {
    return label_for(report.freeze, report.is_partial) == label;
  });
}

struct Cause {
  Freeze freeze;
  bool is_partial;
  std::string reason;
  size_t kernels;
};

// The commonest first.
std::vector<Cause> causes_of(const Reports& reports) {
  std::map<std::tuple<Freeze, bool, std::string>, size_t> counts;
  for (const KernelReport& report : reports)
    ++counts[{report.freeze, report.is_partial, without_line_numbers(report.reason)}];
  std::vector<Cause> causes;
  causes.reserve(counts.size());
  for (const auto& [key, count] : counts) {
    const auto& [freeze, is_partial, reason] = key;
    causes.push_back({freeze, is_partial, reason, count});
  }
  std::ranges::stable_sort(causes, std::greater{}, &Cause::kernels);
  return causes;
}

std::string summary_of(const Reports& reports) {
  const size_t whole = count_labelled(reports, "inflight");
  const size_t partial = count_labelled(reports, "partial");
  std::string text = fmt::format("{} kernel{}: {} inflight, {}{} cta, {} drain\n", reports.size(),
                                 reports.size() == 1 ? "" : "s", whole,
                                 partial == 0 ? "" : fmt::format("{} partial, ", partial),
                                 count_labelled(reports, "cta"), count_labelled(reports, "drain"));
  const auto looping = std::ranges::count(reports, std::optional(true), &KernelReport::loops);
  if (looping > 0) {
    text += fmt::format("of the {} known to loop, {} stop in each long loop, and {} in only some\n", looping,
                        whole, partial);
  }
  for (const Cause& cause : causes_of(reports)) {
    text += fmt::format("{:>7}  {:<8}  {}\n", cause.kernels, label_for(cause.freeze, cause.is_partial),
                        printable(cause.reason));
  }
  return text;
}

std::string as_text(const Survey& all) {
  std::string text;
  for (const KernelReport& report : all.kernels) {
    text += fmt::format("{:<8}  {}\n{:<8}  {}\n", label_for(report.freeze, report.is_partial),
                        printable(demangle(report.name)), "  " + Target{report.sm}.name(),
                        printable(report.reason));
  }
  text += (all.kernels.empty() ? "" : "\n") + summary_of(all.kernels);
  if (all.unlisted == 0) return text;
  return text + fmt::format("not listed: {} fatbin{} with only link-time IR (-dlto), whose kernels drain\n",
                            all.unlisted, all.unlisted == 1 ? "" : "s");
}

std::string as_json(const Survey& all) {
  using Json = nlohmann::ordered_json;
  Json json = {{"kernels", Json::array()}, {"reasons", Json::array()}, {"errors", Json::array()}};
  for (const KernelReport& report : all.kernels) {
    json["kernels"].push_back({{"name", report.name},
                               {"freeze", word_for(report.freeze)},
                               {"partial", report.is_partial},
                               {"reason", report.reason},
                               {"loops", report.loops ? Json(*report.loops) : Json()},
                               {"arch", Target{report.sm}.name()}});
  }
  for (const Cause& cause : causes_of(all.kernels)) {
    json["reasons"].push_back({{"freeze", word_for(cause.freeze)},
                               {"partial", cause.is_partial},
                               {"reason", cause.reason},
                               {"kernels", cause.kernels}});
  }
  for (const char* label : {"inflight", "partial", "cta", "drain"})
    json["counts"][label] = count_labelled(all.kernels, label);
  for (const Error& error : all.errors) json["errors"].push_back(error.message());
  json["unlisted_fatbins"] = all.unlisted;
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace

int scan(const Request& request) {
  const Survey all = survey(request);
  if (all.errors.empty() || !all.kernels.empty()) write_output(request.json ? as_json(all) : as_text(all));
  return report_errors(all.errors, request);
}

}  // namespace hkc::ptx::tool
