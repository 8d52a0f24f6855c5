//! Reads the RDMA counter files under a sysfs root, as they are. The engine gives them meaning.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use rustix::fs::{Mode, OFlags};
use rustix::time::{ClockId, clock_getres};
use serde::{Deserialize, Serialize};

/// Every counter file of one host at one moment.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Snapshot {
    pub devices: BTreeMap<String, Device>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Device {
    pub driver: Option<String>,
    /// Whether this is fabcheck's software device.
    pub emulated: bool,
    /// For how long the kernel caches `hw_counters`.
    pub lifespan_ms: u64,
    /// By path below the device, such as `ports/1/hw_counters/send_bytes`.
    pub files: BTreeMap<String, Reading>,
    /// Why a folder that is there could not be listed, so that `files` lacks some.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unlisted: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Reading {
    Value(u64),
    /// The kernel answered `N/A (no PMA)`: the port does not keep this counter.
    NotApplicable,
    /// What the file held in place of a number, or why it could not be read.
    Unreadable(String),
}

/// A root without `class/infiniband` has no devices; a root that is not there is an error.
pub fn snapshot(root: &Path) -> io::Result<Snapshot> {
    let in_path = |path: &Path, e: io::Error| io::Error::new(e.kind(), format!("{}: {e}", path.display()));
    fs::read_dir(root).map_err(|e| in_path(root, e))?;
    let class = root.join("class/infiniband");
    let devices = match names(&class) {
        Ok(names) => names,
        Err(e) if e.kind() == io::ErrorKind::NotFound => Vec::new(),
        Err(e) => return Err(in_path(&class, e)),
    };
    let devices = devices.into_iter().filter(|name| class.join(name).is_dir()).map(|name| {
        let device = device(&class.join(&name));
        (name, device)
    });
    Ok(Snapshot { devices: devices.collect() })
}

/// Equal for two readers of the same sysfs: the boot's id, then the root's.
pub fn identity(root: &Path) -> io::Result<String> {
    let root = fs::metadata(root)?;
    Ok(format!("{}/{}/{}", boot_id(), root.dev(), root.ino()))
}

pub fn boot_id() -> String {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").map_or_else(|_| hostname(), |id| id.trim().into())
}

pub fn hostname() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// One kernel tick, by which the cache can outlive its `lifespan`.
pub fn tick() -> Duration {
    Duration::from_nanos(clock_getres(ClockId::MonotonicCoarse).tv_nsec as u64)
}

fn device(dir: &Path) -> Device {
    let driver = fs::read_link(dir.join("device/driver")).ok();
    let mut device = Device {
        driver: driver.and_then(|path| Some(path.file_name()?.to_string_lossy().into_owned())),
        emulated: dir.join("emulated").exists(),
        ..Device::default()
    };
    // A copy of a tree, or another user's, is read as it is.
    let _steady = match device.emulated.then(|| reading(&dir.join("ports/1/hw_counters/lifespan"))) {
        Some(Reading::Value(ms)) => crate::emulated::refresh_for_reader(dir, Duration::from_millis(ms)).ok(),
        _ => None,
    };
    let mut list = |folder: &str| match names(&dir.join(folder)) {
        Ok(names) => names,
        Err(e) => {
            if !matches!(e.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) {
                device.unlisted = Some(format!("{folder}: {e}"));
            }
            Vec::new()
        }
    };
    let mut groups = vec!["hw_counters".to_owned()];
    for port in list("ports") {
        groups.extend(["hw_counters", "counters", "counters_ext"].map(|group| format!("ports/{port}/{group}")));
    }
    for group in groups {
        for name in list(&group) {
            let path = format!("{group}/{name}");
            match (name.as_str(), reading(&dir.join(&path))) {
                ("lifespan", Reading::Value(ms)) => device.lifespan_ms = device.lifespan_ms.max(ms),
                ("lifespan", _) => {}
                (_, reading) => drop(device.files.insert(path, reading)),
            }
        }
    }
    device
}

fn names(dir: &Path) -> io::Result<Vec<String>> {
    let names = fs::read_dir(dir)?.flatten().map(|entry| entry.file_name().to_string_lossy().into_owned());
    Ok(names.filter(|name| !name.starts_with('.')).collect())
}

fn reading(path: &Path) -> Reading {
    // sysfs gives a whole attribute in one read.
    let mut bytes = [0; 128];
    // A pipe in a hand-made tree must not hang the reader.
    let file = rustix::fs::open(path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty());
    match file.map_err(io::Error::from).and_then(|file| fs::File::from(file).read(&mut bytes)) {
        Ok(len) => {
            let text = String::from_utf8_lossy(&bytes[..len]);
            let text = text.trim();
            match text.parse() {
                Ok(value) => Reading::Value(value),
                Err(_) if text.starts_with("N/A") => Reading::NotApplicable,
                Err(_) => Reading::Unreadable(format!("holds {text:?}")),
            }
        }
        Err(e) => Reading::Unreadable(e.to_string()),
    }
}
