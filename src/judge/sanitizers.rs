//! Finds the reports of sanitizers and of valgrind in a program's output. Some leave its status at 0.

use std::sync::LazyLock;

use regex::Regex;

/// How many of a report's lines are shown with a failure.
const SHOWN_LINES: usize = 10;

pub struct Report<'a> {
    /// The line that says best what is wrong.
    pub summary: &'a str,
    /// How it starts, which is with a stack.
    pub opening: String,
}

pub fn report(output: &str) -> Option<Report<'_>> {
    static START: LazyLock<Regex> = LazyLock::new(|| {
        let sanitizer = r"(?:==[0-9]+== ?)?(?:ERROR|WARNING): ([A-Za-z]+Sanitizer: .*)";
        let undefined = r"([^ \n]+:[0-9]+:[0-9]+: runtime error: .*)";
        let valgrind = r"==[0-9]+== ((?:Invalid (?:read|write|free)|Conditional jump or move|Use of uninitialised|Syscall param|Mismatched free|Source and destination overlap).*)";
        Regex::new(&format!("(?m)^(?:{sanitizer}|{undefined}|{valgrind})")).expect("the pattern is valid")
    });
    // Most output has none, and then the pattern need not be compiled.
    if !["Sanitizer: ", "runtime error: ", "== "].iter().any(|mark| output.contains(mark)) {
        return None;
    }
    let found = START.captures(output)?;
    let lines = output[found.get(0)?.start()..].lines();
    let summary = found.get(1).and(lines.clone().find_map(|line| line.strip_prefix("SUMMARY: ")));
    let summary = summary.or_else(|| Some(found.iter().skip(1).flatten().next()?.as_str()))?;
    Some(Report { summary, opening: lines.take(SHOWN_LINES).map(|line| format!("{line:.200}\n")).collect() })
}

#[test]
fn a_report_is_told_from_talk_of_one() {
    let summary = |output| report(output).map(|report| report.summary);
    let asan = "==7==ERROR: AddressSanitizer: heap-use-after-free on address\nSUMMARY: AddressSanitizer: in f\n";
    assert_eq!(summary(asan), Some("AddressSanitizer: in f"));
    assert_eq!(
        summary("ok\nWARNING: ThreadSanitizer: data race (pid=7)\n"),
        Some("ThreadSanitizer: data race (pid=7)")
    );
    assert_eq!(summary("a.c:1:2: runtime error: shift\n"), Some("a.c:1:2: runtime error: shift"));
    assert_eq!(summary("==7== Invalid read of size 4\n"), Some("Invalid read of size 4"));
    assert_eq!(
        summary("==7== ERROR SUMMARY: 0 errors\nbuilt with AddressSanitizer: yes\nno runtime error: good"),
        None
    );
}
