#include "tests/unit/passes/rig/random_sums.h"

#include <array>

namespace hkc::test {
namespace {

// %x and %y are a thread's state. %loaded is the same in a CTA, but only as memory has it.
constexpr const char* kSumsPrologue = R"(.version 8.0
.target sm_75
.address_size 64
.const .f32 weights[2] = {0.3, 1.7};
.visible .entry k(.param .u64 out, .param .u64 in, .param .u32 n) {
  .shared .align 4 .b8 board[512];
  .reg .b32 %x, %y, %n, %id, %lane, %warp, %size, %cta, %loaded, %mine, %t<900>;
  .reg .b64 %out, %in, %a<900>;
  .reg .f32 %f<900>;
  .reg .pred %p<900>;
  ld.param.u64 %a0, [out]; ld.param.u64 %in, [in]; ld.param.u32 %n, [n];
  mov.u32 %id, %tid.x; mov.u32 %size, %ntid.x; mov.u32 %cta, %ctaid.x;
  and.b32 %lane, %id, 31; shr.u32 %warp, %id, 5;
  mov.u32 %t0, board; mad.lo.u32 %mine, %id, 4, %t0;
  mad.lo.u32 %t1, %cta, %size, %id; mad.wide.u32 %out, %t1, 8, %a0;
  mad.wide.u32 %a1, %t1, 4, %in; ld.global.u32 %x, [%a1]; not.b32 %y, %x;
  mad.wide.u32 %a2, %cta, 4, %in;
)";

class KernelText {
 public:
  explicit KernelText(uint64_t seed) : random_(seed) {}

 protected:
  unsigned below(unsigned limit) { return random_() % limit; }
  bool one_in(unsigned odds) { return below(odds) == 0; }
  std::string fresh(const char* prefix) { return fmt::format("{}{}", prefix, names_++); }

  template <class... Args>
  void emit(fmt::format_string<Args...> text, Args&&... args) {
    text_ += "  " + fmt::format(text, std::forward<Args>(args)...) + "\n";
  }
  // Runs `opcode` into a register of its own.
  template <class... Sources>
  std::string value(const char* prefix, std::string_view opcode, const Sources&... sources) {
    std::string result = fresh(prefix);
    std::string line = fmt::format("{} {}", opcode, result);
    ((line += fmt::format(", {}", sources)), ...);
    emit("{};", line);
    return result;
  }
  void absorb(const std::string& word) {
    emit("mad.lo.u32 {0}, {0}, 1664525, {1};", one_in(2) ? "%x" : "%y", word);
  }
  std::string finish() {
    emit("mad.lo.u32 %x, %x, 31, %y; red.global.add.u32 [%out], %x; ret; }}");
    return text_;
  }

 private:
  std::mt19937_64 random_;
  unsigned names_ = 3;
  std::string text_ = kSumsPrologue;
};

class ReductionGenerator : KernelText {
 public:
  using KernelText::KernelText;

  Job generate() {
    Job job{
        .grid = {1 + below(3), 1, 1}, .block = {32 * (1 + below(3)), 1, 1}, .n = 2 + below(3), .words = 1024};
    has_barriers_ = one_in(2);
    emit("ld{}.u32 %loaded, [%a2];", one_in(2) ? ".global" : "");
    if (one_in(4)) {  // Whole warps leave at once.
      emit("@{} ret;", value("%p", "setp.eq.u32", value("%t", "add.u32", "%warp", "%cta"), 2));
      has_all_threads_ = false;
    }
    parts(Team::cta, 0);
    if (has_barriers_ && one_in(4)) {
      leave_by_warps();
    } else if (one_in(3)) {
      work_until_done();
    }
    job.ptx = finish();
    return job;
  }

 private:
  enum class Team { warp, cta };  // Who goes the same way.

  // for (i = first; i < bound; i += step) body(i), which also counts its trips in memory.
  template <class Body>
  void loop(const std::string& first, const std::string& bound, const std::string& step, Body&& body) {
    const std::string top = fresh("top");
    const std::string done = fresh("done");
    const std::string i = value("%t", "mov.u32", first);
    if (!one_in(3)) emit("@{} bra {};", value("%p", "setp.ge.u32", i, bound), done);
    emit("{}:", top);
    if (!one_in(4)) emit("red.global.add.u32 [%out+4], {};", value("%t", "add.u32", i, 1));
    body(i);
    emit("add.u32 {0}, {0}, {1};", i, step);
    emit("@{} bra {}; {}:", value("%p", "setp.lt.u32", i, bound), top, done);
  }

  template <class Body>
  void only_if(const std::string& predicate, Body&& body) {
    const std::string skip = fresh("skip");
    emit("@!{} bra {};", predicate, skip);
    body();
    emit("{}:", skip);
  }

  std::string few() { return value("%t", "add.u32", value("%t", "and.b32", "%x", 3), "%n"); }

  void strided_sum(Team team) {
    const std::string bound = value("%t", "mad.lo.u32", one_in(2) ? "%n" : few(), 45, below(40));
    const bool by_cta = team == Team::cta && one_in(2);
    const auto sum = [&] {
      loop(by_cta ? "%id" : "%lane", bound, by_cta ? "%size" : "32", [&](const std::string& i) {
        absorb(i);
        if (one_in(5)) loop("0", few(), "1", [&](const std::string& j) { absorb(j); });
      });
    };
    if (one_in(4)) return only_if(value("%p", "setp.lt.u32", "%lane", 5 + below(20)), sum);
    sum();
  }

  void shuffles() {
    const auto step = [&](const std::string& distance) {
      absorb(value("%t", "shfl.sync.bfly.b32", "%x", distance, 31, -1));
    };
    if (one_in(4)) return emit("bar.warp.sync -1;");
    if (one_in(2)) return step(std::to_string(1 + below(31)));
    const std::string top = fresh("top");
    const std::string distance = value("%t", "mov.u32", 4);
    emit("{}:", top);
    step(distance);
    emit("shr.u32 {0}, {0}, 1;", distance);
    emit("@{} bra {};", value("%p", "setp.ne.u32", distance, 0), top);
  }

  void exchange() {
    emit("st.shared.u32 [%mine], %x; bar.sync 0;");
    const std::string other = value("%t", "rem.u32", value("%t", "add.u32", "%id", 33), "%size");
    const std::string address = has_all_threads_ ? value("%t", "mad.lo.u32", other, 4, "%t0") : "%mine";
    absorb(value("%t", "ld.shared.u32", "[" + address + "]"));
    emit("bar.sync 0;");
  }

  // Its header has a divergent branch, with the barrier before it or after.
  void tree() {
    const bool meets_first = one_in(2);
    const std::string top = fresh("top");
    const std::string half = value("%t", "shr.u32", "%size", 3);
    emit("st.shared.u32 [%mine], %x; {} {}:", meets_first && one_in(2) ? "" : "bar.sync 0;", top);
    if (meets_first) emit("bar.sync 0;");
    only_if(value("%p", "setp.lt.u32", "%id", half), [&] {
      absorb(value("%t", "ld.shared.u32", "[" + value("%t", "mad.lo.u32", half, 4, "%mine") + "]"));
      emit("st.shared.u32 [%mine], %x;");
    });
    emit("{0} shr.u32 {1}, {1}, 1;", meets_first ? "" : "bar.sync 0;", half);
    emit("@{} bra {}; {}", value("%p", "setp.ne.u32", half, 0), top, meets_first ? "bar.sync 0;" : "");
  }

  // Each warp has its own range, but all are of one length.
  void tiles(unsigned depth) {
    const std::string first = value("%t", "mul.lo.u32", "%warp", "%n");
    loop(first, value("%t", "add.u32", first, "%n"), "1", [&](const std::string&) {
      exchange();
      parts(Team::cta, depth + 1);
    });
    exchange();
  }

  // The warps make different numbers of trips, while the rest wait for them to exit.
  void leave_by_warps() {
    loop("0", value("%t", "add.u32", "%warp", "%n"), "1", [&](const std::string&) {
      emit("bar.sync 0;");
      strided_sum(Team::warp);
      emit("bar.sync 0;");
    });
    if (one_in(2)) strided_sum(Team::warp);
  }

  // As a work queue is compiled: threads leave only to exit, and all but the first skip the end of a trip.
  void work_until_done() {
    const Team team = has_barriers_ ? Team::cta : Team::warp;
    const auto meet = [&] { has_barriers_ ? exchange() : shuffles(); };
    const std::string top = fresh("top");
    const std::string done = fresh("done");
    const std::string item = value("%t", "mov.u32", has_barriers_ ? "0" : "%warp");
    const std::string follows = value("%p", "setp.ne.u32", has_barriers_ ? "%id" : "%lane", 0);
    emit("{}:", top);
    if (one_in(2)) emit("@{0} bra {1}; red.global.add.u32 [%out+4], %x; {1}:", follows, fresh("skip"));
    meet();
    emit("add.u32 {0}, {0}, 1;", item);
    emit("@{} bra {};", value("%p", "setp.gt.u32", item, "%n"), done);
    strided_sum(team);
    meet();
    if (one_in(3)) strided_sum(team);
    emit("@{} bra {};", follows, top);
    if (one_in(3)) emit("@{} bra {};", value("%p", "setp.lt.u32", "%x", "%y"), top);
    if (one_in(4)) loop("0", few(), "1", [&](const std::string& i) { absorb(i); });
    absorb(item);
    emit("bra {}; {}:", top, done);
  }

  void rows(Team outer, unsigned depth) {
    const Team team = outer == Team::cta && one_in(2) ? Team::cta : Team::warp;
    const bool had_barriers = has_barriers_;
    has_barriers_ = has_barriers_ && !one_in(3);
    loop(team == Team::cta ? "0" : "%warp", value("%t", "add.u32", "%n", "%cta"), "1",
         [&](const std::string& row) {
           absorb(row);
           parts(team, depth + 1);
         });
    has_barriers_ = had_barriers;
  }

  void parts(Team team, unsigned depth) {
    const bool may_nest = depth < 2;
    const bool may_meet = has_barriers_ && team == Team::cta;
    for (unsigned count = 1 + below(3 - depth / 2); count > 0 && parts_left_ > 0; --count) {
      --parts_left_;
      const unsigned kind = depth == 0 && one_in(2) ? 0 : below(8);
      if (kind <= 1 && may_nest) {
        rows(team, depth);
      } else if (kind == 2 && may_nest && may_meet) {
        tiles(depth);
      } else if (kind == 3 && may_nest) {
        only_if(value("%p", "setp.ne.u32", value("%t", "and.b32", "%loaded", 3 << below(20)), 0),
                [&] { parts(team, depth + 1); });
      } else if (kind == 4) {
        loop("0", "%n", "1", [&](const std::string& i) { absorb(i); });
      } else {
        strided_sum(team);
        if (one_in(5)) continue;
        if (!may_meet || one_in(3)) shuffles();
        if (may_meet) one_in(2) ? tree() : exchange();
      }
    }
  }

  bool has_barriers_ = false;
  bool has_all_threads_ = true;
  unsigned parts_left_ = 10;
};

class ProductGenerator : KernelText {
 public:
  using KernelText::KernelText;

  Job generate() {
    for (std::string& sum : sums_) sum = computed();
    const bool has_barrier = one_in(3);
    stage(0);
    if (has_barrier) emit("bar.sync 0;");
    use_products();
    for (const std::string& sum : sums_) absorb(value("%t", "mov.b32", sum));
    return {.ptx = finish(), .grid = {2, 1, 1}, .n = 6 + below(20), .words = 1024};
  }

 private:
  std::string sum() { return sums_[below(sums_.size())]; }

  std::string computed() {
    const std::string bits = value("%t", "bfe.u32", one_in(2) ? "%x" : "%id", below(3), 3 + below(4));
    return value("%f", "cvt.rn.f32.u32", value("%t", "add.u32", bits, 1 + below(1000)));
  }

  std::string factor() {
    std::string literal = fmt::format("0f{:08X}", 0x3a000001 + below(0x3000000));
    switch (below(12)) {
      case 0:
      case 1: return literal;
      case 2: return value("%f", "mov.f32", literal);
      case 3: return value("%f", "ld.const.f32", one_in(2) ? "[weights]" : "[weights+4]");
      case 4: return value("%f", "ld.param.f32", "[n]");
      case 5: return value("%f", "cvt.rn.f32.u32", "%n");
      case 6:
        return one_in(3) ? value("%f", "neg.f32", value("%f", "ld.const.f32", "[weights]")) : computed();
      case 7: return sum();
      default: return computed();
    }
  }

  void make_product() {
    const std::string first = one_in(4) ? factor() : computed();
    const std::string second = factor();
    std::string product = value("%f", one_in(12) ? "div.full.f32" : "mul.f32", first, second);
    if (one_in(5)) product = value("%f", one_in(2) ? "neg.f32" : "mov.f32", product);
    products_.push_back(product);
  }

  void use_products() {
    for (const std::string& product : products_) {
      const std::string target = sum();
      switch (below(24)) {
        case 0: absorb(value("%t", "mov.b32", product)); break;
        case 1: emit("add.rn.f32 {0}, {0}, {1};", target, product); break;
        case 2: emit("add.f32 {0}, {1}, {2};", target, product, products_[below(products_.size())]); break;
        case 3:
        case 4:
        case 5: emit("sub.f32 {0}, {1}, {0};", target, product); break;
        default:
          if (one_in(2)) emit("add.f32 {0}, {0}, {1};", target, product);
      }
    }
  }

  // Products, and then a loop that may use them, and may pass one of its own from trip to trip.
  void stage(unsigned depth) {
    const size_t known = products_.size();
    for (unsigned count = 1 + below(2); count > 0; --count) make_product();
    if (one_in(4)) use_products();
    const std::string top = fresh("top");
    const std::string done = fresh("done");
    const std::string carried = one_in(3) ? value("%f", "mov.f32", computed()) : "";
    const std::string i = value("%t", "mov.u32", 0);
    const std::string bound = one_in(2) ? "%n" : value("%t", "add.u32", "%n", "%lane");
    if (one_in(2)) emit("@{} bra {};", value("%p", "setp.eq.u32", bound, 7), done);
    emit("{}: {}", top, one_in(3) ? ".pragma \"nounroll\";" : "");
    emit("red.global.add.u32 [%out+4], {};", i);
    use_products();
    if (!carried.empty()) {
      emit("add.f32 {0}, {0}, {1};", sum(), carried);
      emit("mul.f32 {}, {}, {};", carried, computed(), factor());
    }
    if (depth == 0 && one_in(3)) stage(1);
    emit("add.u32 {0}, {0}, 1;", i);
    std::string more = value("%p", "setp.lt.u32", i, bound);
    if (const unsigned shape = below(3); shape != 0) {
      const std::string is_small = value("%p", "setp.ltu.f32", sum(), "0f4B000000");
      if (shape == 1) emit("@!{} bra {};", is_small, done);
      if (shape == 2) more = value("%p", "and.pred", more, is_small);
    }
    emit("@{} bra {}; {}:", more, top, done);
    if (depth == 0) return;
    use_products();
    products_.resize(known);
  }

  std::array<std::string, 3> sums_;
  std::vector<std::string> products_;
};

}  // namespace

Job random_reduction(uint64_t seed) { return ReductionGenerator(seed).generate(); }
Job random_products(uint64_t seed) { return ProductGenerator(seed).generate(); }

}  // namespace hkc::test
