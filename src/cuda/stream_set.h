// Those of a context's streams that are in some state, so that no call has to look at all of them.
#pragma once

#include <cstddef>
#include <vector>

namespace hkc::cuda {

// A stream must be add()ed when it comes to meet `kBelongs`. It drops out at the first search after it has
// ceased to. `kPlace` is its field for this set, which is 0 while it is not in it.
template <class Member, bool (Member::*kBelongs)() const, size_t Member::* kPlace>
class StreamSet {
 public:
  void add(Member& member) {
    if (member.*kPlace != 0) return;
    members_.push_back(&member);
    member.*kPlace = members_.size();
  }

  void remove(Member& member) {
    if (member.*kPlace == 0) return;
    Member* last = members_[member.*kPlace - 1] = members_.back();
    last->*kPlace = member.*kPlace;
    member.*kPlace = 0;
    members_.pop_back();
  }

  // Calls `visit` for each member until one returns true. `visit` must not use this set.
  template <class Visit>
  bool any(Visit visit) {
    for (size_t i = 0; i < members_.size();) {
      Member& member = *members_[i];
      if (!(member.*kBelongs)()) {
        remove(member);
      } else if (++i, visit(member)) {
        return true;
      }
    }
    return false;
  }

  template <class Visit>
  void each(Visit visit) {
    any([&](Member& member) { return visit(member), false; });
  }

 private:
  std::vector<Member*> members_;
};

}  // namespace hkc::cuda
