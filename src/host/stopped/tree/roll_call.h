// Stops every process of a job, from the root downwards.
//
// A member lists its children only once all its threads are stopped. So the list is final, and none of them
// is between vfork() and exec, where it would share the member's memory. Orphans are found by their JobMark.
#pragma once

#include <deque>
#include <map>
#include <string_view>
#include <vector>

#include "src/host/records/tree.h"
#include "src/host/stopped/common/family.h"
#include "src/host/stopped/tree/link.h"

namespace hkc::host::tree {

struct Attendee {
  pid_t pid = 0;
  Member::State state = Member::State::running;
  int stop_signal = 0;
  ProcessFacts facts;
  Link link;  // Of one that lives.
};

class RollCall {
 public:
  // `expendable` is as for is_expendable().
  RollCall(std::string_view expendable, Refusal& refusal) : expendable_(expendable), refusal_(refusal) {}

  // On success each parent is followed by its descendants, the root first and the orphans last.
  bool call(pid_t root, Fd roots_socket, std::vector<Attendee>& attendees);

 private:
  struct Entry {
    Attendee attendee;
    bool is_settled = false;  // It has greeted, or never will.
    int64_t since = 0;
    int64_t due = 0;  // For the next invitation.
  };

  bool add(pid_t pid);
  bool greet(Entry& entry, Fd socket);
  bool await_all();
  bool examine(Entry& entry);
  bool send_invitation(Entry& entry);
  bool accept_greetings();
  bool add_orphans();
  void hand_over(pid_t root, std::vector<Attendee>& attendees);

  const std::string_view expendable_;
  Refusal& refusal_;
  uint64_t address_ = 0;
  Fd listener_;
  std::map<pid_t, Entry> entries_;
  std::vector<Entry*> awaited_;
  std::deque<Entry*> stopped_;  // They are continued last, when no other member can signal them any more.
};

// Why a process that has not loaded libhkc can't be saved. Returns false.
bool refuse_stranger(pid_t pid, const ProcessFacts& facts, Refusal& refusal);

}  // namespace hkc::host::tree
