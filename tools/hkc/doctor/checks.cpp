#include "tools/hkc/doctor/checks.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <set>

#include "src/base/directory.h"
#include "src/base/settings/settings.h"
#include "src/base/version.h"
#include "src/driver/failed_trials.h"
#include "src/image/describe.h"
#include "src/image/reader.h"
#include "tools/hkc/doctor/probe.h"

namespace hkc::doctor {
namespace {

namespace fs = std::filesystem;
using Way = driver::WayOfFreezing;

constexpr const char* kProbe = "libexec/hkc/hkc-probe";
constexpr const char* kReport = "report it, with the output of 'hkc doctor --json'";

// What the checks share. Each returns what it saw, or fail()s, or throws NotTried or WrongResult.
struct Examination {
  Examination() = default;
  Examination(const Examination&) = delete;
  Examination& operator=(const Examination&) = delete;
  ~Examination() {
    std::error_code ignored;
    // After a hang it holds the evidence, and is still in use.
    if (!lab.folder.empty() && !lab.hang) fs::remove_all(lab.folder, ignored);
  }

  Result<Settings> settings = load_settings(setting_variables());
  Lab lab;
  std::optional<Error> folder_problem;
  std::string ids_before;  // Of a process, and of its restart.
  std::string ids_after;
  std::string restart_output;
  std::string machine;  // The driver and GPU.

  std::string records_folder() const { return settings ? settings->failed_trials_dir : ""; }
  driver::FailedTrials failed_trials() const { return {records_folder(), machine}; }
};

struct NotTried {
  Error why;
};

Result<std::string> make_scratch_in(const fs::path& parent) {
  std::string path = parent / ".hkc-doctor-XXXXXX";
  if (mkdtemp(path.data()) == nullptr) return os_error("can't write to {}", parent.string());
  return path;
}

// Where the user's images would go, so that it is that file system that gets tried.
void make_lab(Examination& exam) {
  std::error_code ignored;
  fs::path nearest = exam.settings ? fs::path(exam.settings->dir) : fs::current_path(ignored);
  while (!fs::exists(nearest, ignored) && nearest.has_relative_path()) nearest = nearest.parent_path();
  Result<std::string> made = make_scratch_in(nearest);
  if (!made) exam.folder_problem = made.error();
  exam.lab.folder = made ? *made : make_scratch_in(fs::absolute(fs::temp_directory_path())).value();
}

std::string check_install(Examination& exam) {
  for (const char* file : {"bin/hkc-restart", "lib/libhkc.so", "libexec/hkc/hkc-publish", kProbe}) {
    const std::string path = install_prefix() + "/" + file;
    if (access(path.c_str(), R_OK) != 0) fail(os_error("can't find {}", path));
  }
  const std::string library = Process(exam.lab, "bin/hkc", under_hkc("hkc-probe", {})).ask("version");
  if (library != version()) fail(error("hkc is version {}, and libhkc.so {}", version(), library));
  return fmt::format("hkc {} in {}", version(), install_prefix());
}

std::string check_settings(Examination& exam) {
  exam.settings.value();
  warn_of_unknown_settings(setting_variables());
  return "the site's file and the HKC_* variables are valid";
}

std::string check_folder(Examination& exam) {
  if (exam.folder_problem) fail(*exam.folder_problem);
  const Fd file = open_file(exam.lab.folder + "/trial", O_RDWR | O_CREAT).value();
  write_all(file.get(), "trial").value();
  if (fsync(file.get()) != 0) fail(os_error("can't sync a file for {}", exam.settings->dir));
  struct flock whole{.l_type = F_WRLCK};
  const bool locks = fcntl(file.get(), F_OFD_SETLK, &whole) == 0;
  return fmt::format("{}, {} free{}", exam.settings->dir, format_bytes(fs::space(exam.lab.folder).available),
                     locks ? "" : "; it has no locks, so a restart can't see a live run on another machine");
}

std::string check_host_restart(Examination& exam) {
  Subject subject(exam.lab, {});
  const std::string before = subject.ask("echo");
  subject.restart(subject.checkpoint_and_exit());
  const std::string after = subject.ask("echo");
  if (!before.starts_with("1 ") || !after.starts_with("2 ")) fail(error("a thread lost its count"));
  exam.ids_before = before.substr(2);
  exam.ids_after = after.substr(2);
  exam.restart_output = subject.output();
  return "a process with threads was saved and restarted";
}

std::string check_namespaces(Examination& exam) {
  if (exam.ids_after == exam.ids_before && exam.restart_output.find("no namespaces") == std::string::npos)
    return "it got its ids back: " + exam.ids_after;
  fail(error("it had {}, and came back with {}", exam.ids_before, exam.ids_after));
}

std::string check_driver(Examination& exam) {
  std::string driver = Process(exam.lab, kProbe).ask("driver");
  exam.lab.softgpu = driver.ends_with("/softgpu/libcuda.so.1");
  return exam.lab.softgpu ? driver + ", which is no GPU's" : driver;
}

std::string check_hooks(Examination& exam) {
  Process(exam.lab, "bin/hkc", under_hkc("hkc-probe", {})).ask("hooks");
  return "dlsym and cuGetProcAddress lead to hkc";
}

std::string check_static_runtime(Examination& exam) {
  Process program(exam.lab, "bin/hkc", under_hkc("hkc-probe-static", {"--log", "debug"}));
  const Result<std::string> ran = attempt([&] { return program.answer(); });
  if (program.output().find("hkc-probe-static reaches the driver through hkc") != std::string::npos)
    return ran ? "it reaches the driver through hkc"
               : "its look-ups go through hkc; it can run no kernel here";
  if (!ran && ran.error().what == "cudaErrorInsufficientDriver")
    throw NotTried{
        error("the test program is built with CUDA 13").advise("use driver 580 or later to try it")};
  fail(error("NVIDIA's runtime does not go through hkc: {}", program.last_words()));
}

std::string check_gpu(Examination& exam) {
  Process probe(exam.lab, kProbe);
  std::string gpus = probe.ask("gpus");
  exam.machine = probe.ask("machine");
  probe.ask("launch tier_u 1 1");
  probe.ask("finish");
  return gpus;
}

std::string check_variants(Examination& exam) {
  const std::string name = exam.lab.softgpu ? "hkc-probe-softgpu" : "hkc-probe-static";
  const Result<std::string> plain = attempt([&] {
    try {
      return Process(exam.lab, "libexec/hkc/" + name).answer();
    } catch (const WrongResult& wrong) {
      fail(wrong.why);
    }
  });
  if (!plain) {
    throw NotTried{plain.error()
                       .within("the test program fails without hkc too")
                       .advise("it needs driver 580 or later, and sm_75 or later")};
  }
  Process program(exam.lab, "bin/hkc", under_hkc(name, {"--log", "debug"}));
  const std::string rewritten = program.answer();
  if (program.output().find("probe_rounding freezes in flight") == std::string::npos)
    fail(error("a kernel from nvcc was not rewritten"));
  if (rewritten != *plain)
    throw WrongResult{error("a kernel gives {}, and its variant {}", *plain, rewritten)};
  return "a rewritten kernel gives the same bits: " + rewritten;
}

std::string check_driver_calls(Examination& exam) {
  Process probe(exam.lab, kProbe);
  for (const char* step : {"launch tier_t 1 1", "suspend", "finish"}) probe.ask(step);
  return "a process locked, checkpointed, restored and unlocked itself, and kept its memory";
}

enum class Catch { in_flight, between_ctas, at_end };

struct Trial {
  std::optional<Way> way;  // What a wrong result turns off.
  const char* kernel = "tier_t";
  Words flags;
  Catch wanted = Catch::in_flight;
  const char* plan = "freezes in flight";  // What hkc must say of the kernel.
  bool direct = false;
  bool restart = false;
  unsigned cycles = 1;
};

// What the image shows, if that is what was wanted.
std::optional<std::string> caught(const std::string& path, const Trial& trial) {
  const Catch wanted = trial.wanted;
  const image::Reader image = image::Reader::open(path).value();
  image.verify().value();
  const image::Section* copied = image.find(image::kDeviceSection);
  if (trial.direct && (copied == nullptr || copied->totals.raw == 0))
    fail(error("hkc could not map device memory itself, and left it to the driver"));
  std::string times = fmt::format("at rest in {}, stall {}",
                                  image::describe_time(std::chrono::microseconds(image.timing().freeze_us)),
                                  image::describe_time(std::chrono::microseconds(image.timing().stall_us)));
  if (wanted == Catch::at_end) return times;
  for (const image::Launch& launch : image.manifest().device.launches) {
    if (wanted == Catch::in_flight ? launch.in_flight > 0 : launch.finished > 0 && launch.unstarted > 0)
      return image::describe_ctas(launch) + "; " + times;
  }
  return std::nullopt;
}

// A kernel that faults as it stops has its checkpoint refused, and that is a wrong result too.
std::string take_checkpoint(Subject& subject, const Trial& trial) {
  const Result<std::string> image =
      attempt([&] { return trial.restart ? subject.checkpoint_and_exit() : subject.checkpoint(); });
  if (image) return *image;
  const Status finished = attempt([&] { subject.ask("finish"); });
  // Nothing says that another way of freezing would avoid a crash.
  fail(subject.ended() && !finished ? finished.error().advise(kReport) : image.error());
}

// This goes before the kernel's results, which could be among what was overwritten.
void verify_host_memory(Subject& subject) {
  const Status intact = attempt([&] { subject.ask("allocations"); });
  if (!intact)
    fail(intact.error().advise(fmt::format("don't rely on checkpoints with this driver, and {}", kReport)));
}

// A kernel that ends before the request arrives shows nothing, so the next is longer.
std::string run_trial(Examination& exam, Trial trial) {
  constexpr unsigned kLongestMs = 5000;
  constexpr unsigned kCtasForManyWaves = 128;
  trial.flags.insert(trial.flags.end(),
                     {"--log", "debug", "--data-path", trial.direct ? "direct" : "driver"});
  Subject subject(exam.lab, trial.flags);
  std::string result;
  for (unsigned milliseconds = 60, cycles = 0; cycles < trial.cycles;) {
    subject.ask(fmt::format("launch {} {} {}", trial.kernel,
                            trial.wanted == Catch::between_ctas ? kCtasForManyWaves : 2, milliseconds));
    if (exam.lab.log.find(fmt::format("{} {}", trial.kernel, trial.plan)) == std::string::npos)
      fail(error("hkc does not say that the kernel {}", trial.plan));
    subject.ask("allocate");
    const std::string image = take_checkpoint(subject, trial);
    const std::optional<std::string> seen = caught(image, trial);
    if (trial.restart) subject.restart(image);
    verify_host_memory(subject);
    subject.ask("finish");
    if (seen) {
      result = *seen;
      ++cycles;
    } else {
      milliseconds *= 3;
      if (milliseconds > kLongestMs) fail(error("the kernel always ran to its end instead of stopping"));
    }
  }
  return trial.cycles == 1 ? result : fmt::format("{} cycles; {}", trial.cycles, result);
}

std::string check_failed_trials(Examination& exam) {
  if (exam.records_folder().empty()) return "none are kept or heeded; see HKC_FAILED_TRIALS";
  std::string ways;
  for (const Way way : exam.failed_trials().ways())
    ways += fmt::format("{}{}", ways.empty() ? "" : ", ", driver::describe(way));
  if (ways.empty()) return "no way of freezing is turned off for this driver and GPU";
  fail(error("turned off after a wrong result, by records in {}: {}", exam.records_folder(), ways));
}

struct Check {
  std::string name;
  Words builds_on;
  std::function<std::string(Examination&)> run;
  std::string advice;  // If it fails, and the error has none.
  bool (*needed)(const Settings&) = [](const Settings&) { return true; };
  std::optional<Way> way;
};

Check trial_check(const char* name, const Trial& trial, const std::string& way_round,
                  decltype(Check::needed) needed = Check().needed) {
  return {name,
          {"hooks", "checkpoint-calls", "host-restart"},
          [trial](Examination& exam) { return run_trial(exam, trial); },
          way_round.empty() ? kReport : way_round + ", and " + kReport,
          needed,
          trial.way};
}

std::vector<Check> check_table() {
  const char* tier_t = "freezes in flight: stops in each of its long loops (tier T)";
  const char* tier_u = "freezes in flight: stops in each of its long loops (tier U)";
  const auto uses_direct = [](const Settings& settings) { return settings.data_path == DataPath::direct; };
  const auto uses_driver = [](const Settings& settings) { return settings.data_path == DataPath::driver; };
  const auto in_flight = [](const Settings& settings) { return settings.freeze == FreezeMode::inflight; };
  const auto rewrites = [](const Settings& settings) { return settings.freeze != FreezeMode::drain; };
  return {
      {"install", {}, check_install, "install hkc whole, with lib and libexec beside bin"},
      {"settings", {}, check_settings, "correct it"},
      {"image-folder", {"settings"}, check_folder, "set HKC_DIR to a folder that you can write to"},
      {"host-restart", {"install"}, check_host_restart, kReport},
      {"namespaces",
       {"host-restart"},
       check_namespaces,
       "most programs restart all the same; for one that holds a recursive mutex or uses its pid, have "
       "unprivileged user namespaces allowed",
       [](const Settings&) { return false; }},
      {"driver",
       {"install"},
       check_driver,
       "run this on a GPU node with NVIDIA's driver 570 or later, or try 'hkc doctor --softgpu'"},
      {"hooks",
       {"driver"},
       check_hooks,
       "look for another preload in /etc/ld.so.preload, or " + std::string(kReport)},
      {"static-runtime",
       {"driver"},
       check_static_runtime,
       "build with nvcc -cudart shared, and " + std::string(kReport)},
      {"gpu",
       {"driver"},
       check_gpu,
       "run this where nvidia-smi shows a free GPU, of sm_70 or later and without MPS"},
      {"variants",
       {"hooks", "gpu"},
       check_variants,
       "set HKC_FREEZE=drain, and " + std::string(kReport),
       rewrites,
       Way::variants},
      {"checkpoint-calls",
       {"gpu"},
       check_driver_calls,
       "the driver can't checkpoint on this GPU, or in this kind of container; try another node or a newer "
       "driver"},
      trial_check("freeze-tier-t", {.way = Way::tier_t, .plan = tier_t}, "set HKC_FREEZE=cta", in_flight),
      trial_check("freeze-divergent", {.way = Way::tier_t, .kernel = "divergent", .plan = tier_t},
                  "set HKC_FREEZE=cta", in_flight),
      trial_check("freeze-tier-u", {.way = Way::tier_u, .kernel = "tier_u", .plan = tier_u},
                  "set HKC_FREEZE=cta", in_flight),
      trial_check("freeze-gathering", {.way = Way::gathering, .kernel = "gathering", .plan = tier_u},
                  "set HKC_FREEZE=cta", in_flight),
      trial_check("freeze-warps", {.way = Way::gathering, .kernel = "warp_gathering", .plan = tier_t},
                  "set HKC_FREEZE=cta", in_flight),
      trial_check("freeze-tier-p",
                  {.way = Way::tier_p,
                   .kernel = "tier_p",
                   .flags = {"--tier-p"},
                   .plan = "freezes in flight: stops in each of its long loops (tier P)"},
                  "leave HKC_TIER_P off", [](const Settings& settings) { return settings.tier_p; }),
      trial_check("freeze-cta",
                  {.way = Way::cta,
                   .flags = {"--freeze", "cta"},
                   .wanted = Catch::between_ctas,
                   .plan = "freezes between CTAs"},
                  "set HKC_FREEZE=drain", rewrites),
      trial_check(
          "freeze-drain",
          {.way = Way::variants, .kernel = "drain", .wanted = Catch::at_end, .plan = "runs to its end"},
          "set HKC_FREEZE=drain", rewrites),
      trial_check("data-path-driver", {.way = Way::tier_t, .cycles = 3}, "try HKC_DATA_PATH=direct",
                  uses_driver),
      trial_check("data-path-direct", {.direct = true, .cycles = 3}, "leave HKC_DATA_PATH at driver",
                  uses_direct),
      trial_check("restart-driver", {.way = Way::tier_t, .restart = true}, "", uses_driver),
      trial_check("restart-direct", {.direct = true, .restart = true}, "leave HKC_DATA_PATH at driver",
                  uses_direct),
      {"failed-trials",
       {"gpu"},
       check_failed_trials,
       "each comes back on when its trial passes; HKC_FAILED_TRIALS=off uses them all the same",
       [](const Settings&) { return false; }},
  };
}

// Returns what to tell the user, if there is more to say than the check's own advice.
std::string remember_wrong_result(const Check& check, const Examination& exam) {
  if (!check.way) return "";
  const Status kept = exam.failed_trials().remember(*check.way, check.name);
  if (!kept) return fmt::format("this can't be remembered ({}), so {}", kept.error().what, check.advice);
  return fmt::format("{} is now off for this driver and GPU; {}", driver::describe(*check.way), kReport);
}

Result<std::string> try_check(const Check& check, Examination& exam) {
  try {
    Result<std::string> seen = attempt([&] { return check.run(exam); });
    if (exam.lab.hang) return *exam.lab.hang;
    const Status cleared = seen && check.way ? exam.failed_trials().forget(*check.way, check.name) : Status();
    if (!cleared) log_warning("{}", cleared.error().message());
    return seen;
  } catch (const WrongResult& wrong) {
    const Error why = wrong.why.advise(remember_wrong_result(check, exam));
    return exam.lab.hang ? exam.lab.hang->within(why.message() + "; then") : why;
  } catch (const NotTried&) {
    if (exam.lab.hang) return *exam.lab.hang;
    throw;
  }
}

Finding run_check(const Check& check, Examination& exam, const std::string& reason_not_to) {
  Finding finding{.name = check.name, .needed = check.needed(exam.settings ? *exam.settings : Settings())};
  if (!reason_not_to.empty()) {
    finding.detail = reason_not_to;
    return finding;
  }
  try {
    const Result<std::string> seen = try_check(check, exam);
    finding.needed |= exam.lab.hang.has_value();  // The checks after it go untried.
    finding.verdict = seen ? Verdict::works : Verdict::fails;
    finding.detail = seen ? *seen : seen.error().what;
    if (!seen) finding.advice = seen.error().advice.empty() ? check.advice : seen.error().advice;
  } catch (const NotTried& skipped) {
    finding.detail = skipped.why.what;
    finding.advice = skipped.why.advice;
  }
  finding.log = std::exchange(exam.lab.log, {});
  return finding;
}

}  // namespace

const char* word_for(Verdict verdict) {
  return verdict == Verdict::works ? "works" : verdict == Verdict::fails ? "fails" : "not tried";
}

Words check_names() {
  Words names;
  for (const Check& check : check_table()) names.push_back(check.name);
  return names;
}

void examine(const std::string& only, std::chrono::milliseconds patience,
             const std::function<bool(const Finding&)>& report) {
  const std::vector<Check> table = check_table();
  std::set<std::string> wanted;
  for (auto check = table.rbegin(); check != table.rend(); ++check) {
    if (check->name.starts_with(only)) wanted.insert(check->name);
    if (wanted.contains(check->name)) wanted.insert(check->builds_on.begin(), check->builds_on.end());
  }
  Examination exam;
  make_lab(exam);
  exam.lab.patience = patience;
  std::map<std::string, std::string> culprits;  // For each check that did not work, the first that failed.
  for (const Check& check : table) {
    if (!wanted.contains(check.name)) continue;
    std::string obstacle;
    for (const std::string& base : check.builds_on) {
      if (obstacle.empty()) obstacle = culprits[base];
    }
    const Finding finding = run_check(check, exam,
                                      exam.lab.hang      ? "doctor starts nothing more after a hang"
                                      : obstacle.empty() ? ""
                                                         : fmt::format("it needs '{}' to work", obstacle));
    if (finding.verdict != Verdict::works) culprits[check.name] = obstacle.empty() ? check.name : obstacle;
    if (!report(finding)) return;
  }
}

}  // namespace hkc::doctor
