#include "tests/unit/passes/rig/random_kernel.h"

#include <algorithm>
#include <array>

namespace hkc::test {
namespace {

// %v0..5, %w, %h, %f, %d and %q are a thread's state. %u is the same in a CTA, %k too but only as memory has
// it, and %m in a warp. %lp walks through local memory, and %sp and %sq trade places in shared memory.
constexpr const char* kPrologue = R"(.version 8.0
.target sm_75
.address_size 64
.global .u32 total;
.const .u32 keys[4] = {3, 5, 7, 11};
.global .b8 $str[2] = {63};
.extern .func __assertfail(.param .b64 what, .param .b64 file, .param .b32 line, .param .b64 function,
                           .param .b64 width);
.extern .shared .align 8 .b8 dynamic[];
.func (.param .b32 result) churn(.param .b32 x, .param .b32 trips) {
  .reg .b32 %x, %i, %c; .reg .pred %p;
  ld.param.b32 %x, [x]; ld.param.b32 %i, [trips];
again:
  mov.u32 %c, %ctaid.y; mad.lo.u32 %x, %x, 69069, %c; sub.u32 %i, %i, 1; setp.gt.s32 %p, %i, 0;
  @%p bra again;
  st.param.b32 [result], %x; ret;
}
.func (.param .b32 result) bump(.param .b64 where, .param .b32 x) {
  .reg .b64 %a; .reg .b32 %x, %y;
  ld.param.b64 %a, [where]; ld.param.b32 %x, [x]; ld.u32 %y, [%a]; add.u32 %x, %x, %y; st.u32 [%a], %x;
  st.param.b32 [result], %y; ret;
}
.visible .entry k(.param .u64 out, .param .u64 in, .param .u32 n) {
  .local .align 4 .b8 array[32];
  .shared .align 4 .b8 board[384];
  .shared .align 16 .b8 left[388];
  .shared .align 4 .b8 right[384];
  .reg .b32 %v<6>, %t<400>, %u, %k, %m, %n, %id, %size, %cta, %sp, %sq;
  .reg .b64 %w, %a<400>, %out, %in, %lp;
  .reg .b16 %h; .reg .f32 %f; .reg .f64 %d; .reg .pred %q, %p<400>;
  ld.param.u64 %a0, [out]; ld.param.u64 %in, [in]; ld.param.u32 %n, [n];
  mov.u32 %t0, %tid.x; mov.u32 %t1, %tid.y; mov.u32 %t2, %ntid.x; mov.u32 %t3, %ntid.y;
  mad.lo.u32 %id, %t1, %t2, %t0; mul.lo.u32 %size, %t2, %t3; shr.u32 %m, %id, 5;
  mov.u32 %t4, %ctaid.x; mov.u32 %t5, %ctaid.y; mov.u32 %t6, %nctaid.x; mad.lo.u32 %cta, %t5, %t6, %t4;
  mad.lo.u32 %t7, %cta, %size, %id; mad.wide.u32 %out, %t7, 8, %a0;
  mad.wide.u32 %a1, %cta, 4, %in; ld.global.u32 %k, [%a1]; add.u32 %u, %cta, %n;
  mad.wide.u32 %a2, %t7, 4, %in; ld.global.u32 %v0, [%a2];
  mul.lo.u32 %v1, %v0, 3; mov.u32 %v2, %id; mov.u32 %v3, 1; not.b32 %v4, %v0; mov.u32 %v5, %t7;
  cvt.u64.u32 %w, %v0; cvt.u16.u32 %h, %v0; mov.f32 %f, 0f3f800000; mov.f64 %d, 0d4000000000000000;
  setp.lt.s32 %q, %v0, 0;
)";
constexpr unsigned kPrologueRegisters = 8;

// Threads in the same scope go the same way.
enum class Scope { thread, warp, cta };

class Generator {
 public:
  Generator(uint64_t seed, Waits waits)
      : random_(seed),
        has_waits_(waits == Waits::yes),
        has_barriers_(one_in(2)),
        has_collectives_(one_in(2)),
        has_returns_(one_in(2)),
        has_local_(one_in(2)),
        has_shared_(one_in(2)),
        has_calls_(one_in(4)),
        has_pairs_(one_in(2)) {}

  Job generate(const Core& core = nullptr) {
    constexpr std::array<softgpu::Dim3, 5> kBlocks{
        {{32, 1, 1}, {64, 1, 1}, {40, 1, 1}, {8, 9, 1}, {5, 1, 1}}};
    Job job{
        .grid = {1 + below(2), 1 + below(2), 1}, .block = kBlocks[below(5)], .n = below(8), .words = 1024};
    job.dynamic_shared_bytes = job.block.x * job.block.y + below(3);
    const unsigned kind_of_wait = has_waits_ ? below(4) : 0;
    job.needs_ctas_in_order = kind_of_wait == 1;
    job.needs_all_resident = kind_of_wait == 2;
    const bool waits_for_others = job.needs_ctas_in_order || job.needs_all_resident;
    has_returns_ = has_returns_ && !waits_for_others && !core;
    // Half of the kernels that wait do so in one place only, so that no other wait makes up for a missed one.
    has_locks_ = has_waits_ && one_in(2);
    has_whole_warps_ = !has_returns_ && job.block.x % 32 == 0;
    text_ = kPrologue;
    set_up_memory();
    if (core) text_ += core(fillers());
    for (unsigned parts = core ? 0 : 1 + below(2); parts > 0; --parts) {
      statements(Scope::cta, 1);
      loop(Scope::cta, 0);
    }
    if (job.needs_ctas_in_order) chain(job.grid.volume() * job.block.volume());
    if (job.needs_all_resident) grid_barrier(job.grid.volume());
    if (has_waits_ && !waits_for_others) critical_section(1);
    if (!has_waits_ && one_in(6)) assert_position(job.grid);
    statements(Scope::cta, 1);
    if (has_barriers_ && !has_waits_ && one_in(8)) leave_one_by_one();
    leave();
    job.ptx = text_ + "}\n";
    return job;
  }

 private:
  static constexpr unsigned kDeepest = 3;
  static constexpr unsigned kMostNames = 270;
  static constexpr unsigned kMail = 2400;  // Offsets in `out`, past the threads' results.
  static constexpr unsigned kLock = 4000;
  static constexpr unsigned kFlags = 4016;

  unsigned below(unsigned limit) { return random_() % limit; }
  bool one_in(unsigned odds) { return below(odds) == 0; }
  std::string fresh(const char* prefix) { return fmt::format("{}{}", prefix, names_++); }
  std::string state() { return fmt::format("%v{}", below(6)); }

  template <class... Args>
  void emit(fmt::format_string<Args...> text, Args&&... args) {
    text_ += "  " + fmt::format(text, std::forward<Args>(args)...) + "\n";
  }
  // Runs `opcode` into a register of its own.
  std::string value(const char* prefix, std::string_view opcode, std::string_view sources) {
    std::string result = fresh(prefix);
    emit("{} {}, {};", opcode, result, sources);
    return result;
  }
  void absorb(const std::string& word) { emit("mad.lo.u32 {0}, {0}, 1664525, {1};", state(), word); }

  Fillers fillers() {
    const auto text_of = [this](auto write) {
      std::string before = std::exchange(text_, {});
      write();
      return std::exchange(text_, std::move(before));
    };
    return {.alone =
                [=, this] {
                  return text_of(
                      [&] { names_ < kMostNames ? on_its_own(Scope::thread, kDeepest - 1) : compute(); });
                },
            .together = [=, this] { return text_of([&] { statements(Scope::cta, 1); }); }};
  }

  void set_up_memory() {
    if (has_local_) {
      for (unsigned offset = 0; offset < 32; offset += 4)
        emit("st.local.u32 [array+{}], {};", offset, state());
      emit("cvta.local.u64 %lp, array;");
    }
    if (has_shared_) {
      emit("mad.lo.u32 %sp, %id, 4, {};", value("%t", "mov.u32", "left"));
      emit("mad.lo.u32 %sq, %id, 4, {};", value("%t", "mov.u32", "right"));
      emit("st.shared.u32 [%sp], %v0; st.shared.u32 [%sq], %v1; st.shared.u8 [{}], %v2;", dynamic_byte());
    }
    if (has_barriers_) emit("st.shared.u32 [{}], %v0; bar.sync 0;", board_word("%id"));
  }

  std::string board_word(const std::string& thread) {
    return value("%t", "mad.lo.u32", thread + ", 4, " + value("%t", "mov.u32", "board"));
  }
  std::string dynamic_byte() { return value("%t", "add.u32", "%id, " + value("%t", "mov.u32", "dynamic")); }

  void leave() {
    emit("mov.b64 {{%t398, %t399}}, %w; xor.b32 %v0, %v0, %t398; xor.b32 %v1, %v1, %t399;");
    emit("mov.b32 %t398, %f; cvt.u32.u16 %t399, %h; xor.b32 %v2, %v2, %t398; xor.b32 %v3, %v3, %t399;");
    emit("mov.b64 {{%t398, %t399}}, %d; xor.b32 %v4, %v4, %t398; @%q add.u32 %v5, %v5, %u;");
    for (unsigned i = 1; i < 6; ++i) emit("mad.lo.u32 %v0, %v0, 31, %v{};", i);
    emit("red.global.add.u32 [%out], %v0; ret;");
  }

  void compute() {
    switch (below(9)) {
      case 0: return emit("mad.wide.u32 %w, {}, 40503, %w;", state());
      case 1:
        return emit("cvt.u16.u32 %h, {};",
                    value("%t", "add.u32", state() + ", " + value("%t", "cvt.u32.u16", "%h")));
      case 2: return emit("fma.rn.f32 %f, %f, 0f3f000000, {};", value("%t", "cvt.rn.f32.u32", state()));
      case 3:
        return emit("fma.rn.f64 %d, %d, 0d3fe0000000000000, {};", value("%a", "cvt.rn.f64.u32", state()));
      case 4: return emit("setp.lt.xor.s32 %q, {}, 0, %q;", state());
      case 5: return emit("@%q mov.u32 {}, {};", state(), state());
      case 6: return emit("red.global.add.u32 [{}], {};", one_in(2) ? "%out+4" : "total", state());
      case 7: return absorb(value("%t", "ld.const.u32", fmt::format("[keys+{}]", 4 * below(4))));
      default: return absorb(state());
    }
  }

  void use_local() {
    absorb(value("%t", "ld.u32", "[%lp]"));
    emit("st.u32 [%lp], {};", state());
    const std::string index = value("%t", "and.b32", state() + ", 7");
    emit("mad.wide.u32 %lp, {}, 4, {};", index, value("%a", "cvta.local.u64", "array"));
  }

  void use_shared() {
    if (one_in(2)) {
      const std::string address = dynamic_byte();
      absorb(value("%t", "ld.shared.u8", "[" + address + "]"));
      return emit("st.shared.u8 [{}], {};", address, state());
    }
    absorb(value("%t", "ld.shared.u32", "[%sp]"));
    emit("st.shared.u32 [%sp], {};", state());
    emit("mov.u32 %sp, %sq; mov.u32 %sq, {};", value("%t", "mov.u32", "%sp"));
  }

  void exchange() {
    if (one_in(4)) return absorb(value("%t", "bar.red.popc.u32", "0, %q"));
    emit("st.shared.u32 [{}], {};", board_word("%id"), state());
    emit("bar.sync 0;");
    const std::string other = value("%t", "rem.u32", state() + ", %size");
    absorb(value("%t", "ld.shared.u32", "[" + board_word(other) + "]"));
    emit("{} 0;", one_in(4) ? "barrier.sync" : "bar.sync");
  }

  void collective() {
    absorb(has_whole_warps_ && one_in(2) ? value("%t", "shfl.sync.bfly.b32", state() + ", 5, 31, -1")
                                         : value("%t", "vote.sync.ballot.b32", "%q, -1"));
  }

  void call() {
    const bool passes_pointer = has_local_ && one_in(2);
    const std::string first = passes_pointer ? "%lp" : state();
    const std::string second = value("%t", "and.b32", state() + ", 7");
    emit("{{ .param .b{0} x; .param .b32 y; .param .b32 z; st.param.b{0} [x], {1}; st.param.b32 [y], {2};",
         passes_pointer ? 64 : 32, first, second);
    emit("call (z), {}, (x, y);", passes_pointer ? "bump" : "churn");
    absorb(value("%t", "ld.param.b32", "[z]"));
    emit("}}");
  }

  // A number below 8 that is the same throughout `scope`.
  std::string small_number(Scope scope) {
    std::string source = state();
    if (scope == Scope::warp) source = value("%t", "mad.lo.u32", "%m, 3, %u");
    if (scope == Scope::cta) source = one_in(3) ? "%k" : one_in(2) ? "%u" : "%n";
    return value("%t", "and.b32", source + ", 7");
  }
  std::string condition(Scope scope, unsigned eighths) {
    return value("%p", "setp.lt.u32", fmt::format("{}, {}", small_number(scope), eighths));
  }
  Scope narrow(Scope scope) { return one_in(2) ? scope : std::min(scope, static_cast<Scope>(below(2))); }

  void branch(Scope outer, unsigned depth) {
    const Scope scope = narrow(outer);
    const std::string other = fresh("other");
    const std::string join = fresh("join");
    if (one_in(5)) {
      const std::string first = fresh("first");
      emit("{}s: .branchtargets {}, {}, {}, {};", first, first, other, join, first);
      emit("brx.idx {}, {}s; {}:", value("%t", "shr.u32", small_number(scope) + ", 1"), first, first);
    } else {
      emit("@{} bra {};", condition(scope, 4), other);
    }
    statements(scope, depth + 1);
    emit("bra {}; {}:", join, other);
    if (one_in(2)) statements(scope, depth + 1);
    emit("{}:", join);
  }

  // A loop of a known length, which is short unless polls are very close together, in a branch.
  void heavy_branch(Scope outer) {
    const std::string skip = fresh("skip");
    const std::string top = fresh("top");
    emit("@!{} bra {};", condition(narrow(outer), 2), skip);
    const std::string trip = value("%t", "mov.u32", "0");
    emit("{}:", top);
    absorb(trip);
    emit("add.u32 {0}, {0}, 1;", trip);
    emit("@{} bra {}; {}:", value("%p", "setp.lt.u32", trip + ", 60"), top, skip);
  }

  // Threads leave a loop with a barrier after different numbers of trips, and then meet their warp in another
  // loop, while the rest wait for them to exit.
  void leave_one_by_one() {
    const std::string top = fresh("top");
    const std::string trips = value("%t", "add.u32", small_number(Scope::warp) + ", 2");
    const std::string count = value("%t", "mov.u32", "0");
    emit("{0}: bar.sync 0; add.u32 {1}, {1}, 1;", top, count);
    emit("@{} bra {};", value("%p", "setp.lt.u32", count + ", " + trips), top);
    has_barriers_ = false;
    loop(Scope::warp, 1);
    absorb(count);
  }

  // Some threads pass a barrier before a loop, and the others pass theirs after it.
  void out_of_step(unsigned depth) {
    const std::string is_early = condition(static_cast<Scope>(below(2)), 4);
    emit("@{} barrier.sync 0;", is_early);
    if (one_in(2)) emit("barrier.sync 0;");
    on_its_own(Scope::cta, depth);
    emit("@!{} barrier.sync 0;", is_early);
  }

  // A loop that runs `meeting` until `count`, which it advances, reaches `bound`.
  void meet_until(const std::string& count, const std::string& bound, const char* meeting) {
    const std::string top = fresh("top");
    const std::string done = fresh("done");
    emit("@{} bra {}; {}:", value("%p", "setp.ge.u32", count + ", " + bound), done, top);
    emit("{0} add.u32 {1}, {1}, 1;", meeting, count);
    absorb("%t397");
    compute();
    emit("@{} bra {}; {}:", value("%p", "setp.lt.u32", count + ", " + bound), top, done);
  }

  // All threads of `scope` meet equally often, but not in the same loop, or not in the same trip.
  void pair_up(Scope scope, unsigned depth) {
    constexpr std::array kMeetings{"bar.warp.sync -1;", "vote.sync.ballot.b32 %t397, %q, -1;",
                                   "vote.sync.any.pred %p397, %q, -1; selp.u32 %t397, 3, 5, %p397;",
                                   "barrier.sync 0;"};
    const char* meeting = kMeetings[has_barriers_ && scope == Scope::cta && one_in(2) ? 3 : below(3)];
    const std::string total = value("%t", "add.u32", small_number(scope) + ", 12");
    const std::string share = value("%t", "add.u32", small_number(static_cast<Scope>(below(2))) + ", 3");
    const std::string count = value("%t", "mov.u32", "0");
    emit("mov.u32 %t397, 1;");
    const std::string again = fresh("again");
    switch (below(3)) {
      case 0:  // One loop after another.
        meet_until(count, share, meeting);
        if (one_in(2)) on_its_own(scope, std::max(depth, kDeepest - 1));
        return meet_until(count, total, meeting);
      case 1:  // One loop, in rounds of different lengths.
        emit("{}:", again);
        meet_until(count, value("%t", "min.u32", total + ", " + value("%t", "add.u32", count + ", " + share)),
                   meeting);
        return emit("@{} bra {};", value("%p", "setp.lt.u32", count + ", " + total), again);
      default:  // One loop of the same length for all, in which some are a trip ahead.
        const std::string is_early = value("%p", "setp.lt.u32", share + ", 7");
        emit("@!{} bra {}; {} {}:", is_early, again, meeting, again);
        meet_until(count, total, meeting);
        emit("@{0} bra {1}; {2} {1}:", is_early, fresh("even"), meeting);
    }
  }

  // Those that stay go on as one scope: barriers and collectives do not wait for threads that have exited.
  void early_return() {
    const std::string stay = fresh("stay");
    emit("@!{} bra {};", condition(static_cast<Scope>(below(2)), 1), stay);
    if (one_in(2)) loop(Scope::thread, kDeepest - 1);
    leave();
    emit("{}:", stay);
  }

  struct Count {
    std::string advance;
    std::string test;  // Sets the predicate, true to go on.
    std::string predicate;
    std::string word;  // Yields the counter's low half.
  };

  // Sets up a counter that makes a few trips, in one of the forms that compilers use.
  Count start_count(Scope scope, unsigned depth) {
    const unsigned bits = one_in(4) ? 64 : 32;
    const char* prefix = bits == 64 ? "%a" : "%t";
    const auto typed = [&](const char* opcode) { return fmt::format("{}{}", opcode, bits); };
    const auto widened = [&](const std::string& word) {
      return bits == 64 ? value("%a", "cvt.u64.u32", word) : word;
    };
    const std::string trips =
        widened(value("%t", "add.u32", fmt::format("{}, {}", small_number(scope), depth == 0 ? 4 : 1)));
    const bool down = one_in(3);
    const bool step_varies = !down && one_in(4);
    const std::string step = step_varies ? widened(value("%t", "add.u32", small_number(scope) + ", 1"))
                                         : std::to_string(std::array{1, 1, 4, 300}[below(4)]);
    const std::string low =
        one_in(2) ? value(prefix, typed("mov.u"), "400") : widened(value("%t", "add.u32", "%id, 400"));
    const std::string high = value(prefix, typed("mad.lo.u"), fmt::format("{}, {}, {}", trips, step, low));
    const std::string counter = value(prefix, typed("mov.u"), down ? high : low);

    const unsigned test = below(step_varies ? 2 : 3);
    const bool swapped = one_in(3);
    const char* relation = test == 2 ? "ne" : down != swapped ? (test ? "ge" : "gt") : (test ? "le" : "lt");
    const std::string& bound = down ? low : high;
    Count count{.advance = fmt::format("{0} {1}, {1}, {2};", typed(down ? "sub.s" : "add.s"), counter, step),
                .predicate = fresh("%p"),
                .word = fmt::format("cvt.u32.u{} %t398, {};", bits, counter)};
    count.test = fmt::format("setp.{}.{}{} {}, {}, {};", relation, one_in(2) ? 's' : 'u', bits,
                             count.predicate, swapped ? bound : counter, swapped ? counter : bound);
    return count;
  }

  void loop(Scope outer, unsigned depth) {
    const Scope scope = narrow(outer);
    const Count count = start_count(one_in(3) ? Scope::cta : scope, depth);
    const std::string top = fresh("top");
    const std::string next = fresh("next");
    const std::string done = fresh("done");
    const bool tests_first = one_in(4);
    emit("{}:", top);
    if (tests_first) emit("{} @!{} bra {};", count.test, count.predicate, done);
    emit("{} red.global.add.u32 [%out+4], %t398;", count.word);
    // Each trip's decisions differ from the last one's.
    if (scope == Scope::cta && outer == Scope::cta && one_in(2)) emit("mad.lo.u32 %u, %u, 5, 3;");
    statements(scope, depth + 1);
    if (one_in(4)) {
      const std::string skips = condition(scope, 1);
      if (one_in(3)) {  // A `continue` with a back edge of its own.
        emit("@!{0} bra {1}; {2} {3} @{4} bra {5}; bra {6}; {1}:", skips, fresh("rest"), count.advance,
             count.test, count.predicate, top, done);
      } else {
        emit("@{} bra {};", skips, one_in(2) ? done : next);
      }
      statements(scope, depth + 1);
    }
    emit("{}: {}", next, count.advance);
    if (tests_first) {
      emit("bra {};", top);
    } else if (one_in(2)) {
      emit("{} @{} bra {};", count.test, count.predicate, top);
    } else {
      emit("{} @!{} bra {}; bra.uni {};", count.test, count.predicate, done, top);
    }
    emit("{}:", done);
  }

  // Code in which no thread meets another or returns, though its loops may be uniform.
  void on_its_own(Scope scope, unsigned depth) {
    const std::array kinds{&has_barriers_, &has_collectives_, &has_returns_, &has_locks_};
    std::array<bool, kinds.size()> before{};
    for (size_t i = 0; i < kinds.size(); ++i) before[i] = std::exchange(*kinds[i], false);
    loop(scope, depth);
    for (size_t i = 0; i < kinds.size(); ++i) *kinds[i] = before[i];
  }

  // A count that is lost or made twice shows that two threads held the lock at once.
  void critical_section(unsigned depth) {
    const std::string skip = fresh("skip");
    const std::string spin = fresh("spin");
    emit("@{} bra {};", value("%p", "setp.ne.u32", value("%t", "and.b32", "%id, 27") + ", 1"), skip);
    const std::string rounds = value("%t", "mov.u32", std::to_string(1 + below(2)));
    const std::string latch = fresh("latch");
    const unsigned shape =
        below(3);  // A loop of its own; or one header with a counted loop; or one latch too.
    emit("{}:", spin);
    const std::string old = value("%t", "atom.global.cas.b32", fmt::format("[%a0+{}], 0, 1", kLock));
    emit("@{} bra {}; membar.gl;", value("%p", "setp.ne.u32", old + ", 0"), shape == 2 ? latch : spin);
    const std::string count = value("%t", "ld.volatile.global.u32", fmt::format("[%a0+{}]", kLock + 4));
    on_its_own(Scope::thread, std::max(depth, kDeepest - 1));
    emit("st.volatile.global.u32 [%a0+{}], {};", kLock + 4, value("%t", "add.u32", count + ", 1"));
    emit("membar.gl; st.volatile.global.u32 [%a0+{0}], 0; sub.u32 {1}, {1}, 1;", kLock, rounds);
    if (shape != 0)
      emit("@{} bra {}; {}: add.u32 %t398, %t398, 1; bra {};", value("%p", "setp.eq.u32", rounds + ", 0"),
           skip, latch, spin);
    emit("{}:", skip);
  }

  // Each CTA raises its flag, and waits with plain loads until the others have.
  void grid_barrier(unsigned ctas) {
    const auto flag_of = [&](const std::string& cta) {
      return fmt::format("[{}+{}]", value("%a", "mad.wide.u32", cta + ", 4, %a0"), kFlags);
    };
    const std::string round = value("%t", "add.u32", value("%t", "ld.global.u32", flag_of("%cta")) + ", 1");
    emit("bar.sync 0; @{} st.global.u32 {}, {};", value("%p", "setp.eq.u32", "%id, 0"), flag_of("%cta"),
         round);
    const unsigned shape = below(5);
    const bool scans = shape >= 3;
    const std::string other =
        scans ? value("%t", "mov.u32", "0") : value("%t", "rem.u32", fmt::format("%id, {}", ctas));
    const std::string spin = fresh("spin");
    emit("{}:", spin);
    std::string is_late =
        value("%p", "setp.lt.u32", value("%t", "ld.global.u32", flag_of(other)) + ", " + round);
    if (shape == 0 || shape == 3) is_late = value("%p", "bar.red.or.pred", "0, " + is_late);
    if (shape == 1) is_late = value("%p", "vote.sync.any.pred", is_late + ", -1");
    if (shape != 3) emit("@{} bra {};", is_late, spin);
    if (!scans) return;
    emit("@!{0} add.u32 {1}, {1}, 1;", is_late, other);
    emit("@{} bra {};", value("%p", "setp.lt.u32", fmt::format("{}, {}", other, ctas)), spin);
  }

  // Fails if a CTA's position lies outside the grid, which it never does.
  void assert_position(softgpu::Dim3 grid) {
    const std::string holds = fresh("holds");
    emit("@{} bra {};", value("%p", "setp.lt.u32", fmt::format("%cta, {}", grid.volume())), holds);
    emit("{{ .param .b64 text, width; .param .b32 line; st.param.b64 [text], {};",
         value("%a", "cvta.global.u64", "$str"));
    emit("st.param.b32 [line], 1; st.param.b64 [width], 1;");
    emit("call __assertfail, (text, text, line, text, width); }} {}:", holds);
  }

  // Each thread waits for a value from an earlier one, which may be of its own warp or CTA, and passes one
  // on.
  void chain(unsigned threads) {
    const unsigned stride = std::array{12, 32, 50}[below(3)];
    const std::string mail = value("%a", "mad.wide.u32", "%t7, 4, %a0");
    const std::string first = fresh("first");
    const std::string spin = fresh("spin");
    emit("@{} bra {}; {}:", value("%p", "setp.lt.u32", fmt::format("%t7, {}", stride)), first, spin);
    const std::string word = value("%t", "ld.volatile.global.u32", fmt::format("[{}+{}]", mail, kMail));
    emit("@{} bra {};", value("%p", "setp.eq.u32", word + ", 0"), spin);
    emit("st.volatile.global.u32 [{}+{}], 0;", mail, kMail);
    absorb(word);
    emit("{}:", first);
    on_its_own(Scope::cta, 1);
    const std::string has_next =
        value("%p", "setp.lt.s32", fmt::format("%t7, {}", int64_t{threads} - stride));
    emit("@{} st.volatile.global.u32 [{}+{}], {};", has_next, mail, kMail + 4 * stride,
         value("%t", "or.b32", state() + ", 1"));
    if (one_in(2)) statements(Scope::cta, 1);
  }

  void statements(Scope scope, unsigned depth) {
    for (unsigned count = 1 + below(4); count > 0 && names_ < kMostNames; --count) {
      const unsigned kind = below(12);
      const bool may_nest = depth < kDeepest;
      if (kind == 0 && has_local_) {
        use_local();
      } else if (kind == 1 && has_shared_) {
        use_shared();
      } else if (kind <= 3 && has_barriers_ && scope == Scope::cta) {
        exchange();
      } else if (kind <= 4 && has_collectives_ && scope >= Scope::warp) {
        collective();
      } else if (kind == 5 && has_calls_) {
        call();
      } else if (kind == 6 && has_returns_ && one_in(2)) {
        early_return();
      } else if (kind == 7 && depth <= 2 && one_in(4)) {
        heavy_branch(scope);
      } else if (kind == 7 && may_nest) {
        branch(scope, depth);
      } else if ((kind == 8 || kind == 9) && may_nest) {
        loop(scope, depth);
      } else if (kind == 11 && has_barriers_ && scope == Scope::cta && may_nest && one_in(4)) {
        out_of_step(depth);
      } else if (kind >= 10 && has_pairs_ && has_collectives_ && scope >= Scope::warp && may_nest) {
        pair_up(scope, depth);
      } else if (kind == 10 && has_locks_ && one_in(3)) {
        critical_section(depth);
      } else {
        compute();
      }
    }
  }

  std::mt19937_64 random_;
  bool has_waits_;
  bool has_barriers_;
  bool has_collectives_;
  bool has_returns_;
  bool has_local_;
  bool has_shared_;
  bool has_calls_;
  bool has_pairs_;
  bool has_locks_ = false;
  bool has_whole_warps_ = false;
  unsigned names_ = kPrologueRegisters;
  std::string text_;
};

}  // namespace

Job random_kernel(uint64_t seed, Waits waits) { return Generator(seed, waits).generate(); }

Job random_kernel(uint64_t seed, const Core& core) { return Generator(seed, Waits::no).generate(core); }

}  // namespace hkc::test
