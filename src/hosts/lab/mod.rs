//! The lab: real sshd processes on loopback, each a host with its own software EFA device.
//!
//! The engine knows nothing of it. All that the lab gives the engine is a hosts file.

pub mod accelerators;
mod files;
mod sshd;
pub mod standing;
pub mod sysfs;

use std::fs;
use std::io;
use std::net::Ipv4Addr;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use self::accelerators::Accelerators;
use self::sshd::Sshd;
use self::sysfs::DeviceModel;
use crate::base::cancel::Cancel;
use crate::base::error::{Error, Result};
use crate::base::payload;
use crate::hosts;
use crate::spec::env::Env;
use crate::spec::faults::{self, Faults};
use crate::spec::hosts::{Hosts, Site};
use crate::spec::lab::LabOptions;
use crate::spec::profiles::{self, Profile};

pub const MAX_HOSTS: usize = 250;

/// What one lab host has.
#[derive(Debug, Clone)]
pub struct HostModel {
    pub instance_type: Option<String>,
    pub device: DeviceModel,
    pub accelerators: Accelerators,
}

impl Default for HostModel {
    /// A host that can do everything.
    fn default() -> Self {
        Self {
            instance_type: None,
            device: DeviceModel { devices: 1, pci_device: 0xefa2, rdma_read: true, rdma_write: true },
            accelerators: Accelerators { cuda_devices: 2, gdrcopy: true, neuron_devices: 2 },
        }
    }
}

impl From<&Profile> for HostModel {
    /// All but the architecture, which stays this machine's.
    fn from(profile: &Profile) -> Self {
        let Profile { efa_devices: devices, pci_device, rdma_read, rdma_write, gpus, neuron_devices, .. } = *profile;
        Self {
            instance_type: Some(profile.name.clone()),
            device: DeviceModel { devices, pci_device, rdma_read, rdma_write },
            accelerators: Accelerators { cuda_devices: gpus, gdrcopy: true, neuron_devices },
        }
    }
}

/// Every host's model, pair by pair.
fn models(options: &LabOptions) -> Result<Vec<HostModel>> {
    let mut kinds = indexmap::IndexMap::new();
    for name in &options.instance_types {
        let profile = profiles::require(name)?;
        kinds.insert(profile.name.as_str(), HostModel::from(profile));
    }
    let kinds = if kinds.is_empty() { vec![HostModel::default()] } else { kinds.into_values().collect() };
    Ok(kinds.into_iter().flat_map(|model| std::iter::repeat_n(model, usize::from(options.pairs) * 2)).collect())
}

/// Dropping it removes it, and so does the death of this process.
pub struct Lab {
    hosts: Vec<LabHost>,
    sweeper: Option<Child>,
    state: TempDir,
}

struct LabHost {
    name: String,
    address: Ipv4Addr,
    dir: PathBuf,
    model: HostModel,
    sshd: Sshd,
}

impl Lab {
    pub fn start(options: &LabOptions, cancel: &Cancel) -> Result<Self> {
        Self::launch(options, true, cancel)
    }

    /// A lab that is `tied` ends with this process.
    fn launch(options: &LabOptions, tied: bool, cancel: &Cancel) -> Result<Self> {
        let models = models(options)?;
        if !(2..=MAX_HOSTS).contains(&models.len()) {
            return Err(Error::usage(format!("a lab has from 1 to {} pairs, not {}", MAX_HOSTS / 2, models.len() / 2)));
        }
        let failed = |e: io::Error| Error::Harness(format!("the lab did not start: {e}"));
        let mut lab = Self { hosts: Vec::new(), sweeper: None, state: state_dir().map_err(failed)? };
        let state = lab.state.path().to_owned();
        lab.sweeper = tied.then(|| sweeper(&state)).transpose().map_err(failed)?;
        let mut shared = [payload::AGENT, payload::DEVICE, payload::HMEM].into_iter();
        shared.try_for_each(|payload| payload.write_into(&state).map(drop)).map_err(failed)?;
        fs::create_dir(state.join("fabric")).and_then(|()| sshd::make_keys(&state)).map_err(failed)?;

        let numbered: Vec<_> = (0u8..).zip(models).collect();
        let started = hosts::fan_out(&numbered, |(index, model)| {
            LabHost::start(&state, *index, model, &options.faults, tied, cancel)
        });
        cancel.check()?;
        lab.hosts = started.into_iter().collect::<io::Result<_>>().map_err(failed)?;
        files::write_known_hosts(&lab).and_then(|()| files::write(&lab, &state)).map_err(failed)?;
        Ok(lab)
    }

    /// Holds `hosts.yaml`, `ssh_config` and `bin/ssh`.
    pub fn dir(&self) -> &Path {
        self.state.path()
    }

    pub fn hosts(&self) -> Result<Hosts> {
        match Site::load(&self.dir().join(files::HOSTS))? {
            Site::Hosts(hosts) => Ok(hosts),
            _ => Err(Error::Harness("the lab's hosts file names no host".into())),
        }
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        self.hosts.iter_mut().for_each(|host| host.sshd.ask_to_end());
        self.hosts.clear();
        if let Some(mut sweeper) = self.sweeper.take() {
            let _ = sweeper.kill();
            let _ = sweeper.wait();
        }
    }
}

/// The path goes into LD_PRELOAD and sshd's configuration, so it must be plain and executable.
fn state_dir() -> io::Result<TempDir> {
    let plain = |dir: &PathBuf| {
        dir.is_absolute()
            && dir.to_str().is_some_and(|text| text.chars().all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c)))
    };
    let runs = |dir: &PathBuf| {
        rustix::fs::statvfs(dir).is_ok_and(|fs| !fs.f_flag.contains(rustix::fs::StatVfsMountFlags::NOEXEC))
    };
    let mut builder = tempfile::Builder::new();
    builder.prefix("fabcheck-lab-").permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    let candidates = [std::env::temp_dir(), "/tmp".into(), "/var/tmp".into(), "/dev/shm".into()];
    let made = candidates.into_iter().filter(plain).filter(runs).find_map(|dir| builder.tempdir_in(dir).ok());
    made.ok_or_else(|| {
        io::Error::other("no temporary folder can be written and run from. Set TMPDIR to one with a plain name")
    })
}

/// Removes the lab's files if this process is killed. The pause lets the hosts end first.
fn sweeper(state: &Path) -> io::Result<Child> {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", r#"read -r _; sleep 2; rm -rf -- "$0""#]).arg(state).process_group(0);
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
}

impl LabHost {
    fn start(
        state: &Path,
        index: u8,
        model: &HostModel,
        faults: &Faults,
        tied: bool,
        cancel: &Cancel,
    ) -> io::Result<Self> {
        let letter = |number: u8| char::from(b'a' + number);
        let name: String = (index / 26).checked_sub(1).into_iter().chain([index % 26]).map(letter).collect();
        let dir = state.join(&name);
        let (home, sys) = (dir.join("home"), dir.join("sys"));
        fs::create_dir_all(&home)?;
        sysfs::write_tree(&sys, index.into(), &model.device)?;
        if let Some(instance_type) = &model.instance_type {
            fs::create_dir_all(sys.join("class/dmi/id"))?;
            fs::write(sys.join("class/dmi/id/product_name"), format!("{instance_type}\n"))?;
        }

        let text = |path: PathBuf| path.display().to_string();
        // The caller's own search paths carry over, so that the lab finds what their shell does.
        let inherited = |name| std::env::var(name).ok().filter(|value| !value.is_empty() && !value.contains('\n'));
        let path = format!(
            "{}:{}",
            text(dir.join("bin")),
            inherited("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into())
        );
        let libraries =
            inherited("LD_LIBRARY_PATH").into_iter().chain([text(dir.join("lib"))]).collect::<Vec<_>>().join(":");
        // Debian's /etc/profile resets PATH.
        fs::write(home.join(".profile"), format!("export PATH={}\n", crate::base::quote::shell_line([&path])))?;
        let mut env: Env =
            accelerators::install(&dir, &state.join(payload::HMEM.file), &model.accelerators)?.into_iter().collect();
        let own = [
            ("HOME", text(home)),
            ("PATH", path),
            ("LD_LIBRARY_PATH", libraries),
            ("LD_PRELOAD", text(state.join(payload::DEVICE.file))),
            ("SYSFS_PATH", text(sys.clone())),
            ("FABCHECK_DEVICE_SYSFS", text(sys)),
            ("FABCHECK_DEVICE_FABRIC", text(state.join("fabric"))),
        ];
        env.extend(own.map(|(name, value)| (name.to_owned(), value)));
        env.extend((!faults.is_empty()).then(|| (faults::VARIABLE.to_owned(), faults.to_string())));

        let address = Ipv4Addr::new(127, 0, 0, index + 2);
        let sshd = Sshd::start(state, &dir, address, &env, tied, cancel)?;
        Ok(Self { name, address, dir, model: model.clone(), sshd })
    }
}
