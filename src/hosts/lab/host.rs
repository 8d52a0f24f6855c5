//! One lab host: its home, its sysfs tree, its environment and its sshd.

use std::fs;
use std::io;
use std::net::Ipv4Addr;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use rustix::process::{Resource, getrlimit};

use super::model::HostModel;
use super::sshd::Sshd;
use super::{accelerators, sysfs};
use crate::base::cancel::Cancel;
use crate::base::payload;
use crate::base::quote::shell_line;
use crate::base::temp::SweptDir;
use crate::spec::env::Env;
use crate::spec::faults;
use crate::spec::lab::LabOptions;

/// In a host's folder: the variables that make a program on this machine one of that host's.
pub const VARIABLES: &str = "variables.json";

/// `a` to `z`, then `aa` and so on.
pub fn name(index: u8) -> String {
    let letter = |number: u8| char::from(b'a' + number);
    (index / 26).checked_sub(1).into_iter().chain([index % 26]).map(letter).collect()
}

pub struct LabHost {
    pub name: String,
    pub address: Ipv4Addr,
    pub dir: PathBuf,
    pub model: HostModel,
    pub sshd: Sshd,
}

impl LabHost {
    /// Makes the host's files below `state`, and starts its sshd.
    pub fn start(
        state: &SweptDir,
        index: u8,
        model: &HostModel,
        options: &LabOptions,
        cancel: &Cancel,
    ) -> io::Result<Self> {
        let (name, faults) = (name(index), &options.faults);
        let dir = state.path().join(&name);
        let (home, sys) = (dir.join("home"), dir.join("sys"));
        fs::create_dir_all(&home)?;
        sysfs::write_tree(&sys, index.into(), &model.device)?;
        sysfs::place_gpus(&sys, model.accelerators.cuda_devices, model.device.devices)?;
        // MPI looks its device up with hwloc, which is given `dir` as its root. All but PCI is this machine's own.
        for real in ["proc", "sys/devices/system", "sys/bus/cpu", "sys/bus/node", "sys/fs", "sys/kernel"] {
            symlink(format!("/{real}"), dir.join(real))?;
        }
        for broken in options.broken.iter().filter(|broken| broken.host == name) {
            for device in (0..model.device.devices).filter(|device| broken.device.is_none_or(|own| own == *device)) {
                sysfs::break_device(&sys, device, &broken.faults.to_string(), broken.faults.takes_port_down())?;
            }
        }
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
        fs::write(home.join(".profile"), format!("export PATH={}\n", shell_line([&path])))?;
        let mut env: Env = accelerators::install(&dir, &state.path().join(payload::HMEM.file), &model.accelerators)?
            .into_iter()
            .collect();
        let own = [
            ("PATH", text(dir.join("bin"))),
            ("LD_LIBRARY_PATH", text(dir.join("lib"))),
            ("LD_PRELOAD", text(state.path().join(payload::DEVICE.file))),
            ("HWLOC_FSROOT", text(dir.clone())),
            ("HWLOC_THISSYSTEM", "1".into()),
            ("SYSFS_PATH", text(sys.clone())),
            ("FABCHECK_DEVICE_SYSFS", text(sys)),
            ("FABCHECK_DEVICE_FABRIC", text(state.path().join("fabric"))),
            ("FABCHECK_DEVICE_MEMLOCK", getrlimit(Resource::Memlock).current.unwrap_or(u64::MAX).to_string()),
        ];
        env.extend(own.map(|(name, value)| (name.to_owned(), value)));
        env.extend((!faults.is_empty()).then(|| (faults::VARIABLE.to_owned(), faults.to_string())));

        env.extend(options.env.clone());
        fs::write(dir.join(VARIABLES), serde_json::to_vec(&env)?)?;
        let session = [("HOME", text(home)), ("PATH", path), ("LD_LIBRARY_PATH", libraries)];
        env.extend(session.map(|(name, value)| (name.to_owned(), value)));

        let address = Ipv4Addr::new(127, 0, 0, index + 2);
        let sshd = Sshd::start(state, &dir, address, &env, cancel)?;
        Ok(Self { name, address, dir, model: model.clone(), sshd })
    }
}
