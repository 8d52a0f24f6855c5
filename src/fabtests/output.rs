//! What the exit statuses and the messages of fabtests mean. A program exits with the errno that stopped it.

use std::sync::LazyLock;

use regex::Regex;

/// ENODATA and ENOSYS, by which fabtests and the built-in workloads say "not supported here".
pub const UNSUPPORTED: [i32; 2] = [61, 38];
/// EPIPE, ECONNABORTED, ECONNRESET, ENOTCONN and ECONNREFUSED: the other side has gone.
pub const PEER_GONE: [i32; 5] = [32, 103, 104, 107, 111];
/// The status of timeout(1), which the suites wrap around each program.
pub const TIMED_OUT: i32 = 124;

/// The line in which a program reports a wrong byte.
pub fn wrong_data(output: &str) -> Option<&str> {
    output.lines().find(|line| line.contains("Data check error") || line.contains("content is corrupted"))
}

/// The line in which a program reports that a transfer was refused as unsupported. By then it has asked
/// `fi_getinfo` for what it needs, and has been promised it.
pub fn refused_transfer(output: &str) -> Option<&str> {
    static LINE: LazyLock<Regex> = LazyLock::new(|| {
        let calls =
            "transmit|receive|inject|ft_(post_)?[tr]x|fi_t?(send|recv|inject|read|write)|fi_(fetch_|compare_)?atomic";
        Regex::new(&format!(r"(?m)^({calls})\w*\(\): .*ret=-(38|61) .*$")).expect("the pattern is valid")
    });
    LINE.find(output).map(|found| found.as_str())
}

#[test]
fn a_refused_transfer_is_told_from_a_refused_set_up() {
    let line = |call: &str| format!("start\n{call}(): common/shared.c:21, ret=-38 (Function not implemented)\n");
    for (call, refused) in [("transmit", true), ("fi_writedata", true), ("fi_getinfo", false), ("fi_cntr_open", false)]
    {
        assert_eq!(refused_transfer(&line(call)).is_some(), refused, "{call}");
    }
}
