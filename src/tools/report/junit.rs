//! A run as JUnit XML.

use std::path::Path;
use std::time::Duration;

use indexmap::IndexMap;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestRerun, TestSuite};

use super::{details, log_tail, save, went_wrong};
use crate::base::error::{Error, Result, Status};
use crate::store::record::{CaseRecord, Run, Verdict};

/// How much of the end of each log goes with a case that went wrong.
const LOG_BYTES: usize = 16 << 10;

/// `dir` is the run's folder.
pub fn write(run: &Run, dir: &Path, file: &Path) -> Result<()> {
    let mut suites = IndexMap::new();
    for case in &run.cases {
        let suite = suites.entry(case.suite.as_str()).or_insert_with(|| TestSuite::new(xml(&case.suite)));
        suite.add_test_case(test_case(case, dir));
    }
    // A CI server sees only this file, and must not take half a run, or only skips, for a green one.
    let tally = run.tally();
    let fault = if tally.not_run > 0 {
        let cause = format!("the run was cut short: {} of {} cases did not run", tally.not_run, run.planned);
        Some(("the run is complete", cause))
    } else if !run.complete {
        Some(("the run is complete", "the run was cut short".to_owned()))
    } else {
        // An empty shard is no error, since the merged run gives the verdict.
        let empty_shard = run.shard.is_some() && run.planned == 0;
        (tally.status() == Status::NothingRan && !empty_shard)
            .then(|| ("something was checked", "no case passed or failed, so nothing was checked".to_owned()))
    };
    let fault = fault.map(|(name, cause)| (name.to_owned(), cause, NonSuccessKind::Error));
    let unfit = run.unfit.iter().map(|pair| {
        (format!("{} can run {}", pair.hosts.arrow(), pair.case), pair.to_string(), NonSuccessKind::Failure)
    });
    for (name, cause, kind) in fault.into_iter().chain(unfit) {
        let mut status = TestCaseStatus::non_success(kind);
        status.set_message(xml(&cause));
        suites
            .entry("fabcheck")
            .or_insert_with(|| TestSuite::new("fabcheck"))
            .add_test_case(TestCase::new(xml(&name), status));
    }
    let mut report = Report::new(if run.emulated { "fabcheck (emulated device)" } else { "fabcheck" });
    for mut suite in suites.into_values() {
        suite.add_property(("emulated", run.emulated.to_string().as_str()));
        report.add_test_suite(suite);
    }
    let text = report.to_string().map_err(|e| Error::Harness(format!("cannot make JUnit XML: {e}")))?;
    save(file, &text)
}

/// Leaves out the two characters that XML forbids besides the control ones.
fn xml(text: &str) -> String {
    crate::base::quote::printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

fn test_case(case: &CaseRecord, dir: &Path) -> TestCase {
    let mut status = match case.verdict {
        Verdict::Pass => TestCaseStatus::success(),
        Verdict::Fail => TestCaseStatus::non_success(NonSuccessKind::Failure),
        Verdict::Error => TestCaseStatus::non_success(NonSuccessKind::Error),
        Verdict::Skip => TestCaseStatus::skipped(),
    };
    let details = xml(&details(case, dir).join("\n"));
    status.set_message(xml(case.reason.as_deref().unwrap_or_default())).set_description(details.clone());
    for reason in case.retried.iter().filter(|_| case.verdict != Verdict::Skip) {
        let mut rerun = TestRerun::new(NonSuccessKind::Failure);
        rerun.set_message(xml(reason));
        status.add_rerun(rerun);
    }
    let mut output = format!("{}\n{details}\n", xml(&case.setting()));
    for (side, program) in case.started().filter(|_| went_wrong(case)) {
        output += &xml(&format!("\n{side}: {}\n{}", program.command, log_tail(program, dir, LOG_BYTES)));
    }
    let mut test = TestCase::new(xml(&case.name), status);
    let class = Path::new(&case.suite).file_stem().unwrap_or_default().to_string_lossy();
    test.set_classname(xml(&class)).set_time(Duration::try_from_secs_f64(case.seconds).unwrap_or_default());
    test.set_assertions(case.assertions.len())
        .set_system_out(output)
        .add_property(("emulated", case.emulated.to_string().as_str()));
    test
}
