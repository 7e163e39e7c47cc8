#include "tests/unit/passes/rig/random_shapes.h"

#include <array>
#include <set>

#include "tests/unit/passes/rig/random_kernel.h"

namespace hkc::test {
namespace {

// A test runs a kernel several times in the same memory, so each run takes a fresh page of zeros, at %page.
constexpr const char* kShapeVariables = R"(.global .align 8 .u32 pages[2400];
.global .u32 runs[320];
)";
constexpr const char* kShapePrologue = R"(
  .reg .b32 %s<5>, %ctas, %item, %trip; .reg .b64 %page, %b<2>, %workspace, %word; .reg .pred %c<3>, %first;
  .shared .u32 relay;
  mov.u64 %b0, runs; mad.wide.u32 %b0, %t7, 4, %b0; ld.global.u32 %s0, [%b0]; add.u32 %s1, %s0, 1;
  st.global.u32 [%b0], %s1; mov.u64 %b1, pages; mad.wide.u32 %page, %s0, 3200, %b1;
  mov.u32 %s2, %nctaid.y; mul.lo.u32 %ctas, %s2, %t6; setp.eq.u32 %first, %id, 0;
)";

// Writes the core of one kernel. In its text `$x` stands for a label and `%$x` for a register, each of which
// is new in every call of add().
class ShapeWriter {
 public:
  ShapeWriter(uint64_t seed, const Fillers& fillers) : random_(~seed), fillers_(fillers) {}

  std::string look_alike() {
    for (unsigned parts = 1 + below(2); parts > 0; --parts) {
      switch (below(6)) {
        case 0: tally(); break;
        case 1: scatter(); break;
        case 2: timed(); break;
        default: work_queue(8 * parts);
      }
    }
    return text_;
  }

  std::string disguised_wait() {
    text_ += fillers_.alone();
    switch (below(4)) {
      case 0: ticket_lock(); break;
      case 1: semaphore(); break;
      case 2: counter_barrier(); break;
      default: dependent_items();
    }
    return text_;
  }

  std::string cooperation() {
    add("mov.u32 %$lo, %envreg2; mov.u32 %$hi, %envreg1; cvt.u64.u32 %$$lo, %$lo; cvt.u64.u32 %$$hi, %$hi;"
        "bfi.b64 %workspace, %$$hi, %$$lo, 32, 32; add.s64 %word, %workspace, 4;");
    if (one_in(3)) grid_sync();
    text_ += "mov.u32 %trip, 0; step:\n";
    for (unsigned phases = 1 + below(2); phases > 0; --phases) {
      text_ += one_in(2) ? fillers_.together() : fillers_.alone();
      add("mad.wide.u32 %$$own, %t7, 4, %page; st.global.u32 [%$$own+64], %v1;");
      grid_sync();
      add("mul.lo.u32 %$all, %ctas, %size; add.u32 %$next, %t7, %size; rem.u32 %$other, %$next, %$all;"
          "mad.wide.u32 %$$other, %$other, 4, %page; ld.global.u32 %$value, [%$$other+64];"
          "mad.lo.u32 %v1, %v1, 69069, %$value;");
      grid_sync();
    }
    text_ += "add.u32 %trip, %trip, 1; setp.lt.u32 %c0, %trip, 3; @%c0 bra step;\n";
    return text_;
  }

 private:
  unsigned below(unsigned limit) { return random_() % limit; }
  bool one_in(unsigned odds) { return below(odds) == 0; }
  const char* one_of(std::initializer_list<const char*> texts) { return texts.begin()[below(texts.size())]; }

  // A register is a predicate if its name starts with `is`, and has 64 bits if that starts with a second `$`.
  void add(std::string_view text) {
    std::set<std::string> declarations;
    std::string code;
    for (size_t i = 0; i < text.size();) {
      if (text[i] != '$') {
        code += text[i++];
        continue;
      }
      const size_t end = std::min(text.find_first_not_of("$abcdefghijklmnopqrstuvwxyz_", i), text.size());
      const std::string_view word = text.substr(i + 1, end - i - 1);
      const std::string name = fmt::format("x{}_{}", pieces_, word);
      const char* type = word.starts_with("is") ? "pred" : word.starts_with('$') ? "b64" : "b32";
      if (code.ends_with('%')) declarations.insert(fmt::format(".reg .{} %{}; ", type, name));
      code += name;
      i = end;
    }
    ++pieces_;
    for (const std::string& declaration : declarations) text_ += declaration;
    text_ += "\n" + code + "\n";
  }

  // The result of the last form decides a branch, but not the loop's length.
  std::string some_tally() {
    return one_of({"red.global.add.u32 [total], 3;", "atom.global.add.u32 %s3, [%out+4], 5;",
                   "ld.volatile.global.u32 %s3, [total]; red.global.max.u32 [%page+4], %id;",
                   "atom.global.add.u32 %s3, [total], 1; setp.lt.u32 %c1, %s3, 99; @%c1 bra $low;"
                   "red.global.or.b32 [%page+4], 0; $low:"});
  }

  void tally() {
    add("mov.u32 %$i, 0; $top:" + some_tally() + fillers_.alone() +
        "ld.global.u32 %$word, [%in+8]; and.b32 %$bound, %$word, 3; add.u32 %$i, %$i, 1;"
        "setp.le.u32 %$is_more, %$i, %$bound; @%$is_more bra $top;");
  }

  void scatter() {
    add("mov.u32 %$row, %id; $rows: mad.wide.u32 %$$row, %$row, 4, %in; mov.u32 %$j, 0;"
        "$entries: mad.wide.u32 %$$entry, %$j, 4, %$$row; ld.global.u32 %$entry, [%$$entry];"
        "and.b32 %$column, %$entry, 63; mad.wide.u32 %$$sum, %$column, 4, %page;"
        "atom.global.add.u32 %$old, [%$$sum+64], %$entry; add.u32 %$j, %$j, 1;"
        "ld.global.u32 %$word, [%$$row]; and.b32 %$end, %$word, 15; setp.lt.u32 %$is_in_row, %$j, %$end;"
        "@%$is_in_row bra $entries; add.u32 %$row, %$row, %size; setp.lt.u32 %$is_more, %$row, 150;"
        "@%$is_more bra $rows;");
  }

  // Each launch of a test has a clock of its own, which starts anywhere.
  void timed() {
    const bool is_wide = one_in(2);
    const std::string now =
        is_wide ? "mov.u64 %$$now, %clock64;" : "mov.u32 %$now, %clock; cvt.u64.u32 %$$now, %$now;";
    const std::string elapsed = now + "sub.u64 %$$passed, %$$now, %$$start;" +
                                (is_wide ? "" : "and.b64 %$$passed, %$$passed, 0xffffffff;");
    const std::string pause =
        "$pause:" + elapsed + "setp.lt.s64 %$is_early, %$$passed, 900; @%$is_early bra $pause;";
    add(now + "mov.u64 %$$start, %$$now;" + (one_in(2) ? pause : "") + fillers_.alone() + elapsed +
        "setp.gt.u64 %$is_absurd, %$$passed, 50000000; @%$is_absurd add.u32 %v0, %v0, 1;");
  }

  // What it adds to `total` depends on %item, and not on the thread.
  static std::string work_on_item() {
    return "mov.u32 %$x, %item; and.b32 %$left, %item, 15; $work: mad.lo.u32 %$x, %$x, 69069, %$left;"
           "sub.u32 %$left, %$left, 1; setp.ge.s32 %$is_left, %$left, 0; @%$is_left bra $work;";
  }

  // A thread, a warp or a CTA draws each ticket from the word at `offset`.
  void work_queue(unsigned offset) {
    const bool falls = one_in(3);
    const unsigned group = below(3);
    const std::string atomic = fmt::format("atom.global.add.u32 %$drawn, [%page+{}], {};", offset,
                                           falls ? -1 : 1 + static_cast<int>(below(3)));
    const std::array<std::string, 3> draws{
        atomic + "mov.u32 %item, %$drawn;",
        "mov.u32 %$drawn, 0; @%$is_leader " + atomic + "shfl.sync.idx.b32 %item, %$drawn, 0, 31, -1;",
        "bar.sync 0; @!%first bra $drawn;" + atomic +
            "st.shared.u32 [relay], %$drawn; $drawn: bar.sync 0; ld.shared.u32 %item, [relay];"};
    const char* leader = std::array{"0", "31", "-1"}[group];
    const std::string test =
        fmt::format("{} {} %$is_item, %item, %$bound;",
                    one_in(2) ? "mov.u32 %$bound, %$limit;"
                              : "ld.global.u32 %$zero, [%page]; add.u32 %$bound, %$limit, %$zero;",
                    falls ? "setp.gt.s32" : "setp.lt.s32");
    const std::string work = work_on_item() + "@%$is_leader red.global.add.u32 [total], %$x;";
    const std::string start = fmt::format(
        "and.b32 %$rank, %id, {}; setp.eq.u32 %$is_leader, %$rank, 0; mad.lo.s32 %$limit, %n, {}, {};",
        leader, falls ? -1 : 1, (falls ? -1 : 1) * (group == 0 ? 400 : 20));
    if (one_in(2)) {
      add(start + "$top:" + draws[group] + test + "@!%$is_item bra $done;" + work + "bra $top; $done:");
    } else {
      add(start + "mov.u32 %item, 0; $top:" + work_on_item() +
          "setp.ne.and.s32 %$is_counted, %item, 0, %$is_leader; @%$is_counted red.global.add.u32 [total], "
          "%$x;" +
          draws[group] + test + "@%$is_item bra $top;");
    }
    text_ += fillers_.together();
  }

  // Reads `word` into %$seen.
  std::string poll(const std::string& word) {
    switch (below(6)) {
      case 0: return "atom.global.add.u32 %$seen, " + word + ", 0;";
      case 1: return "atom.global.or.b32 %$seen, " + word + ", 0;";
      case 2: return "shr.u32 %$nothing, %n, 8; atom.global.add.u32 %$seen, " + word + ", %$nothing;";
      case 3: return "ld.volatile.global.u32 %$seen, " + word + ";";
      case 4: return "red.global.add.u32 " + word + ", 0; ld.global.u32 %$seen, " + word + ";";
      default:
        return "atom.global.add.u32 %$copy, " + word +
               ", 0; mad.wide.u32 %$$own, %t7, 4, %page;"
               "st.global.u32 [%$$own+1600], %$copy; ld.global.u32 %$seen, [%$$own+1600];"
               "st.global.u32 [%$$own+1600], 0;";
    }
  }

  // A count that is lost or made twice shows that two threads were here at once.
  std::string guarded_work() {
    return "ld.volatile.global.u32 %$count, [%page+12];" + fillers_.alone() +
           "add.u32 %$count, %$count, 1; st.volatile.global.u32 [%page+12], %$count;";
  }

  void ticket_lock() {
    add("and.b32 %$rank, %id, 27; setp.ne.u32 %$is_out, %$rank, 1; @%$is_out bra $done;"
        "atom.global.add.u32 %$ticket, [%page+4], 1; $spin:" +
        poll("[%page+8]") + "setp.lt.u32 %$is_early, %$seen, %$ticket; @%$is_early bra $spin;" +
        guarded_work() + "red.global.add.u32 [%page+8], 1; $done:");
  }

  // It counts up or down, and a try that fails is taken back.
  void semaphore() {
    const int step = one_in(2) ? 1 : -1;
    add(fmt::format(
        "@!%first bra $done; $try: atom.global.add.u32 %$inside, [%page+4], {0};"
        "setp.{2}.s32 %$is_free, %$inside, {0}; @%$is_free bra $enter; red.global.add.u32 [%page+4], {1};"
        "mov.u32 %$rest, %clock; and.b32 %$rest, %$rest, 31; $rest: sub.u32 %$rest, %$rest, 1;"
        "setp.ge.s32 %$is_resting, %$rest, 0; @%$is_resting bra $rest; bra $try;"
        "$enter: {3} red.global.add.u32 [%page+4], {1}; $done:",
        step, -step, step > 0 ? "lt" : "gt", guarded_work()));
  }

  void counter_barrier() {
    const std::string arrive =
        "bar.sync 0; shl.b32 %$all, %ctas, 16; @%first red.global.add.u32 [%page+4], 65536;";
    const std::string test = "setp.lt.u32 %$is_early, %$seen, %$all;";
    switch (below(3)) {
      case 0:
        return add(arrive + "@!%first bra $done; $spin:" + poll("[%page+4]") + test +
                   "@%$is_early bra $spin; $done: bar.sync 0;");
      case 1:  // As a CTA's work queue would.
        return add(arrive + "$spin: bar.sync 0; @!%first bra $polled;" + poll("[%page+4]") +
                   "st.shared.u32 [relay], %$seen; $polled: bar.sync 0; ld.shared.u32 %$shared, [relay];"
                   "setp.lt.u32 %$is_early, %$shared, %$all; @%$is_early bra $spin;");
      default:  // The counter rises towards the bound, but each step is taken back.
        return add(arrive +
                   "@!%first bra $done; $spin: atom.global.add.u32 %$seen, [%page+4], 1;"
                   "red.global.add.u32 [%page+4], -1;" +
                   test + "@%$is_early bra $spin; $done: bar.sync 0;");
    }
  }

  // A work queue in which an item needs the one before it. The wait is a loop of its own, or a way round the
  // queue's.
  void dependent_items() {
    const std::string start =
        "and.b32 %$rank, %id, 15; setp.ne.u32 %$is_out, %$rank, 0; @%$is_out bra $done;";
    const std::string draw = "atom.global.add.u32 %item, [%page+4], 1;";
    const std::string test = "setp.ge.u32 %$is_past, %item, 24; @%$is_past bra $done;";
    const std::string look =
        "mad.wide.u32 %$$item, %item, 4, %page;" + poll("[%$$item+64]") +
        "setp.ne.u32 %$is_later, %item, 0; setp.eq.and.u32 %$is_early, %$seen, 0, %$is_later;";
    const std::string work = work_on_item() +
                             "mad.lo.u32 %$x, %$seen, 3, %$x; or.b32 %$x, %$x, 1;"
                             "red.global.add.u32 [%$$item+68], %$x;";
    if (one_in(2))
      return add(start + "$top:" + draw + test + "$spin:" + look + "@%$is_early bra $spin;" + work +
                 "bra $top; $done:");
    add(start + "mov.pred %$is_early, 0; $top: @%$is_early bra $again;" + draw + "$again:" + test + look +
        "@%$is_early bra $top;" + work + "bra $top; $done:");
  }

  std::string one_grid_sync(const std::string& between) {
    const bool has_fences = between.empty() && one_in(3);  // As before sm_70, and in older toolkits.
    const std::string arrive = std::string(
                                   "setp.eq.u32 %$is_lead, %cta, 0; sub.u32 %$most, 0x80000001, %ctas;"
                                   "selp.b32 %$share, %$most, 1, %$is_lead;") +
                               (has_fences ? "membar.gl; atom.add.u32" : "atom.add.release.gpu.u32") +
                               " %$token, [%word], %$share;";
    const std::string spin = std::string("$spin:") + (has_fences ? "ld.volatile.u32" : "ld.acquire.gpu.u32") +
                             " %$word, [%word]; xor.b32 %$change, %$word, %$token;"
                             "setp.gt.s32 %$is_early, %$change, -1; @%$is_early bra $spin;" +
                             (has_fences ? "membar.gl;" : "");
    const std::string apart = between.empty() ? "" : "$arrived:" + between + "@!%first bra $end;";
    return "setp.eq.u64 %$is_invalid, %workspace, 0; @%$is_invalid trap; mov.u32 %$token, 0; barrier.sync 0;"
           "@!%first bra " +
           std::string(between.empty() ? "$end;" : "$arrived;") + arrive + apart + spin +
           "$end: barrier.sync 0;";
  }

  // Now and then CTAs, or the lanes of a warp, meet at two different ones.
  void grid_sync() {
    if (!one_in(4)) return add(one_grid_sync(one_in(4) ? fillers_.alone() : ""));
    const unsigned fork = pieces_;
    text_ += fmt::format("and.b32 %s4, {}, 1; setp.eq.u32 %c2, %s4, 0; @%c2 bra even{};",
                         one_of({"%cta", "%id"}), fork);
    add(one_grid_sync(""));
    text_ += fmt::format("xor.b32 %v2, %v2, 5; bra met{0}; even{0}:", fork);
    add(one_grid_sync(""));
    text_ += fmt::format("add.u32 %v2, %v2, 9; met{}:", fork);
  }

  std::mt19937_64 random_;
  const Fillers& fillers_;
  unsigned pieces_ = 0;
  std::string text_ = kShapePrologue;
};

Job kernel_around(uint64_t seed, std::string (ShapeWriter::*shape)()) {
  Job job =
      random_kernel(seed, [&](const Fillers& fillers) { return (ShapeWriter(seed, fillers).*shape)(); });
  job.ptx.insert(job.ptx.find(".visible .entry"), kShapeVariables);
  return job;
}

}  // namespace

Job random_look_alike(uint64_t seed) { return kernel_around(seed, &ShapeWriter::look_alike); }

Job random_disguised_wait(uint64_t seed) {
  Job job = kernel_around(seed, &ShapeWriter::disguised_wait);
  job.needs_all_resident = true;
  return job;
}

Job random_cooperative_kernel(uint64_t seed) {
  Job job = kernel_around(seed, &ShapeWriter::cooperation);
  job.needs_all_resident = job.is_cooperative = true;
  return job;
}

}  // namespace hkc::test
