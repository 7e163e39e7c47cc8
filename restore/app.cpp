#include "restore/app.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "restore/id_table.h"
#include "restore/memory/address_space.h"
#include "restore/rank.h"
#include "restore/steps.h"
#include "restore/terminal/terminal.h"
#include "restore/tree/builder.h"
#include "src/base/fault.h"
#include "src/base/process/memory.h"
#include "src/base/settings/settings.h"
#include "src/host/stopped/process/thread.h"
#include "src/image/preloaded.h"
#include "src/ranks/proxy.h"
#include "src/sys/job_mark.h"
#include "src/sys/messages/launchers_stderr.h"

namespace hkc::restore {
namespace {

// If hkc-restart is dead already, no `go` will come.
void die_with_parent() { prctl(PR_SET_PDEATHSIG, SIGKILL); }

// The restarted process puts device memory on the GPU itself, but by then its files have been touched. So it
// is verified here, and kept in memory if there is room. Otherwise that process reads it again.
void load(AddressSpace& memory, const CheckedImage& checked, bool in_namespaces) {
  const image::Reader& reader = checked.reader;
  const image::Section* device = reader.find(image::kDeviceSection);
  const bool fits = reader.totals().raw - reader.totals().zero < available_memory() / 2;
  const bool preloads = device != nullptr && fits && reader.find(image::kTakesPreloadedSection) != nullptr &&
                        image::limits_allow_preloading() && !fault_at("restart-preload");
  // The reader's threads must not take the app's ids.
  if (in_namespaces) set_last_pid(checked.saved.record.highest_tid).value();
  if (preloads) memory.preload(*device);
  memory.read(reader, host::kMemorySection);
  memory.settle();
  if (device != nullptr && !preloads)
    reader.verify({.section = image::kDeviceSection, .keep_cached = fits}).value();
  fault_point("restart-memory").value();
  await_one_thread();
}

// Its memory can be loaded only as its processes are forked, which comes after its files have been opened.
void verify_job(const CheckedImage& checked) {
  const image::Totals& totals = checked.reader.totals();
  checked.reader.verify({.keep_cached = totals.raw - totals.zero < available_memory() / 2}).value();
  fault_point("restart-memory").value();
  await_one_thread();
}

[[noreturn]] void take_over(AddressSpace& memory, CheckedImage& checked, const Channel& channel,
                            uint32_t flags, int& errors, int ids) {
  const host::ProcessRecord& record = checked.saved.record;
  fault_point("restart-files").value();
  checked.files->open().value();
  // Ranks may share an output file, which none may write until all have opened it, or cut it back.
  if (checked.proxy) agree_through(checked.proxy.get(), 0, {}).value();
  meet_steps(checked).value();
  memory.map_shared_files([&](const host::MappingRecord& m) {
    return Fd(checked.files->mapped_file(m.device, m.inode, (m.protection & PROT_WRITE) != 0).value());
  });
  if (flags & host::kOriginalIds) continue_clocks(record.monotonic_ns, record.boottime_ns);
  // The app may fork before the library's thread is back.
  sys::JobMark::begin_job();
  checked.files->make_ipc().value();
  memory.map_segments([&](uint64_t id) { return checked.files->segment(id); });
  const std::string path = host::files::map_path(checked.maps, checked.saved.text(record.program));
  int program = open(path.c_str(), O_RDONLY | O_NONBLOCK);
  int proxy = checked.proxy.release();
  std::vector<int*> keep;
  for (int* fd : {&program, &errors, &proxy, &ids}) {
    if (*fd >= 0) keep.push_back(fd);
  }
  channel.send(Message::Kind::taking_over);
  checked.files->place(keep).value();
  close(std::exchange(errors, -1));
  memory.take_over(program, flags);
}

[[noreturn]] void give_up(const Channel& channel, Message::Kind kind, const Error& error) {
  channel.send(kind, error.message());
  _exit(kExitFailure);
}

// A writer may outlive the app, and must not keep hkc-restart waiting, nor its caller's pipes open.
[[noreturn]] void reap(pid_t app, const Channel& channel) {
  // This keeps no pipe open, and lets the job's libhkc find the stream after the app has redirected its own.
  open("/proc/self/fd/2", O_PATH);
  for (const int fd : {0, 1, 2}) {
    if (fd != channel.fd()) close(fd);
  }
  int status = 0;
  while (waitpid(-1, &status, __WALL) != app) {
  }
  pid_t other = 0;
  while ((other = waitpid(-1, nullptr, __WALL | WNOHANG)) > 0) {
  }
  prctl(PR_SET_PDEATHSIG, 0);
  channel.send(other == 0 ? Message::Kind::outlived : Message::Kind::ended, std::to_string(status));
  while (waitpid(-1, nullptr, __WALL) > 0) {
  }
  _exit(0);
}

}  // namespace

void become_app(CheckedImage& checked, Channel& channel, uint32_t hand_over_flags) {
  die_with_parent();
  if (!task_image()) sys::note_launchers_stderr();
  lead_again(checked.reader.manifest().leadership);
  std::string values = checked.hand_over_values();
  if (checked.proxy) values += fmt::format("{}={}", ranks::kProxyKey, checked.proxy.get()) + '\0';
  std::optional<IdTable> ids;
  if (!(hand_over_flags & host::kOriginalIds) && !checked.tree && checked.reader.manifest().translates_ids) {
    const Status made = attempt([&] { ids.emplace(checked.files->first_free()); });
    if (!made) give_up(channel, Message::Kind::failed, made.error());
    values += ids->hand_over_value() + '\0';
  }
  AddressSpace memory(checked.saved, checked.large_file_maps, values);
  const Status loaded = attempt([&] {
    checked.tree ? verify_job(checked) : load(memory, checked, hand_over_flags & host::kOriginalIds);
  });
  if (!loaded) give_up(channel, Message::Kind::failed, loaded.error());
  channel.send(Message::Kind::loaded);
  if (channel.receive().kind != Message::Kind::go) _exit(kExitFailure);
  if (checked.tree) become_job(checked, channel, hand_over_flags);

  int errors = fcntl(STDERR_FILENO, F_DUPFD, checked.files->first_free());
  const Status failure = attempt(
      [&] { take_over(memory, checked, channel, hand_over_flags, errors, ids ? ids->descriptor() : -1); });
  dup2(errors, STDERR_FILENO);
  log_error("{}", failure.error().message());
  _exit(kExitFailure);
}

void become_init(CheckedImage& checked, Channel& channel, const Namespaces& namespaces,
                 uint32_t hand_over_flags) {
  const pid_t wanted = checked.saved.record.pid;
  const Status ready = attempt([&] {
    namespaces.furnish().value();
    set_last_pid(checked.last_pid()).value();
    set_last_pid(wanted - 1).value();
  });
  if (!ready) give_up(channel, Message::Kind::no_namespaces, ready.error());
  die_with_parent();
  const pid_t app = wanted == 1 ? 0 : fork();
  if (app < 0) give_up(channel, Message::Kind::failed, os_error("cannot start a process"));
  if (app == 0 && getpid() != wanted)
    give_up(channel, Message::Kind::no_namespaces, error("pid {} is out of reach", wanted));
  if (app == 0) become_app(checked, channel, hand_over_flags | namespaces.hand_over_flags());
  // The run is over when the app is, and so is its hold on the output files.
  checked.files.reset();
  checked.hub.reset();
  checked.gpus.keep_alive.reset();
  // The app may look at the descriptors only of a process that has no more rights than itself.
  if (namespaces.hand_over_flags() & host::kDropCapabilities) host::drop_capabilities();
  reap(app, channel);
}

}  // namespace hkc::restore
