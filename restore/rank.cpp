#include "restore/rank.h"

#include "src/base/bytes.h"
#include "src/group/refusal.h"

namespace hkc::restore {

std::string Rank::ask(ranks::Verb verb, std::string_view bytes) const {
  ranks::send_message(proxy_.socket.get(), verb, bytes).value();
  return ranks::receive_message(proxy_.socket.get()).value().bytes;
}

std::vector<std::string> Rank::all_gather(const std::string& mine) {
  const std::string answer = ask(ranks::Verb::gather, mine);
  std::vector<std::string> all;
  for (BytesIn in(answer); !in.rest().empty();) all.emplace_back(in.get_text());
  return all;
}

void Rank::exchange(std::span<const Send> sends, std::span<const Receive> receives) {
  BytesOut out;
  out.put(uint64_t{sends.size()});
  for (const auto& [to, data] : sends)
    out.put(to).put_text({reinterpret_cast<const char*>(data.data()), data.size()});
  uint64_t total = 0;
  for (const Receive& each : receives) total += each.data.size();
  out.put(total);
  for (const auto& [from, data] : receives) out.put(from).put(uint64_t{data.size()});
  const std::string received = ask(ranks::Verb::exchange, out.bytes());
  size_t at = 0;
  for (const auto& [from, data] : receives)
    at += received.copy(reinterpret_cast<char*>(data.data()), data.size(), at);
}

Status agree_through(int socket, uint32_t rank, const Status& own) {
  group::Vote vote = own ? group::Vote() : group::vote_against(rank, own.error());
  vote.phase = group::Phase::restart;
  ranks::send_message(socket, ranks::Verb::vote, BytesOut().put(vote).bytes()).value();
  const std::string answer = ranks::receive_message(socket).value().bytes;
  const auto sum = BytesIn(answer).get<group::Vote>();
  return sum.refused() ? group::refusal_in(sum) : Status();
}

void Rank::finish() { ask(ranks::Verb::finish, {}); }

}  // namespace hkc::restore
