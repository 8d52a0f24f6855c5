//! Finds out which of the tests' needs this machine meets.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

/// The name in `#[needs(..)]`, a shell command that succeeds where it is met, and the reason to show.
const NEEDS: &[(&str, &str, &str)] = &[
    ("libfabrics", r#"[ -n "$FABCHECK_LIBFABRIC_PREFIXES" ]"#, "FABCHECK_LIBFABRIC_PREFIXES (`make libfabrics`)"),
    ("hmem", r#"[ -n "$FABCHECK_HMEM_PREFIX" ]"#, "FABCHECK_HMEM_PREFIX, a libfabric with device memory"),
    ("shared", r#"[ -n "$FABCHECK_SHARED" ]"#, "FABCHECK_SHARED, a folder of other people's programs"),
    ("aarch64_programs", r#"[ -n "$FABCHECK_AGENTS" ]"#, "FABCHECK_AGENTS (`make agent`)"),
    ("aarch64_root", r#"[ -n "$FABCHECK_AARCH64_ROOT" ]"#, "FABCHECK_AARCH64_ROOT (`tests/fetch-aarch64-root`)"),
    ("mpis", r#"[ -n "$FABCHECK_MPIS" ]"#, "FABCHECK_MPIS (`make mpis`)"),
    ("pyverbs", "ls /usr/share/doc/rdma-core/tests/test_efa_srd.py.gz", "Debian's python3-pyverbs, with its tests"),
    ("perftest", "command -v ib_send_bw", "perftest"),
    ("valgrind", "command -v valgrind", "valgrind"),
    ("qemu", "[ -x /usr/bin/qemu-aarch64 ]", "qemu-user"),
    (
        "binfmt",
        "unshare -Urm mount -t binfmt_misc none /proc/sys/fs/binfmt_misc",
        "binfmt_misc in a user namespace (Linux 6.7)",
    ),
    (
        "slurm",
        "command -v munged && command -v slurmctld && command -v slurmd && command -v salloc",
        "Slurm (Debian: slurmctld slurmd slurm-client munge)",
    ),
    ("namespaces", "unshare --net --mount ip link add type veth", "the right to make network and mount namespaces"),
    (
        "own_network",
        "unshare --net ip link set lo up || unshare --net --map-current-user --keep-caps ip link set lo up",
        "a network namespace, as root or within a user namespace",
    ),
    ("root", r#"[ "$(id -u)" = 0 ]"#, "root"),
    ("other_account", "grep -v '^[^:]*:[^:]*:0:' /etc/passwd | grep 'sh$'", "an account besides root that has a shell"),
    ("terminal", "script -V", "util-linux's `script`, to give it a terminal"),
    ("system_1_17", "fi_info --version | grep 'libfabric: 1.17'", "fi_info, and libfabric 1.17 as the system's"),
    ("huge_pages", "[ -e /sys/kernel/mm/transparent_hugepage ]", "a kernel with transparent huge pages"),
    ("no_rdma", "[ ! -e /sys/class/infiniband ]", "a machine without RDMA devices"),
    (
        "no_system_hmem",
        "fi_info --version && ! fi_info --env | grep FI_HMEM_CUDA",
        "fi_info, and a system libfabric without device memory",
    ),
];

fn main() {
    let path = format!("{}:/usr/sbin:/sbin", env::var("PATH").unwrap_or_default());
    let mut table = Vec::new();
    for (name, command, reason) in NEEDS {
        let output = Command::new("sh").args(["-c", command]).env("PATH", &path).output().expect("sh runs");
        table.push((name, (!output.status.success()).then_some(reason)));
        for variable in command.split(['$', '"']).filter(|word| word.starts_with("FABCHECK_")) {
            println!("cargo::rerun-if-env-changed={variable}");
        }
    }
    // Look again for another user, and after a package has been installed.
    println!("cargo::rerun-if-env-changed=USER");
    if Path::new("/var/lib/dpkg/status").exists() {
        println!("cargo::rerun-if-changed=/var/lib/dpkg/status");
    }
    let out = env::var("OUT_DIR").expect("cargo sets OUT_DIR");
    fs::write(format!("{out}/needs.rs"), format!("&{table:?}")).expect("OUT_DIR is writable");
}
