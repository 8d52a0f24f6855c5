//! `scripts/check_skips.py`, with which CI refuses a skip that `.ci/allowed-skips` does not list.

use crate::common::{Said, Sandbox, project};

fn check(cargo_lines: &str, ignored: usize, pytest_reason: &str) -> Said {
    let sandbox = Sandbox::new();
    sandbox
        .write("cargo", format!("{cargo_lines}\ntest result: ok. 1 passed; 0 failed; {ignored} ignored; 0 measured"));
    sandbox.write("junit", format!("<a><testcase name='py'><skipped message='{pytest_reason}'/></testcase></a>"));
    let mut command = sandbox.program("/usr/bin/python3");
    command.args(["scripts/check_skips.py", ".ci/allowed-skips"].map(project)).args(["cargo", "junit"]);
    command.output().unwrap().into()
}

#[test]
fn only_listed_reasons_are_allowed() {
    let listed = "needs FABCHECK_SHARED";
    check("test a ... ignored, needs FABCHECK_HMEM_PREFIX, a build", 1, listed)
        .expect(0, &["allowed skip: a:", ".py:"]);
    check("test a ... ok", 0, "no chromium").expect(1, &["NOT ALLOWED", "py: no chromium"]);
    check("test a ... ignored", 1, listed).expect(1, &["NOT ALLOWED: a: no reason given"]);
    check("test a ... ignored, needs FABCHECK_SHARED; needs root", 1, listed).expect(1, &["NOT ALLOWED: a:"]);
    check("test a ... ok", 1, listed).expect(1, &["counted 1 ignored tests, but its output names 0"]);
}
