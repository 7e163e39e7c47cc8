// Groups.
#include <set>

#include "mpi/rank/objects/communicator.h"

namespace hkc::mpi {
namespace {

const std::vector<int>& members_of(MPI_Group group) { return *object(group).members; }

// Those of `members` that are in `others`, or that are not.
std::vector<int> sift(std::vector<int> members, const std::vector<int>& others, bool inside) {
  const std::set<int> set(others.begin(), others.end());
  std::erase_if(members, [&](int member) { return set.contains(member) != inside; });
  return members;
}

int member_at(MPI_Group group, int rank) {
  require(static_cast<size_t>(rank) < members_of(group).size(), MPI_ERR_RANK, "the rank is not in the group");
  return members_of(group)[rank];
}

MPI_Group subgroup(MPI_Group group, std::vector<int> ranks, bool included) {
  for (int& rank : ranks) rank = member_at(group, rank);
  require(std::set(ranks.begin(), ranks.end()).size() == ranks.size(), MPI_ERR_RANK,
          "a rank is listed twice");
  return share_group(make_members(included ? ranks : sift(members_of(group), ranks, false)));
}

std::vector<int> ranks_in_ranges(MPI_Group group, int count, int ranges[][3]) {
  std::vector<int> ranks;
  for (int index = 0; index < count; ++index) {
    const auto [first, last, stride] = ranges[index];
    require(stride != 0, MPI_ERR_ARG, "a range's stride is 0");
    for (int64_t rank = first; stride > 0 ? rank <= last : rank >= last; rank += stride) {
      member_at(group, static_cast<int>(rank));
      ranks.push_back(static_cast<int>(rank));
    }
  }
  return ranks;
}

}  // namespace

void api::Group_size(MPI_Group group, int* size) { *size = static_cast<int>(members_of(group).size()); }
void api::Group_rank(MPI_Group group, int* rank) { *rank = own_place_in(members_of(group)); }
void api::Group_free(MPI_Group* group) { unshare(object(std::exchange(*group, MPI_GROUP_NULL))); }

void api::Group_compare(MPI_Group first, MPI_Group second, int* result) {
  *result = compare_members(members_of(first), members_of(second));
}

void api::Group_translate_ranks(MPI_Group from, int count, const int ranks[], MPI_Group to, int results[]) {
  std::map<int, int> places;
  for (const int member : members_of(to)) places.emplace(member, places.size());
  for (int index = 0; index < count; ++index) {
    const bool none = ranks[index] == MPI_PROC_NULL;
    results[index] =
        none ? MPI_PROC_NULL : places.emplace(member_at(from, ranks[index]), MPI_UNDEFINED).first->second;
  }
}

void api::Group_union(MPI_Group first, MPI_Group second, MPI_Group* made) {
  std::vector<int> members = members_of(first);
  for (const int member : sift(members_of(second), members, false)) members.push_back(member);
  *made = share_group(make_members(std::move(members)));
}

void api::Group_intersection(MPI_Group first, MPI_Group second, MPI_Group* made) {
  *made = share_group(make_members(sift(members_of(first), members_of(second), true)));
}

void api::Group_difference(MPI_Group first, MPI_Group second, MPI_Group* made) {
  *made = share_group(make_members(sift(members_of(first), members_of(second), false)));
}

void api::Group_incl(MPI_Group group, int count, const int ranks[], MPI_Group* made) {
  *made = subgroup(group, take_list(ranks, count), true);
}

void api::Group_excl(MPI_Group group, int count, const int ranks[], MPI_Group* made) {
  *made = subgroup(group, take_list(ranks, count), false);
}

void api::Group_range_incl(MPI_Group group, int count, int ranges[][3], MPI_Group* made) {
  *made = subgroup(group, ranks_in_ranges(group, count, ranges), true);
}

void api::Group_range_excl(MPI_Group group, int count, int ranges[][3], MPI_Group* made) {
  *made = subgroup(group, ranks_in_ranges(group, count, ranges), false);
}

}  // namespace hkc::mpi
