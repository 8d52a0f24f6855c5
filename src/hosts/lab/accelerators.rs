//! A lab host's emulated accelerators: the vendor libraries' names, and the commands by which
//! libfabric's pytest suites ask a host what it has.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use crate::base::quote::shell_line;

/// The stand-in library refuses more.
const MAX_DEVICES: u32 = 64;
/// The stand-in library reports the same.
const CORES_PER_NEURON_DEVICE: u32 = 2;

const CUDA_LIBRARIES: &[&str] = &[
    "libcuda.so",
    "libcuda.so.1",
    "libcudart.so",
    "libcudart.so.11.0",
    "libcudart.so.12",
    "libcudart.so.13",
    "libnvidia-ml.so",
    "libnvidia-ml.so.1",
];
const GDRCOPY_LIBRARIES: &[&str] = &["libgdrapi.so", "libgdrapi.so.2"];
const NEURON_LIBRARIES: &[&str] = &["libnrt.so", "libnrt.so.1"];

/// Ways in which the suites spell a command that `PATH` does not decide, and the command meant.
/// They run `lsmod` in a login shell, whose profile may reset `PATH`.
const SPELLINGS: &[(&str, &str)] =
    &[("lsmod", "lsmod"), ("/usr/sbin/lsmod", "lsmod"), ("/opt/aws/neuron/bin/neuron-ls", "neuron-ls")];

/// What a lab host appears to have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Accelerators {
    pub cuda_devices: u32,
    /// Has no effect without a CUDA device.
    pub gdrcopy: bool,
    pub neuron_devices: u32,
}

impl Accelerators {
    fn has_gdrcopy(&self) -> bool {
        self.gdrcopy && self.cuda_devices > 0
    }
}

/// Fills `host_dir/lib` and `host_dir/bin`, and returns the variables that the host's programs
/// need besides having those folders on `LD_LIBRARY_PATH` and `PATH`.
///
/// `stand_in` is the built `fabcheck-hmem` library. It is not looked at if the host has no
/// accelerator. `host_dir` is absolute and plain, as the lab's folders are: bash expands `BASH_ENV`.
pub fn install(host_dir: &Path, stand_in: &Path, what: &Accelerators) -> io::Result<Vec<(String, String)>> {
    for (kind, count) in [("CUDA", what.cuda_devices), ("Neuron", what.neuron_devices)] {
        if count > MAX_DEVICES {
            let message = format!("{count} {kind} devices: a lab host has at most {MAX_DEVICES}");
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
    }
    link_libraries(&host_dir.join("lib"), stand_in, what)?;
    let bin = host_dir.join("bin");
    write_commands(&bin, what)?;

    let functions = host_dir.join("accelerators.bash");
    fs::write(&functions, bash_functions(&bin)).map_err(about(&functions))?;
    let variables = [
        ("FABCHECK_CUDA_DEVICES", what.cuda_devices.to_string()),
        ("FABCHECK_NEURON_DEVICES", what.neuron_devices.to_string()),
        ("BASH_ENV", functions.display().to_string()),
        // A top-level bash that sshd started reads ~/.bashrc in place of BASH_ENV.
        ("SHLVL", "1".to_owned()),
    ];
    Ok(variables.map(|(name, value)| (name.to_owned(), value)).into())
}

/// Links, not copies: the loader then keeps one instance, with one table of allocations.
fn link_libraries(lib: &Path, stand_in: &Path, what: &Accelerators) -> io::Result<()> {
    fs::create_dir_all(lib).map_err(about(lib))?;
    for (names, present) in [
        (CUDA_LIBRARIES, what.cuda_devices > 0),
        (GDRCOPY_LIBRARIES, what.has_gdrcopy()),
        (NEURON_LIBRARIES, what.neuron_devices > 0),
    ] {
        for link in names.iter().filter(|_| present).map(|name| lib.join(name)) {
            let target = stand_in.canonicalize().map_err(about(stand_in))?;
            symlink(target, &link).map_err(about(&link))?;
        }
    }
    Ok(())
}

/// Every host gets every command, so that the real machine's cannot answer for it.
fn write_commands(bin: &Path, what: &Accelerators) -> io::Result<()> {
    fs::create_dir_all(bin).map_err(about(bin))?;
    for (name, body) in [
        ("nvidia-smi", nvidia_smi(what.cuda_devices)),
        ("neuron-ls", neuron_ls(what.neuron_devices)),
        ("lsmod", lsmod(what)),
    ] {
        let path = bin.join(name);
        fs::write(&path, format!("#!/bin/sh\n{body}"))
            .and_then(|()| fs::set_permissions(&path, Permissions::from_mode(0o755)))
            .map_err(about(&path))?;
    }
    Ok(())
}

fn nvidia_smi(devices: u32) -> String {
    const NONE_FOUND: &str = "echo 'No devices were found'; exit 6";
    const BUS_QUERY: &str = "--query-gpu=pci.bus_id --format=csv,noheader";
    if devices == 0 {
        return format!("{NONE_FOUND}\n");
    }
    // A PCI domain of its own, so that a suite never finds this GPU in the real machine's tree.
    let bus_id = |n: u32| format!("0000FAB0:{:02X}:00.0", n + 1);
    let list = print(
        (0..devices).map(|n| format!("GPU {n}: fabcheck emulated GPU (UUID: GPU-00000000-0000-0000-0000-{n:012x})")),
    );
    let all_bus_ids = print((0..devices).map(bus_id));
    let each_bus_id: String =
        (0..devices).map(|n| format!("'{BUS_QUERY} --id {n}') echo {} ;;\n", bus_id(n))).collect();
    format!(
        "case \"$*\" in\n\
         '' | -L | --list-gpus) {list} ;;\n\
         '{BUS_QUERY}') {all_bus_ids} ;;\n\
         {each_bus_id}\
         '{BUS_QUERY} --id '*) {NONE_FOUND} ;;\n\
         *) echo 'the emulated nvidia-smi answers only -L and {BUS_QUERY} [--id N]' >&2; exit 2 ;;\n\
         esac\n"
    )
}

fn neuron_ls(devices: u32) -> String {
    if devices == 0 {
        return "echo 'no neuron device found' >&2; exit 1\n".to_owned();
    }
    let cores = |n| Vec::from_iter(n * CORES_PER_NEURON_DEVICE..(n + 1) * CORES_PER_NEURON_DEVICE);
    // Emulated cores can be shared, so no process is ever listed as holding one.
    let objects = Vec::from_iter((0..devices).map(|n| {
        format!(
            "{{\"neuron_device\": {n}, \"instance_type\": \"emulated\", \
             \"nc_count\": {CORES_PER_NEURON_DEVICE}, \"neuroncore_ids\": {:?}, \
             \"neuron_processes\": []}}",
            cores(n)
        )
    }));
    let json = print([format!("[{}]", objects.join(", "))]);
    let list = print((0..devices).map(|n| format!("emulated Neuron device {n}, cores {:?}", cores(n))));
    format!(
        "case \"$*\" in\n\
         '') {list} ;;\n\
         -j | --json-output) {json} ;;\n\
         *) echo 'the emulated neuron-ls takes only -j' >&2; exit 2 ;;\n\
         esac\n"
    )
}

fn lsmod(what: &Accelerators) -> String {
    let modules =
        [("gdrdrv", what.has_gdrcopy()), ("nvidia", what.cuda_devices > 0), ("neuron", what.neuron_devices > 0)];
    let header = format!("{:<19} {:>8}  Used by", "Module", "Size");
    let loaded = modules.iter().filter(|(_, loaded)| *loaded);
    let rows = loaded.map(|(name, _)| format!("{name:<19} {:>8}  0 (emulated)", 0));
    print([header].into_iter().chain(rows)) + "\n"
}

/// bash looks for a function before a file, even when the name has slashes.
fn bash_functions(bin: &Path) -> String {
    SPELLINGS
        .iter()
        .map(|(spelling, command)| {
            let command = shell_line([bin.join(command).to_string_lossy()]);
            format!("function {spelling} {{ {command} \"$@\"; }}\n")
        })
        .collect()
}

/// A shell command that prints these lines.
fn print(lines: impl IntoIterator<Item = String>) -> String {
    format!("printf '%s\\n' {}", shell_line(lines))
}

fn about(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

#[cfg(test)]
mod tests {
    use std::process::{Command, Stdio};

    use tempfile::TempDir;

    use super::*;

    const ALL: Accelerators = Accelerators { cuda_devices: 2, gdrcopy: true, neuron_devices: 2 };

    struct Host {
        dir: TempDir,
        variables: Vec<(String, String)>,
    }

    impl Host {
        fn new(what: Accelerators) -> Self {
            let dir = tempfile::tempdir().unwrap();
            fs::write(dir.path().join("stand-in"), "").unwrap();
            let variables = install(dir.path(), &dir.path().join("stand-in"), &what).unwrap();
            Self { dir, variables }
        }

        /// Runs a command as sshd would; gives its exit status and output.
        fn run(&self, command: &str) -> (i32, String) {
            let output = Command::new("/bin/bash")
                .args(["-c", command])
                .env_clear()
                .env("SSH_CLIENT", "127.0.0.1 1 22")
                .env("HOME", self.dir.path())
                .env("PATH", format!("{}/bin:/usr/bin:/bin", self.dir.path().display()))
                .envs(self.variables.clone())
                .stdin(Stdio::null())
                .output()
                .unwrap();
            (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
        }

        fn has(&self, library: &str) -> bool {
            self.dir.path().join("lib").join(library).exists()
        }
    }

    #[test]
    fn a_host_has_only_its_own_libraries() {
        for (cuda_devices, gdrcopy, neuron_devices, expected) in [
            (1, true, 1, [true, true, true]),
            (1, false, 0, [true, false, false]),
            (0, true, 1, [false, false, true]),
            (0, false, 0, [false, false, false]),
        ] {
            let what = Accelerators { cuda_devices, gdrcopy, neuron_devices };
            let host = Host::new(what);
            let found = ["libcuda.so.1", "libgdrapi.so", "libnrt.so.1"].map(|name| host.has(name));
            assert_eq!(found, expected, "{what:?}");
        }
    }

    #[test]
    fn nvidia_smi_describes_each_gpu() {
        let host = Host::new(ALL);
        let (status, list) = host.run("nvidia-smi -L");
        let names = Vec::from_iter(list.lines().map(|line| line.split(" (").next().unwrap()));
        assert_eq!(status, 0);
        assert_eq!(names, ["GPU 0: fabcheck emulated GPU", "GPU 1: fabcheck emulated GPU"]);
        let query = "nvidia-smi --query-gpu=pci.bus_id --format=csv,noheader --id";
        assert_eq!(host.run(&format!("{query} 1")), (0, "0000FAB0:02:00.0\n".into()));
        assert_eq!(host.run(&format!("{query} 2")).0, 6);
        assert_eq!(host.run("nvidia-smi topo -m"), (2, String::new()));
    }

    #[test]
    fn every_spelling_of_a_probe_is_answered() {
        let with = Host::new(ALL);
        let without = Host::new(Accelerators::default());
        let second_device = r#"{"neuron_device": 1, "instance_type": "emulated", "nc_count": 2, "neuroncore_ids": [2, 3], "neuron_processes": []}]"#;
        for (probe, sign, status_without) in [
            ("nvidia-smi -L", "GPU 0", 6),
            ("/usr/sbin/lsmod", "gdrdrv", 0),
            ("/bin/bash --login -c lsmod", "gdrdrv", 0),
            ("neuron-ls -j", second_device, 1),
            ("/opt/aws/neuron/bin/neuron-ls -j", second_device, 1),
        ] {
            let (status, output) = with.run(probe);
            assert!(status == 0 && output.contains(sign), "{probe}: {status} {output}");
            let (status, output) = without.run(probe);
            assert!(status == status_without && !output.contains(sign), "{probe}: {status} {output}");
        }
    }

    #[test]
    fn bad_requests_are_refused_with_the_cause() {
        let host = Host::new(Accelerators::default());
        let too_many = Accelerators { neuron_devices: 65, ..ALL };
        let error = install(host.dir.path(), &host.dir.path().join("stand-in"), &too_many).unwrap_err();
        assert_eq!(error.to_string(), "65 Neuron devices: a lab host has at most 64");
        let error = install(host.dir.path(), Path::new("/absent.so"), &ALL).unwrap_err();
        assert!(error.to_string().starts_with("/absent.so: "), "{error}");
    }
}
