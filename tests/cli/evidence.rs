//! A failure brings its evidence with no second run, and the flags for hunting one down.

use fabcheck_needs::needs;

use crate::common::{Said, Sandbox, case};

/// Builds `p` in the sandbox, and gives a case that runs it.
fn program(sandbox: &Sandbox, source: &str, flags: &[&str]) -> String {
    sandbox.write("p.c", source);
    Said::from(sandbox.program("cc").args(["-g", "p.c", "-o", "p"]).args(flags).output().unwrap()).expect(0, &[]);
    format!("client_command: [{}]", sandbox.path("p").display())
}

const CULPRIT: &str = "int culprit(volatile int *at) { return *at; }\nint main(void) { return culprit(0); }";

#[test]
fn a_crash_is_named_with_its_stack_although_a_librarys_handler_hides_it() {
    let sandbox = Sandbox::new();
    let hider = "#include <signal.h>\n#include <unistd.h>\nstatic void hide(int signal) { _exit(1); }\n\
                 __attribute__((constructor)) static void start(void) { signal(SIGSEGV, hide); }";
    program(&sandbox, hider, &["-shared", "-fPIC"]);
    std::fs::rename(sandbox.path("p"), sandbox.path("libhider.so")).unwrap();
    let keys = program(&sandbox, CULPRIT, &["-Wl,--no-as-needed", sandbox.path("libhider.so").to_str().unwrap()]);
    let said = sandbox.run_suite(&case(&format!("{keys}\nxfail: It exits with 1")), &[]);
    said.expect(1, &["exited with status 1 after p got SIGSEGV", "SIGSEGV:\n    culprit at p.c:1\n    main at p.c:2"]);
    assert_eq!(sandbox.json("out/run.json")["cases"][0]["cause"], "crash");
}

#[test]
fn a_timeout_shows_where_each_side_was() {
    let sandbox = Sandbox::new();
    let source = "#include <unistd.h>\n#include <pthread.h>\nvoid *stuck(void *_) { for (;;) pause(); }\n\
                  int main(void) { pthread_t other; pthread_create(&other, 0, stuck, 0); return pthread_join(other, 0); }";
    let keys = program(&sandbox, source, &["-pthread"]).replace("client_", "");
    let said = sandbox.run_suite(&case(&keys), &["--timeout", "3s"]);
    said.expect(
        1,
        &["On the server on a: Stack of p", "On the client on b: Stack of p", "stuck at p.c:3", "main at p.c:4"],
    );
    sandbox.assert_nothing_left();
}

#[test]
fn a_sanitizers_report_fails_the_case_whatever_the_status() {
    let overflow =
        "#include <stdlib.h>\n#include <string.h>\nint main(int n, char **_) { memset(malloc(16), 0, 31 + n); }";
    let shift = "int main(int n, char **_) { volatile int x = 1 << 31 + n; }";
    for (source, sanitizer, reason) in
        [(overflow, "address", "heap-buffer-overflow"), (shift, "undefined", "runtime error: shift")]
    {
        let sandbox = Sandbox::new();
        let keys = program(&sandbox, source, &["-w", &format!("-fsanitize={sanitizer}")]);
        sandbox.run_suite(&case(&keys), &["--retries", "2"]).expect(1, &[]);
        let record = &sandbox.json("out/run.json")["cases"][0];
        assert!(record["reason"].as_str().unwrap().contains(reason) && record["cause"] == "crash", "{record}");
    }
}

#[needs(valgrind)]
#[test]
fn valgrind_wraps_one_side_and_finds_only_the_programs_errors() {
    let sandbox = Sandbox::new();
    let keys =
        program(&sandbox, "#include <stdlib.h>\nint main(void) { ((volatile char *)malloc(1))[1] = 0; }", &["-w"]);
    sandbox.run_suite(&case(&keys), &["--server-wrap", "valgrind -q"]).expect(0, &[]);
    let said = sandbox.run_suite(&case(&keys), &["--client-wrap", "valgrind -q"]);
    said.expect(1, &["Invalid write of size 1", "--client-wrap 'valgrind -q'"]);
}

#[test]
fn a_wrapper_covers_workloads_and_scenarios() {
    let sandbox = Sandbox::new();
    let suite = "defaults: {provider: shm}\ncases:\n- {name: w, workload: {kind: tagged-bw, size: 64, iterations: 1}}\n\
                 - {name: s, scenario: {steps: [b recv, a send]}}";
    let wrap = format!(r#"sh -c 'echo "$1" >>{}; exec "$0" "$@"'"#, sandbox.path("seen").display());
    sandbox.run_suite(suite, &["--wrap", &wrap]).expect(0, &["2 passed"]);
    assert_eq!(sandbox.read("seen"), "tagged-bw\ntagged-bw\nscenario\nscenario\n");
    sandbox.run_suite(suite, &["--wrap", "no-such-tool", "-k", "w"]).expect(3, &["`no-such-tool` was not found"]);
    sandbox.run_suite(suite, &["--wrap", "sh '"]).expect(2, &["a quote is not closed"]);
}

#[test]
fn a_repeated_case_must_pass_every_time() {
    let sandbox = Sandbox::new();
    let suite = case(&format!(
        "client_command: [sh, -c, 'echo >>$0; test $(wc -l <$0) != 5', {}]",
        sandbox.path("n").display()
    ));
    sandbox.run_suite(&suite, &["--repeat", "2"]).expect(0, &["1 passed"]);
    sandbox.run_suite(&suite, &["--repeat", "9"]).expect(1, &["This was run 3 of 9", "--repeat 9"]);
    assert_eq!(sandbox.read("n").len(), 5);
}

#[test]
fn fail_fast_starts_nothing_after_a_failure() {
    let suite = "cases: [{name: a, client_command: ['true']}, {name: b, client_command: ['false']}, {name: c, client_command: ['true']}]";
    Sandbox::new().run_suite(suite, &["--fail-fast"]).expect(1, &["1 passed, 1 failed, 1 not run"]);
}

#[test]
fn bisect_gives_the_statuses_that_git_wants() {
    let sandbox = Sandbox::new();
    for (command, status) in [("'true'", 0), ("'false'", 1), ("no-such-program", 125), ("sh, -c, exit 61", 125)] {
        sandbox.run_suite(&case(&format!("client_command: [{command}]")), &["--bisect"]).expect(status, &[]);
    }
}
