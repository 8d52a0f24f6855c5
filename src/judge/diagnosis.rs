//! Finds the line of a program's output that explains its failure, and the cure for the usual faults of set-up.

use std::sync::LazyLock;

use regex::Regex;

use crate::base::process::Finished;

/// How far from the end of a stream an explanation is looked for.
const LAST_LINES: usize = 40;
const MOST_CHARS: usize = 400;

/// What the C library, libfabric, the loader and shells write when they name an error.
static NAMES_AN_ERROR: LazyLock<Regex> = LazyLock::new(|| {
    let signs = [
        "Cannot allocate memory|Invalid argument|Permission denied|Operation not permitted|Bad address",
        "Input/output error|No such file or directory|No such device|No space left|Too many open files",
        "Address already in use|Connection (refused|reset|timed out)|No route to host|Network is unreachable",
        r"ret=-\d+ |cq_readerr|Assertion .* failed|not found|error while loading shared libraries",
        r"is incompatible with|the fork\(\) system call",
    ];
    Regex::new(&signs.join("|")).expect("the pattern is valid")
});

/// The last line that names an error, or else the last line. A program that gives up often goes on to say only that.
pub fn explanation(finished: &Finished) -> Option<String> {
    let text = [&finished.stderr, &finished.stdout].map(|stream| stream.text());
    let text = text.iter().find(|text| !text.trim().is_empty())?;
    let lines = || text.lines().rev().map(str::trim).filter(|line| !line.is_empty()).take(LAST_LINES);
    // libfabric logs each provider and library that it tries in vain.
    let is_chatter = |line: &str| ["<info>", "<debug>", "<trace>"].iter().any(|level| line.contains(level));
    let line = lines().find(|line| NAMES_AN_ERROR.is_match(line) && !is_chatter(line)).or_else(|| lines().next())?;
    Some(line.chars().take(MOST_CHARS).collect())
}

/// Where a sign means what its cure says.
#[derive(PartialEq)]
enum On {
    Efa,
    Any,
}

pub const MEMLOCK_CURE: &str = "Put `* - memlock unlimited` in /etc/security/limits.conf and log in again. \
    A service such as slurmd needs LimitMEMLOCK=infinity, and Docker --ulimit memlock=-1.";

/// The first sign that is found decides, so the more exact ones come first.
const FAULTS: [(On, &str, &[&str]); 10] = [
    (
        On::Any,
        r"version `GLIBC_[\d.]+' not found",
        &["The program or its libfabric was built for a newer glibc than the host has. Build it on the host's system."],
    ),
    (
        On::Any,
        r"\bfi_\w+\W{0,3}: (command not found|not found|No such file or directory)",
        &["A fabtests program is missing. Install fabtests on both hosts, or give its folder with -p (--binpath)."],
    ),
    (
        On::Any,
        "usage of huge page is incompatible|fork support and huge pages is not",
        &["Huge pages and rdma-core's fork support exclude each other. Unset FI_EFA_USE_HUGE_PAGE and \
           RDMAV_HUGEPAGES_SAFE, or else FI_EFA_FORK_SAFE, RDMAV_FORK_SAFE and IBV_FORK_SAFE."],
    ),
    (
        On::Any,
        r"the fork\(\) system call",
        &["The program forked, which is not safe with registered memory before Linux 5.13. Set FI_EFA_FORK_SAFE=1."],
    ),
    (
        On::Any,
        r"CMA error 1\b|process_vm_(read|write)v.*not permitted",
        &["One process may not read another's memory. Set the sysctl kernel.yama.ptrace_scope to 0, give a \
           container SYS_PTRACE, or set FI_SHM_DISABLE_CMA=1."],
    ),
    (
        On::Efa,
        "Failed to register CUDA buffer|of CUDA memory: fi_mr_reg|p2p is required",
        &["The device cannot reach the GPU's memory. Load efa_nv_peermem (nvidia_peermem with an older driver), or \
           register by dma-buf, which needs NVIDIA's open kernel modules."],
    ),
    (
        On::Efa,
        r"ibv_create_ah failed(!| with EINVAL)|fi_av_insert(\(\))?: ",
        &["EFA refused the peer's address. The hosts must be in one availability zone, and P4d, P4de and DL1 \
           talk only to their own kind."],
    ),
    (
        On::Efa,
        r"Cannot allocate memory",
        &[
            "EFA's buffers are locked memory, of which `ulimit -l` may allow too little.",
            MEMLOCK_CURE,
            "If the host has run out of huge pages instead, set FI_EFA_USE_HUGE_PAGE=0.",
        ],
    ),
    (
        On::Efa,
        r"Unreachable remote|Unknown error \(15\)|provider errno: 15 |the first message did not cross the fabric",
        &["The hosts reach each other by TCP, but EFA's packets get no answer. Their security group must allow all \
           traffic from and to itself, inbound and outbound. `fabcheck doctor` shows a port that is down."],
    ),
    (
        On::Any,
        "cannot reach the server at ",
        &["The client must reach the server on any TCP port. Check the firewall or the security group, or set the \
           server's `fabric_address`."],
    ),
];

/// What to do about the fault of set-up that a failed program's `output` shows, if it shows one.
pub fn cure(output: &str, on_efa: bool) -> Option<String> {
    static SIGNS: LazyLock<[Regex; FAULTS.len()]> =
        LazyLock::new(|| FAULTS.map(|(_, sign, _)| Regex::new(sign).expect("the pattern is valid")));
    let mut faults = FAULTS.iter().zip(&*SIGNS).filter(|((on, ..), _)| on_efa || *on == On::Any);
    faults.find(|(_, sign)| sign.is_match(output)).map(|((.., cure), _)| cure.join(" "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_line_that_names_an_error_goes_before_the_last() {
        for (stderr, line) in [
            ("error: (-12) Cannot allocate memory\n\nIt will now abort.\n", "error: (-12) Cannot allocate memory"),
            ("one: Invalid argument\ntwo: Bad address\n", "two: Bad address"),
            ("libfabric:1:core<info> dlopen: No such file or directory\nit gave up\n", "it gave up"),
            (" \n", "from stdout"),
        ] {
            let finished = Finished { stderr: stderr.into(), stdout: "from stdout".into(), ..Finished::default() };
            assert_eq!(explanation(&finished).as_deref(), Some(line));
        }
    }

    #[test]
    fn each_usual_fault_has_its_own_cure() {
        for (output, cure_holds) in [
            ("fi_rdm: /lib64/libc.so.6: version `GLIBC_2.34' not found (required by fi_rdm)", "newer glibc"),
            ("timeout: failed to run command ‘fi_rdm’: No such file or directory", "Install fabtests"),
            ("bash: line 1: fi_rdm_bw: command not found", "Install fabtests"),
            ("The usage of huge page is incompatible with rdma-core's fork support.", "FI_EFA_USE_HUGE_PAGE"),
            ("to the fork() system call to create a child process.", "FI_EFA_FORK_SAFE=1"),
            ("libfabric:1:shm:ep_ctrl:smr_cma_loop():438<warn> CMA error 1", "ptrace_scope"),
            ("provider efa: 4096 bytes of CUDA memory: fi_mr_regattr: Bad address (14)", "efa_nv_peermem"),
            ("fi_av_insert: the provider refuses the peer's address", "availability zone"),
            ("fi_mr_regattr: Cannot allocate memory (12)", "limits.conf"),
            ("provider efa says: Unknown error (15)", "security group"),
            ("cannot reach the server at 10.0.0.1:5: timed out", "fabric_address"),
        ] {
            assert!(cure(output, true).unwrap().contains(cure_holds), "{output}");
        }
        assert_eq!(cure("Cannot allocate memory", false), None);
        assert_eq!(cure("CMA error 14", true), None);
    }
}
