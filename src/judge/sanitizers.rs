//! Finds the reports of sanitizers and of valgrind in a program's output. Some leave its status at 0.

use std::sync::LazyLock;

use regex::Regex;

/// How many of a report's lines are shown with a failure.
const SHOWN_LINES: usize = 10;

pub struct Report {
    /// The line that says best what is wrong.
    pub summary: String,
    /// How it starts, which is with a stack.
    pub opening: String,
}

pub fn report(output: &str) -> Option<Report> {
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
    let caller = summary.contains(" in __interceptor_").then(|| lines.clone().find_map(own_frame)).flatten();
    let summary = caller.map_or(summary.to_owned(), |caller| format!("{summary}, called by {caller}"));
    Some(Report { summary, opening: lines.take(SHOWN_LINES).map(|line| format!("{line:.200}\n")).collect() })
}

/// The function and place in a line of a stack, unless it is the sanitizer's stand-in for one such as `memcpy`.
fn own_frame(line: &str) -> Option<&str> {
    let (_, frame) = line.trim_start().strip_prefix('#')?.split_once(" in ")?;
    (!frame.starts_with("__interceptor_")).then_some(frame)
}

#[test]
fn a_fault_in_a_function_of_the_c_library_names_its_caller() {
    let output = "==7==ERROR: AddressSanitizer: x\n  #0 0x1 in __interceptor_memcpy i.inc:8\n  #1 0x2 in post ep.c:5\n\
                  SUMMARY: AddressSanitizer: x i.inc:8 in __interceptor_memcpy\n";
    assert!(report(output).unwrap().summary.ends_with("in __interceptor_memcpy, called by post ep.c:5"));
}

#[test]
fn a_report_is_told_from_talk_of_one() {
    let summary = |output| report(output).map(|report| report.summary);
    let asan = "==7==ERROR: AddressSanitizer: heap-use-after-free on address\nSUMMARY: AddressSanitizer: in f\n";
    assert_eq!(summary(asan).as_deref(), Some("AddressSanitizer: in f"));
    assert_eq!(
        summary("ok\nWARNING: ThreadSanitizer: data race (pid=7)\n").as_deref(),
        Some("ThreadSanitizer: data race (pid=7)")
    );
    assert_eq!(summary("a.c:1:2: runtime error: shift\n").as_deref(), Some("a.c:1:2: runtime error: shift"));
    assert_eq!(summary("==7== Invalid read of size 4\n").as_deref(), Some("Invalid read of size 4"));
    assert_eq!(
        summary("==7== ERROR SUMMARY: 0 errors\nbuilt with AddressSanitizer: yes\nno runtime error: good").as_deref(),
        None
    );
}
