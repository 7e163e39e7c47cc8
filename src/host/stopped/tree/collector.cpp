#include "src/host/stopped/tree/collector.h"

#include <sys/resource.h>

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "src/host/stopped/background.h"
#include "src/host/stopped/files/written.h"
#include "src/host/stopped/self/process_times.h"
#include "src/host/stopped/tree/births.h"
#include "src/ids/ids.h"
#include "src/sys/fault.h"

namespace hkc::host::tree {
namespace {

// Anonymous memory that several members map comes back as a memfd of this name.
constexpr std::string_view kSharedMemoryName = "/memfd:hkc-shared (deleted)";

void allow_all_descriptors() {
  rlimit limit{};
  sys::call(SYS_getrlimit, RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  sys::call(SYS_setrlimit, RLIMIT_NOFILE, &limit);
}

// The inodes of the pipes and sockets that the expendable helpers have, or their descendants.
std::vector<ino_t> channels_of_left_out(std::span<const Attendee> attendees) {
  sys::MappedVector<pid_t> helpers;
  for (const Attendee& attendee : attendees) {
    if (attendee.state == Member::State::left_out) helpers.push_back(attendee.pid);
  }
  std::vector<ino_t> inodes;
  for (size_t index = 0; index < helpers.size() && index < kMostMembers; ++index) {
    const std::string folder = files::compose("/proc/{}/fd/", helpers[index]);
    for (const std::string& number : files::names_in(folder).value_or(std::vector<std::string>())) {
      struct stat status{};
      if (stat((folder + number).c_str(), &status) == 0 &&
          (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode)))
        inodes.push_back(status.st_ino);
    }
    list_job_children(helpers[index], helpers);
  }
  return inodes;
}

}  // namespace

Collector::Collector(image::RawWriter& writer, files::Snapshot& files, const CollectorOptions& options)
    : writer_(writer), files_(files), options_(options) {}

bool Collector::run(Fd roots_socket) {
  allow_all_descriptors();
  // A copy, by which to answer even if the roll call fails.
  Link root(Fd(static_cast<int>(sys::call(SYS_fcntl, roots_socket.get(), F_DUPFD_CLOEXEC, 0))), refusal_);
  if (!stop_and_note(std::move(roots_socket))) {
    let_go_of_descriptors(root.fd());
    root.send_refusal();
    return false;
  }
  root.close();
  let_go_of_descriptors(options_.kept_fd);
  for (Part& part : parts_) {
    if (part.index != 0) part.link->send(Step::go);
  }
  parts_[0].link->send(Step::go);
  const bool is_committed = write_image();
  if (orders_.exits && is_committed) end_job();
  return is_committed;
}

bool Collector::stop_and_note(Fd roots_socket) {
  if (!RollCall(options_.expendable, refusal_).call(options_.root, std::move(roots_socket), attendees_))
    return false;
  describe_members();
  if (const Result<std::vector<Birth>> plan = plan_births(tree_.members); !plan)
    return refusal_.like(plan.error());
  for (Part& part : parts_) {
    if (!part.link->send(Step::survey, {bytes_of_one(attendees_[part.index].stop_signal)})) return false;
  }
  if (!std::ranges::all_of(parts_, [&](Part& part) { return take_report(part); }) || !add_shared_memory())
    return false;
  const Result<std::vector<files::Probe>> probes = table_.merge();
  if (!probes) return refusal_.like(probes.error());
  if (const Status taken = files_.capture_for_tree(probes.unchecked(), channels_of_left_out(attendees_));
      !taken)
    return refusal_.like(taken.error());

  const files::EpochRequest& epoch = files_.epoch();
  orders_ = {epoch.id, epoch.exits, !has_room_for_clone(options_.free_memory, background_cost_)};
  if (!assign(parts_[0]) || !take_notes(parts_[0])) return false;
  const auto others = std::ranges::subrange(parts_.begin() + 1, parts_.end());
  if (!std::ranges::all_of(others, [&](Part& part) { return assign(part); }) ||
      !std::ranges::all_of(others, [&](Part& part) { return take_notes(part); }))
    return false;
  if (roots_notes_.history_error == 0 && !epoch.folder.empty())
    files_.tree_records().history = {epoch.folder, roots_notes_.epoch, epoch.id};
  return parts_[0].link->send(Step::meet) && parts_[0].link->receive(Step::meet);
}

void Collector::describe_members() {
  tree_.last_pid = ids::as_seen(sys::own_pid());
  for (Attendee& attendee : attendees_) {
    const ProcessFacts& facts = attendee.facts;
    if (attendee.link) {
      Part& part = parts_.emplace_back();
      part.index = tree_.members.size();
      part.link = &attendee.link;
    }
    tree_.members.push_back({.pid = ids::as_seen(attendee.pid),
                             .parent = facts.parent == 0 ? 0 : ids::as_seen(facts.parent),
                             .group = ids::numbering().seen_group(facts.group),
                             .session = ids::numbering().seen_session(facts.session),
                             .state = attendee.state,
                             .name = facts.name.c_str(),
                             .command = command_of(attendee.pid).c_str(),
                             .times = times_of(attendee.pid)});
    const Member& member = tree_.members.back();
    tree_.last_pid = std::max({tree_.last_pid, member.pid, member.group, member.session});
  }
}

bool Collector::take_report(Part& part) {
  Member& member = tree_.members[part.index];
  const pid_t pid = attendees_[part.index].pid;
  std::vector<pid_t> ended;
  std::vector<Member*> ended_members;
  for (size_t index = part.index + 1; index < attendees_.size(); ++index) {
    if (attendees_[index].facts.parent != pid || attendees_[index].state != Member::State::ended) continue;
    ended.push_back(attendees_[index].pid);
    ended_members.push_back(&tree_.members[index]);
  }
  if (!part.link->send(Step::report, {bytes_of(std::span(ended))}) ||
      !part.link->receive(Step::report, part.report))
    return false;
  const auto report = part.report.one<Report>();
  const std::span<const int> statuses = part.report.list<int>();
  const std::span<const int> numbers = part.report.list<int>();
  part.shared = part.report.list<SharedRange>();
  part.shared_names = part.report.text();
  files::adopt_written(part.report.text());
  member.umask = report.umask;
  tree_.last_pid = std::max(tree_.last_pid, report.highest_tid);
  background_cost_ += report.background_cost;
  for (size_t index = 0; index < statuses.size(); ++index) ended_members[index]->status = statuses[index];

  const bool is_root = part.index == 0;
  sys::MappedVector<int> fds;
  if (!part.link->receive_descriptors(kExtraDescriptors + (is_root ? 0 : numbers.size()), fds)) return false;
  part.memory.reset(fds[kMemory]);
  if (is_root) table_.add_roots(numbers);
  const std::string holder = files::compose("process {} ({})", pid, member.name);
  int failure = table_.add(part.index, holder, -1, fds[kDirectory]);
  for (size_t index = kExtraDescriptors; index < fds.size() && failure == 0; ++index)
    failure = table_.add(part.index, holder, numbers[index - kExtraDescriptors], fds[index]);
  return failure == 0 || refusal_.failed_to("hold the descriptors of all the job's processes", -failure);
}

bool Collector::add_shared_memory() {
  std::map<SharedObject, std::set<size_t>> mappers;
  std::set<SharedObject> roots;
  for (const Part& part : parts_) {
    for (const SharedRange& range : part.shared) {
      if (range.anonymous) mappers[range.object].insert(part.index);
      if (part.index == 0) roots.insert(range.object);
    }
  }
  for (const auto& [object, members] : mappers) {
    if (members.size() < 2) continue;
    if (object.inode == 0)
      return refusal_.because("",
                              "this kernel doesn't show which of the job's processes share anonymous memory");
    shared_by_several_.push_back(object);
  }
  std::set<std::tuple<SharedObject, uint64_t, uint64_t, bool>> added;
  for (const Part& part : parts_) {
    std::string_view names = part.shared_names;
    for (const SharedRange& range : part.shared) {
      const std::string_view name = names.substr(0, range.name_size);
      names.remove_prefix(name.size());
      // The mappings of a System V segment are counted.
      if ((range.anonymous && mappers[range.object].size() < 2) ||
          (!is_segment_name(name) &&
           !added.emplace(range.object, range.offset, range.size, range.writable).second))
        continue;
      files_.add_mapping({range.start, range.size, range.offset, range.object.device, range.object.inode,
                          range.writable, range.anonymous ? kSharedMemoryName : name, part.memory.get(),
                          roots.contains(range.object)});
    }
  }
  return true;
}

bool Collector::assign(Part& part) {
  std::vector<Role> roles;
  table_.place(part.index, files_.tree_records().descriptions, tree_.members[part.index], roles);
  const std::string_view folder =
      roots_notes_.history_error == 0 ? files_.epoch().folder : std::string_view();
  return part.link->send(Step::assignment, {bytes_of_one(orders_), folder, bytes_of(std::span(roles)),
                                            bytes_of(std::span(shared_by_several_))});
}

bool Collector::take_notes(Part& part) {
  Message message;
  sys::MappedVector<int> holder;
  if (!part.link->receive(Step::noted, message) || !part.link->receive_descriptors(1, holder)) return false;
  part.holder = Link(Fd(holder[0]), refusal_, attendees_[part.index].pid);
  part.holder.stop_watching();
  part.memory.reset();
  const auto noted = message.one<Noted>();
  tree_.members[part.index].own_descriptions = message.text();
  if (part.index == 0) roots_notes_ = noted;
  return part.index == 0 || noted.history_error == 0 ||
         refusal_.failed_to("record another process's changes in the file history", -noted.history_error);
}

// Until then, a member's close() would free no lock or port.
void Collector::let_go_of_descriptors(int kept) {
  std::vector<int> keep{kept};
  for (const int fd : writer_.own_descriptors()) keep.push_back(fd);
  for (const Part& part : parts_) keep.insert(keep.end(), {part.link->fd(), part.holder.fd()});
  become_background_process(keep);
}

bool Collector::write_image() {
  if (const int code = files_.finish()) refusal_.failed_to("sync the job's output files", -code);
  if (sys::fault_at("save-memory")) refusal_.because("", "injected fault at save-memory");
  std::map<pid_t, Part*> by_pid;
  const std::vector<Birth> births = std::move(plan_births(tree_.members).unchecked());
  for (Part& part : parts_) {
    const Member& member = tree_.members[part.index];
    by_pid[member.pid] = &part;
    // A restart can share pages only by a fork.
    const bool has_base = member.parent != 0 && births[births[part.index].maker].pid == member.parent;
    if (!refusal_) add_memory(part, has_base ? by_pid[member.parent] : nullptr);
  }
  const std::string_view files = files_.records();
  writer_.add(kFilesSection, 0, files.data(), files.size());
  writer_.add_blob(kTreeSection, encode(tree_));
  const bool is_flushed = !refusal_ && writer_.flush();
  for (Part& part : parts_) {
    if (is_flushed && part.holder.send(Step::flushed)) part.holder.receive(Step::flushed);
  }
  if (refusal_) writer_.abort(refusal_.text(), refusal_.os_error());
  for (Part& part : parts_) {
    part.memory.reset();
    part.holder.close();
  }
  return writer_.commit();
}

bool Collector::add_memory(Part& part, Part* parent) {
  sys::MappedVector<int> memory;
  if (!part.holder.receive(Step::pages, part.pages) || !part.holder.receive_descriptors(1, memory))
    return false;
  part.memory.reset(memory[0]);
  part.held = {part.memory.get(), part.pages.one<PageRange>(), part.pages.list<PagePiece>()};
  Inheritance found = find_inheritance(part.held, parent ? parent->held : HeldMemory{});
  tree_.members[part.index].inherited = std::move(found.inherited);
  tree_.members[part.index].twins = twins_.take_twins(part.index, part.held, found.own);
  const auto section = section_of_member(kMemorySection, part.index);
  for (const PagePiece& piece : found.own)
    writer_.add_file(section.view(), piece.address, part.memory.get(), piece.source, piece.size);
  writer_.add_blob(section_of_member(kProcessSection, part.index).view(), part.pages.text());
  return true;
}

// The root ends last, so that whoever waits for it finds the whole job gone.
void Collector::end_job() {
  if (!parts_[0].link->send(Step::committed) || !parts_[0].link->receive(Step::exit)) return;
  const auto others = std::ranges::subrange(parts_.begin() + 1, parts_.end());
  for (Part& part : others) part.link->send(Step::exit);
  for (Part& part : others) part.link->await_end();
}

}  // namespace hkc::host::tree
