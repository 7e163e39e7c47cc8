#include "src/history/options/options.h"

#include <cstdlib>
#include <filesystem>
#include <memory>

#include "src/base/settings/settings.h"
#include "src/history/recorder/epochs.h"
#include "src/history/recorder/lookup/places.h"
#include "src/sys/job_mark.h"
#include "src/sys/time.h"

namespace hkc::history {
namespace {

namespace fs = std::filesystem;

// The lines are those of places.h.
constexpr std::string_view kUsualPlaces =
    "+/dev\n+/proc\n+/sys\n-/dev/shm/*\n+/dev/shm/sem.*\n"
    // Installed software.
    "+/usr/bin\n+/usr/lib*\n+/usr/share\n+/usr/local/bin\n+/usr/local/lib*\n+/usr/local/share\n"
    "~site-packages\n~dist-packages\n+__pycache__\n~conda-meta\n"
    "=bin\n=lib\n=lib64\n=include\n=share\n=etc\n=pkgs\n"
    // Version control.
    "~.git\n~.hg\n~.svn\n"
    // Shared caches.
    "+/var/cache\n+torchinductor_*\n";

constexpr const char* kCachesAtHome[] = {".cache", ".nv", ".triton", ".cupy", ".conda", ".ccache"};
constexpr const char* kCacheVariables[] = {
    "XDG_CACHE_HOME",  "CUDA_CACHE_PATH", "TRITON_CACHE_DIR",     "CUPY_CACHE_DIR",
    "NUMBA_CACHE_DIR", "TORCH_HOME",      "TORCH_EXTENSIONS_DIR", "TORCHINDUCTOR_CACHE_DIR",
    "HF_HOME",         "HF_HUB_CACHE",    "PIP_CACHE_DIR",        "UV_CACHE_DIR",
    "CCACHE_DIR"};

// Histories and run locks, and what a restart sets aside.
constexpr std::string_view kOwnNames = "+.*-*-*-*-*.history\n+.*-*-*-*-*.undone\n+.*-*-*-*-*.alive\n+.hkc*\n";

std::string line_for(char sign, const fs::path& path) {
  std::error_code error;
  std::string real = fs::weakly_canonical(fs::absolute(path, error), error);
  if (error || real.find('\n') != std::string::npos) return "";
  if (real.size() > 1 && real.ends_with('/')) real.pop_back();
  return sign + real + '\n';
}

std::string line_for_variable(const char* name, const char* below = "") {
  const char* value = getenv(name);
  return value != nullptr && value[0] == '/' ? line_for('+', fs::path(value) / below) : "";
}

bool covers(const std::string& lines, const fs::path& path) {
  const auto places = std::make_unique<Places>();
  places->assign(lines);
  return places->leave_alone(path.native());
}

// This program may have taken the root's place by exec, and a restart gives the job a new mark.
int64_t job_start_ns(int64_t program_start_ns) {
  if (const int64_t known = recorded_job_start_ns()) return known;
  const sys::JobMark mark = sys::JobMark::own();
  if (!mark) return program_start_ns;
  const int64_t age =
      sys::kernel_clock(CLOCK_BOOTTIME) - static_cast<int64_t>(mark.start_ticks()) * sys::JobMark::kTickNs;
  const int64_t marked = sys::kernel_clock(CLOCK_REALTIME) - age;
  // The mark is rounded down to a tick, so the program's own start is the better one if they are close.
  return program_start_ns - marked <= sys::JobMark::kTickNs ? program_start_ns : marked;
}

}  // namespace

std::string places_for(const Settings& settings, int64_t job_start_ns) {
  std::string lines = "@" + std::to_string(job_start_ns) + "\n" + std::string(kUsualPlaces);
  for (const char* cache : kCachesAtHome) lines += line_for_variable("HOME", cache);
  for (const char* name : kCacheVariables) lines += line_for_variable(name);
  for (const std::string& folder : {settings.cache_dir, settings.failed_trials_dir}) {
    if (!folder.empty()) lines += line_for('+', folder);
  }
  // A job that runs inside such a place has its own files there, and so does one with a cache in its TMPDIR.
  std::error_code error;
  for (const fs::path& own : {fs::current_path(error), fs::temp_directory_path(error)}) {
    if (!own.empty() && covers(lines, fs::weakly_canonical(own, error))) lines += line_for('-', own);
  }

  for (const std::string& place : settings.leave_alone) {
    const char sign = place.starts_with('-') ? '-' : '+';
    const std::string name = place.substr(sign == '-' ? 1 : 0);
    lines += name.find('/') == std::string::npos && name != "." ? sign + name + '\n' : line_for(sign, name);
  }
  // The program's own files may lie among the images.
  for (const char* own : {"*.hkc", ".*.journal", "failures.jsonl"})
    lines += line_for('+', fs::path(settings.dir) / own);
  return lines + std::string(kOwnNames);
}

void apply_settings(int64_t program_start_ns) {
  const Settings& current = settings();
  set_options({places_for(current, job_start_ns(program_start_ns)), current.history_limit});
}

}  // namespace hkc::history
