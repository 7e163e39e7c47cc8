#include "src/ids/ids.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <climits>
#include <new>

#include "src/sys/job_mark.h"
#include "src/sys/mapped_vector.h"
#include "src/sys/syscall.h"

namespace hkc::ids {

// Null until the environment has been read. system_call.S reads it too.
extern "C" {
constinit std::atomic<const Numbering*> hkc_numbering = nullptr;
}

namespace {

constexpr std::string_view kEntryPrefix = "_HKC_IDS=";
static_assert(kEntryPrefix.starts_with(kIdsVariable));
// An id has at most 22 bits, and is written as four letters of six bits each.
constexpr size_t kLettersPerId = 4;
constexpr unsigned kBitsPerLetter = 6;
constexpr size_t kLongestEntry = 128 << 10;  // What exec takes.
constexpr size_t kMostPairs = (kLongestEntry - kEntryPrefix.size() - 1) / (2 * kLettersPerId) - 2;

constinit const Numbering kRealIds;
constinit char ids_entry[kLongestEntry] = {};

// `pairs` are in the order of `key`.
const IdPair* find_pair(std::span<const IdPair> pairs, int32_t IdPair::* key, pid_t id) {
  const auto found = std::ranges::lower_bound(pairs, id, {}, key);
  return found != pairs.end() && (*found).*key == id ? &*found : nullptr;
}

pid_t translate(std::span<const IdPair> pairs, int32_t IdPair::* from, int32_t IdPair::* to, pid_t id) {
  const IdPair* pair = find_pair(pairs, from, id);
  return pair != nullptr ? pair->*to : id;
}

pid_t seen_by(const IdPair& launchers, const Numbering& ids, pid_t real) {
  return launchers.seen != 0 && real == launchers.real ? launchers.seen : ids.seen(real);
}

void insert_pair(IdPair* pairs, size_t count, int32_t IdPair::* key, IdPair pair) {
  IdPair* place = std::ranges::lower_bound(pairs, pairs + count, pair.*key, {}, key);
  std::copy_backward(place, pairs + count, pairs + count + 1);
  *place = pair;
}

char* write_pairs(std::span<const IdPair> pairs, char* end) {
  for (const IdPair& pair : pairs) {
    for (uint32_t id : {pair.seen, pair.real}) {
      for (size_t letter = 0; letter < kLettersPerId; ++letter, id >>= kBitsPerLetter)
        *end++ = static_cast<char>('0' + id % (1U << kBitsPerLetter));
    }
  }
  return end;
}

// The value is empty until the first restart. Then it has the launcher's two pairs, and the others.
void write_entry(std::span<const IdPair> pairs, const LaunchersIds* launchers) {
  char* end = ids_entry + kEntryPrefix.copy(ids_entry, kEntryPrefix.size());
  if (launchers != nullptr) end = write_pairs(std::array{launchers->group, launchers->session}, end);
  *write_pairs(pairs, end) = '\0';
}

int32_t take_id(std::string_view& text) {
  uint32_t id = 0;
  for (size_t letter = kLettersPerId; letter-- > 0;)
    id = id << kBitsPerLetter | static_cast<uint32_t>(text[letter] - '0') % (1U << kBitsPerLetter);
  text.remove_prefix(kLettersPerId);
  return static_cast<int32_t>(id);
}

// A variable that has been copied out of the job, as into a batch script, means nothing there.
[[gnu::noinline]] const Numbering& inherit() {
  if (environ == nullptr) return kRealIds;
  std::string_view text;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (**entry == kEntryPrefix[0] && std::string_view(*entry).starts_with(kEntryPrefix))
      text = *entry + kEntryPrefix.size();
  }
  sys::MappedVector<IdPair> pairs;
  if (!text.empty() && sys::JobMark::own()) {
    while (text.size() >= 2 * kLettersPerId) pairs.push_back({take_id(text), take_id(text)});
  }
  if (pairs.size() < 2 || adopt(std::span(pairs).subspan(2), {pairs[0], pairs[1]}) != 0) adopt({});
  return *hkc_numbering;
}

}  // namespace

const Numbering* Numbering::make(std::span<const IdPair> pairs, const LaunchersIds& launchers) {
  const size_t room = 2 * pairs.size();
  const long at = sys::call(SYS_mmap, 0, sizeof(Numbering) + 2 * room * sizeof(IdPair),
                            PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (at < 0) return nullptr;
  auto* const made = new (reinterpret_cast<void*>(at)) Numbering;
  auto* const by_seen = reinterpret_cast<IdPair*>(made + 1);
  IdPair* const by_real = by_seen + room;
  size_t count = 0;
  const auto with_seen = [&](pid_t id) { return find_pair({by_seen, count}, &IdPair::seen, id); };
  const auto with_real = [&](pid_t id) { return find_pair({by_real, count}, &IdPair::real, id); };
  for (const IdPair& pair : pairs) {
    if (pair.seen <= 0 || pair.real <= 0 || with_seen(pair.seen) || with_real(pair.real)) continue;
    insert_pair(by_seen, count, &IdPair::seen, pair);
    insert_pair(by_real, count++, &IdPair::real, pair);
  }
  // The pairs form chains, from an id that is only seen to one that is only real. This closes each to a ring.
  size_t all = count;
  for (const IdPair& first : std::span(by_seen, count)) {
    if (with_real(first.seen)) continue;
    pid_t last = first.real;
    while (const IdPair* next = with_seen(last)) last = next->real;
    by_seen[all] = by_real[all] = {last, first.seen};
    ++all;
  }
  std::ranges::sort(by_seen, by_seen + all, {}, &IdPair::seen);
  std::ranges::sort(by_real, by_real + all, {}, &IdPair::real);
  made->by_seen_ = {by_seen, all};
  made->by_real_ = {by_real, all};
  made->launchers_ = launchers;
  return made;
}

pid_t Numbering::seen(pid_t real) const {
  if (real < -1 && real != INT_MIN) return -seen_group(-real);
  return translate(by_real_, &IdPair::real, &IdPair::seen, real);
}

pid_t Numbering::real(pid_t seen) const {
  if (seen >= -1 || seen == INT_MIN) return translate(by_seen_, &IdPair::seen, &IdPair::real, seen);
  const pid_t group = is_launchers_group(-seen) ? launchers_.group.real : real_group(-seen);
  if (group > 1) return -group;
  // To kill(), -1 is not group 1 but every process. 0 is the caller's group, and INT_MIN is none.
  return sys::call(SYS_getpgid, 0) == group ? 0 : INT_MIN;
}

pid_t Numbering::seen_group(pid_t real) const { return seen_by(launchers_.group, *this, real); }
pid_t Numbering::seen_session(pid_t real) const { return seen_by(launchers_.session, *this, real); }

pid_t Numbering::real_group(pid_t seen) const {
  if (launchers_.group.real != 0 && is_launchers_group(seen)) return launchers_.group.real;
  return translate(by_seen_, &IdPair::seen, &IdPair::real, seen);
}

// The root may have made that group again since.
bool Numbering::is_launchers_group(pid_t seen) const {
  if (seen <= 0 || seen != launchers_.group.seen) return false;
  const pid_t leader = real(seen);
  return sys::call(SYS_getpgid, leader) != leader || sys::JobMark::of(leader) != sys::JobMark::own();
}

const Numbering& numbering() {
  const Numbering* current = hkc_numbering;
  return current != nullptr ? *current : inherit();
}

bool are_translated() { return &numbering() != &kRealIds; }

bool has_sender(int signal, int code) {
  if (code > 0) return signal == SIGCHLD && code != SI_KERNEL;
  return code != SI_TIMER && code != SI_SIGIO;
}

void show_sender(siginfo_t& info, const Numbering& ids) {
  if (has_sender(info.si_signo, info.si_code)) info.si_pid = ids.seen(info.si_pid);
}

long adopt(std::span<const IdPair> pairs, const LaunchersIds& launchers) {
  if (pairs.size() > kMostPairs) return -E2BIG;
  const bool are_real = pairs.empty() && launchers.group.seen == 0 && launchers.session.seen == 0;
  const Numbering* made = are_real ? &kRealIds : Numbering::make(pairs, launchers);
  if (made == nullptr) return -ENOMEM;
  write_entry(pairs, are_real ? nullptr : &launchers);
  hkc_numbering = made;
  return 0;
}

const char* environment_entry() {
  numbering();
  if (ids_entry[0] == '\0') write_entry({}, nullptr);
  return ids_entry;
}

}  // namespace hkc::ids
