#include "src/jobs/failure_log.h"

#include <fcntl.h>

#include <array>
#include <charconv>
#include <cmath>
#include <ctime>
#include <sstream>

#include "src/base/settings/values.h"
#include "src/base/size_limit.h"
#include "src/jobs/journal.h"
#include "src/jobs/name.h"

// The records are flat and this file alone writes them. libhkc.so reads them, and is kept free of a JSON
// library.
namespace hkc::jobs {
namespace {

constexpr std::array<const char*, 6> kCauses{"signal", "exit", "gpu-fault", "refused", "lost", "host"};

// In ASCII, since a path need not be UTF-8.
std::string json_string(std::string_view text) {
  std::string json = "\"";
  for (const unsigned char c : text) {
    const bool plain = c >= ' ' && c <= '~' && c != '"' && c != '\\';
    json += plain ? std::string(1, c) : fmt::format("\\u{:04x}", c);
  }
  return json + '"';
}

template <class T>
std::string or_null(const std::optional<T>& number) {
  return number ? std::to_string(*number) : "null";
}

std::string utc_now() {
  const time_t now = time(nullptr);
  tm parts{};
  std::array<char, 32> text{};
  strftime(text.data(), text.size(), "%FT%TZ", gmtime_r(&now, &parts));
  return text.data();
}

// The rest of `line`, from the value of `key` on.
std::string_view value_of(std::string_view line, std::string_view key) {
  const std::string label = json_string(key) + ":";
  const size_t at = line.find(label);
  return at == std::string_view::npos ? "" : trim(line.substr(at + label.size()));
}

}  // namespace

std::string failure_log_path(const std::string& folder) { return folder + "/failures.jsonl"; }

Status log_failure(const std::string& folder, const FailureRecord& record) {
  const std::string line = fmt::format(
      R"({{"time":"{}","job":{},"host":{},"cause":"{}","detail":{},"status":{},"from":{},"newest":{},)"
      R"("ran_s":{:.3f},"since_failure_s":{:.3f},"action":{},"wait_s":{:.3f}}})",
      utc_now(), json_string(record.job), json_string(host_name()),
      kCauses[static_cast<size_t>(record.cause)], json_string(record.detail), or_null(record.status),
      or_null(record.from), or_null(record.newest), record.ran_s, record.since_failure_s,
      json_string(record.action), record.wait_s);
  return append_line(failure_log_path(folder), line, O_CREAT);
}

Result<FailureCount> count_failures(const std::string& path, const std::string& job) {
  Result<std::string> text = read_within(path, {256 << 20, "a failure log"});
  if (!text) return text.error();
  FailureCount count;
  std::istringstream lines(std::move(*text));
  for (std::string line; std::getline(lines, line);) {
    if (!trim(line).ends_with('}') || value_of(line, "cause").starts_with(R"("refused")")) continue;
    if (!job.empty() && !value_of(line, "job").starts_with(json_string(job))) continue;
    const std::string_view number = value_of(line, "since_failure_s");
    double seconds = 0;
    const bool read = std::from_chars(number.begin(), number.end(), seconds).ec == std::errc{};
    if (!read || !std::isfinite(seconds) || seconds < 0) continue;
    ++count.failures;
    count.seconds += seconds;
  }
  return count;
}

}  // namespace hkc::jobs
