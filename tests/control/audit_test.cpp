// The report on prepared records, and the collection against a stand-in for CUPTI. No GPU's CUPTI is tested.
#include <sstream>

#include "src/audit/report.h"
#include "tests/control/subject.h"

namespace hkc::test {
namespace {

using audit::KernelReport;
using audit::Report;
using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

// Written with '|' for a tab. The GPU holds 2 x 8 CTAs of 256 threads.
Report report_on(const Words& journals) {
  Report report;
  for (std::string text : journals) {
    std::ranges::replace(text, '|', '\t');
    std::istringstream journal("cupti\tlibcupti.so.13\ngpu\t2\t2048\t32\n" + text);
    report.add_journal(journal);
  }
  return report;
}

std::string figures(const KernelReport& kernel) {
  return fmt::format("{} {} x{} total {} longest {} wait {} unseen {}", kernel.name, kernel.freeze,
                     kernel.launches, kernel.total_ns, kernel.longest_ns, kernel.wait_ns, kernel.unseen);
}

Words rows(const Report& report) {
  Words all;
  for (const KernelReport& kernel : report.kernels) all.push_back(figures(kernel));
  return all;
}

TEST(AuditReport, TheWaitDependsOnHowAKernelFreezes) {
  const Report report = report_on({R"(plan|a_hkc_run|inflight|stops in each of its long loops (tier T)
plan|b_hkc_run|cta|uses %smid
plan|c_hkc_run|drain|a loop may wait for another CTA
plan|d|original|it has no PTX
plan|e_hkc_run|inflight|stops in 1 of its 2 long loops (tier T); one has no site
ran|a_hkc_run|1|1000|10000|16|256|0
ran|b_hkc_run|1|10000|18000|49|256|0
ran|c_hkc_run|1|18000|21000|160|256|0
ran|d|21000|21000|22000|1|32|0
ran|d|21010|22000|23000|1|32|0
ran|d|0|23000|23500|1|32|0
ran|e_hkc_run|1|30000|30600|32|256|0
ran|d|40000|40100|40200|1|32|7
ran|d|0|40300|40400|1|32|7
launched|a_hkc_run|1
launched|b_hkc_run|1
launched|c_hkc_run|1
launched|d|3
launched|e_hkc_run|1
end
)"});
  EXPECT_THAT(rows(report), ElementsAre("a inflight x1 total 9000 longest 9000 wait 0 unseen 0",
                                        "b cta x1 total 8000 longest 8000 wait 2000 unseen 0",
                                        "c drain x1 total 3000 longest 3000 wait 3000 unseen 0",
                                        "d drain x3 total 2500 longest 1000 wait 1990 unseen 0",
                                        "e inflight x1 total 600 longest 600 wait 300 unseen 0",
                                        "d drain x2 total 200 longest 100 wait 400 unseen 0"));
  EXPECT_EQ(report.worst()->name, "c");
  EXPECT_THAT(report.gaps, IsEmpty());
}

TEST(AuditReport, CountsWhatGotPastTheHooksInEachProcess) {
  const std::string journal = R"(plan|a|original|it has no PTX
ran|a|0|10|20|1|1|0
ran|a|0|20|30|1|1|0
ran|b|0|30|35|1|1|0
hooked|4096|8192
allocated|4096|100
allocated|8192|100
allocated|12288|100
launched|a|1
end
)";
  const Report report = report_on({journal, journal});
  EXPECT_THAT(rows(report), ElementsAre("a drain x4 total 40 longest 10 wait 10 unseen 2",
                                        "b drain x2 total 10 longest 5 wait 5 unseen 2"));
  EXPECT_EQ(report.unseen_allocations, 2U);
  EXPECT_EQ(report.unseen_bytes, 200U);
  // A launch whose kernel the hooks could not name did not get past them.
  EXPECT_EQ(report_on({"plan||original|\nran|b|0|1|2|1|1|0\nlaunched||1\nend\n"}).unseen_launches(), 0U);
}

TEST(AuditReport, ClaimsNothingFromRecordsThatAreCutShort) {
  const Report report =
      report_on({"allocated|4096|1\nran|a|0|1|2|1|1|0\nran|a|0|0|0|1|1|0\ndropped|5\nran|a|0"});
  EXPECT_EQ(report.unseen_launches() + report.unseen_allocations, 0U);
  EXPECT_THAT(report.gaps,
              ElementsAre(HasSubstr("without calling exit"), HasSubstr("dropped 5"), HasSubstr("no times")));
  EXPECT_THAT(report_on({"plan|a|original|\nlaunched|a|1\nend\n"}).gaps, ElementsAre(HasSubstr("saw none")));
  for (const char* line : {"frob\n", "ran|a|1\n", "dropped|-1\n"})
    EXPECT_FALSE(attempt([&] { report_on({line}); }));
}

Outcome audit_probe(Words flags) {
  const TempDir folder;
  flags.insert(flags.begin(), {"audit", "--softgpu"});
  flags.insert(flags.end(), {"--", "sh", "-c", R"(printf 'launch tier_t 1 0\nfinish\n' | exec "$0")",
                             built("libexec/hkc/hkc-probe")});
  const Outcome outcome = hkc(flags, {{"HKC_INTERVAL", "0.01s"}, {"HKC_CACHE", "off"}}, folder.path());
  EXPECT_EQ(count_lines(outcome.out, "probe: ok"), 2U) << outcome.out << outcome.err;
  EXPECT_THAT(outcome.err, testing::Not(HasSubstr("hkc: checkpoint")));
  return outcome;
}

TEST(Audit, WithoutCuptiItTimesByEvents) {
  const Outcome outcome = audit_probe({"--cupti", "/nowhere"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.out, ContainsRegex("s +2 +[0-9.]+ m?s +- +inflight tier_t\n +stops in each"));
  EXPECT_THAT(outcome.out, HasSubstr("incomplete: can't load CUPTI"));
  EXPECT_THAT(hkc({"audit", "true"}).out, HasSubstr("no process initialised CUDA"));
}

TEST(Audit, RefusesCheckpoints) {
  const TempDir folder;
  Child audited(
      {{built("bin/hkc"), "audit", "--softgpu", built("programs/control_subject")}, {}, folder.path()});
  audited.write_input("cuda\n");
  audited.await_out("cuda: 0");
  EXPECT_THAT(hkc({"checkpoint", std::to_string(audited.pid())}).err, HasSubstr("this run is an audit"));
  audited.close_input();
  EXPECT_EQ(audited.wait().status, 0);
}

#if __has_include(<cupti_activity.h>)
TEST(Audit, ReadsCuptisRecords) {
  const Outcome outcome = audit_probe({"--cupti", built("programs/libprepared_cupti.so")});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.out, ContainsRegex("6.0 ms +2 +3.0 ms +- +inflight tier_t\n"));
  EXPECT_THAT(outcome.out, HasSubstr("worst wait: about 4.0 ms, for stray()\n"
                                     "past the hooks: 1 launches, 1 allocations (2.0 KiB)\n"));
}
#endif

}  // namespace
}  // namespace hkc::test
