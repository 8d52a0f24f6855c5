//! The device as a verbs program sees it.
//!
//! The device reads its environment once, so each test's body runs in a process of its own, on a
//! host with two devices.

mod counters;
mod endpoint;
mod faults;
mod rings;
mod strictness;
#[allow(dead_code)]
#[path = "../../../../src/hosts/lab/sysfs.rs"]
mod sysfs;
mod tools;
mod transfers;

use std::path::{Path, PathBuf};
use std::process::{Command, Output};

const MODEL: sysfs::DeviceModel =
    sysfs::DeviceModel { devices: 2, pci_device: 0xefa2, rdma_read: true, rdma_write: true };

fn root() -> PathBuf {
    std::env::var_os("FABCHECK_DEVICE_SYSFS").unwrap().into()
}

fn counter(root: &Path, device: usize, name: &str) -> u64 {
    let path = format!("class/infiniband/rdmap{}s0/ports/1/hw_counters/{name}", 16 + device);
    std::fs::read_to_string(root.join(path)).unwrap().trim().parse().unwrap()
}

fn in_lab(faults: &str, body: fn()) {
    in_lab_then(faults, body, |_, _| {});
}

/// `after` gets the sysfs root and the output, once the body's process has ended.
fn in_lab_then(faults: &str, body: fn(), after: fn(&Path, Output)) {
    if std::env::var_os("FABCHECK_DEVICE_TEST_BODY").is_some() {
        return body();
    }
    let dir = tempfile::tempdir().unwrap();
    // Longer than a socket's address, and than the path that an `ibv_device` holds.
    let root = dir.path().join("long".repeat(62));
    sysfs::write_tree(&root, 0, &MODEL).unwrap();
    let output = Command::new(std::env::current_exe().unwrap())
        .args([std::thread::current().name().unwrap(), "--exact", "--nocapture"])
        .env("FABCHECK_DEVICE_TEST_BODY", "1")
        .env("FABCHECK_DEVICE_SYSFS", &root)
        .env("FABCHECK_DEVICE_FABRIC", root.join("fabric"))
        .env("FABCHECK_DEVICE_FAULTS", faults)
        .env("FABCHECK_DEVICE_TRACE", root.join("trace"))
        .env("FABCHECK_DEVICE_TRACE_LIMIT", "3")
        .output()
        .unwrap();
    eprint!("{}", String::from_utf8_lossy(&output.stderr));
    assert!(String::from_utf8_lossy(&output.stdout).contains("running 1 test"));
    assert!(output.status.success(), "the body ended with {}", output.status);
    after(&root, output);
}

/// Runs `body` in a child process, and returns its id.
fn fork(body: impl FnOnce()) -> libc::pid_t {
    // SAFETY: the only other threads are the device's, which handles `fork`, and an idle harness.
    match unsafe { libc::fork() } {
        0 => {
            let failed = std::panic::catch_unwind(std::panic::AssertUnwindSafe(body)).is_err();
            std::process::exit(failed.into())
        }
        // As a pid, -1 would have `kill` reach every process of the user.
        -1 => panic!("cannot fork: {}", std::io::Error::last_os_error()),
        child => child,
    }
}

/// A child's wait status, which is zero if it exited with success.
fn wait(child: libc::pid_t) -> i32 {
    let mut status = -1;
    // SAFETY: `status` is a valid place for the result.
    unsafe { libc::waitpid(child, &mut status, 0) };
    status
}

fn kill(process: libc::pid_t) {
    // SAFETY: the call takes no pointer.
    unsafe { libc::kill(process, libc::SIGKILL) };
}

fn eventually(mut holds: impl FnMut() -> bool) {
    let end = crate::os::now() + std::time::Duration::from_secs(120);
    while !holds() {
        assert!(crate::os::now() < end, "waited in vain");
        std::thread::sleep(std::time::Duration::from_micros(200));
    }
}
