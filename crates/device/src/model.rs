//! What a device is: its limits, and the description read from the host's sysfs tree.

use std::fs;
use std::net::Ipv6Addr;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub const MTU_BYTES: u32 = 8928;
pub const MAX_RDMA_BYTES: u32 = 1 << 30;
pub const MAX_INLINE_BYTES: u32 = 32;
/// In a wide descriptor.
pub const MAX_WIDE_INLINE_BYTES: u32 = 80;
pub const MAX_QPS: u32 = 1024;
pub const MAX_SEND_WRS: u32 = 4096;
pub const MAX_RECV_WRS: u32 = 32768;
pub const MAX_SEND_SGES: u32 = 2;
pub const MAX_RECV_SGES: u32 = 3;
pub const MAX_CQES: u32 = 1 << 20;
pub const MAX_MRS: u32 = 1 << 18;

pub type Gid = [u8; 16];

/// A queue pair's place in the fabric.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address {
    pub gid: Gid,
    pub qpn: u32,
}

#[derive(Clone)]
pub struct Model {
    pub name: String,
    pub dir: PathBuf,
    pub gid: Gid,
    pub pci_device: u32,
    pub rdma_read: bool,
    pub rdma_write: bool,
    pub lifespan: Duration,
    /// Those of this device alone, in the form of `FABCHECK_DEVICE_FAULTS`.
    pub faults: String,
    pub port_down: bool,
}

impl Model {
    /// Whether it has wide descriptors and completion counters. Which hardware does is not published.
    pub fn is_recent(&self) -> bool {
        self.pci_device >= 0xefa2
    }

    pub fn max_inline_bytes(&self) -> u32 {
        if self.is_recent() { MAX_WIDE_INLINE_BYTES } else { MAX_INLINE_BYTES }
    }

    /// The root of the tree that the device is in.
    pub fn sysfs(&self) -> &Path {
        self.dir.ancestors().nth(3).unwrap_or(&self.dir)
    }
}

/// The emulated devices under a sysfs root, by name.
pub fn discover(root: &Path) -> Result<Vec<Model>, String> {
    let class = root.join("class/infiniband");
    let mut dirs: Vec<_> = std::path::absolute(&class)
        .and_then(fs::read_dir)
        .map_err(|error| format!("FABCHECK_DEVICE_SYSFS: {}: {error}", class.display()))?
        .flatten()
        .map(|entry| entry.path())
        .filter(|dir| dir.join("emulated").exists())
        .collect();
    dirs.sort();
    dirs.into_iter().map(read_model).collect()
}

fn read_model(dir: PathBuf) -> Result<Model, String> {
    let capability = |name: &str| {
        field(&dir, "emulated", |text| {
            let value = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('='))?;
            ["0", "1"].iter().position(|known| *known == value.trim()).map(|bit| bit == 1)
        })
    };
    let hex = |text: &str| u32::from_str_radix(text.strip_prefix("0x")?, 16).ok();
    let lifespan_ms = field(&dir, "ports/1/hw_counters/lifespan", |text| text.parse::<u16>().ok())?;
    Ok(Model {
        name: dir.file_name().unwrap_or_default().to_string_lossy().into_owned(),
        gid: field(&dir, "ports/1/gids/0", |text| text.parse::<Ipv6Addr>().ok())?.octets(),
        pci_device: field(&dir, "device/device", hex)?,
        rdma_read: capability("rdma_read")?,
        rdma_write: capability("rdma_write")?,
        lifespan: Duration::from_millis(lifespan_ms.into()),
        faults: field(&dir, "emulated", |text| {
            Some(text.lines().filter_map(|line| line.strip_prefix("faults=")).collect())
        })?,
        port_down: field(&dir, "ports/1/state", |text| Some(!text.ends_with("ACTIVE")))?,
        dir,
    })
}

fn field<T>(dir: &Path, name: &str, parse: impl Fn(&str) -> Option<T>) -> Result<T, String> {
    let path = dir.join(name);
    let text = fs::read_to_string(&path).map_err(|error| format!("{}: {error}", path.display()))?;
    parse(text.trim()).ok_or_else(|| format!("{}: cannot make sense of {text:?}", path.display()))
}
