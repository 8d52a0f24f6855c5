//! Writes a lab host's sysfs tree, laid out as the kernel's EFA driver lays it out.
//!
//! The software device finds its devices here and keeps the counter files up to date.

use std::fs;
use std::io;
use std::os::unix::fs::symlink;
use std::path::Path;

const MAX_DEVICES: u32 = 32;
const FIRST_BUS: u32 = 0x10;

/// The names and their split between device and port are those of the kernel's `efa_verbs.c`,
/// which lists them all whatever the device can do.
const DEVICE_COUNTERS: &str = "submitted_cmds completed_cmds cmds_err no_completion_cmds \
    keep_alive_rcvd alloc_pd_err create_qp_err create_cq_err reg_mr_err alloc_ucontext_err \
    create_ah_err mmap_err";
const PORT_COUNTERS: &str = "tx_bytes tx_pkts rx_bytes rx_pkts rx_drops send_bytes send_wrs \
    recv_bytes recv_wrs rdma_read_wrs rdma_read_bytes rdma_read_wr_err rdma_read_resp_bytes \
    retrans_bytes retrans_pkts retrans_timeout_events unresponsive_remote_events \
    impaired_remote_conn_events rdma_write_wrs rdma_write_bytes rdma_write_wr_err rdma_write_recv_bytes";

/// The EFA devices of one lab host.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeviceModel {
    /// How many devices the host has, at most 32.
    pub devices: u32,
    /// The PCI device id, such as `0xefa2`, from which the provider infers the generation.
    pub pci_device: u16,
    /// Whether the devices offer RDMA read.
    pub rdma_read: bool,
    /// Whether the devices offer RDMA write.
    pub rdma_write: bool,
}

/// Writes the tree under `root`, with no traffic counted.
///
/// Hosts of one lab need different values of `host_index`, from which the GIDs are made.
pub fn write_tree(root: &Path, host_index: u16, model: &DeviceModel) -> io::Result<()> {
    if model.devices > MAX_DEVICES {
        let asked = model.devices;
        let message = format!("a lab host has at most {MAX_DEVICES} devices, not {asked}");
        return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
    }
    fs::create_dir_all(root.join("class/infiniband"))?;
    fs::create_dir_all(root.join(fabcheck_agent::owners::lab::FOLDER))?;
    fs::create_dir_all(root.join("bus/pci/drivers/efa"))?;
    fs::create_dir_all(root.join("bus/pci/devices"))?;
    put(&root.join("class/infiniband_verbs"), "abi_version", "6")?;
    (0..model.devices).try_for_each(|index| write_device(root, host_index, index, model))
}

/// Puts each GPU on the PCI root of the last of its share of the devices, as on an instance with several of both.
pub fn place_gpus(root: &Path, gpus: u32, devices: u32) -> io::Result<()> {
    for gpu in (0..gpus).filter(|_| devices > 1) {
        let (address, bus) =
            (format!("fab0:{:02x}:00.0", gpu + 1), FIRST_BUS + ((gpu + 1) * devices).div_ceil(gpus) - 1);
        let dir = format!("devices/pci0000:{bus:02x}/{address}");
        for (name, value) in [("vendor", "0x10de"), ("device", "0x0000"), ("class", "0x030200")] {
            put(&root.join(&dir), name, value)?;
        }
        symlink(format!("../../../{dir}"), root.join("bus/pci/devices").join(address))?;
    }
    Ok(())
}

/// Gives one device faults of its own, in the form of `FABCHECK_DEVICE_FAULTS`.
pub fn break_device(root: &Path, index: u32, faults: &str, port_down: bool) -> io::Result<()> {
    let device = root.join("class/infiniband").join(device_name(index));
    put(&device, "emulated", &format!("{}faults={faults},", fs::read_to_string(device.join("emulated"))?))?;
    if port_down { put(&device.join("ports/1"), "state", "1: DOWN") } else { Ok(()) }
}

/// As udev names a device on that bus.
fn device_name(index: u32) -> String {
    format!("rdmap{}s0", FIRST_BUS + index)
}

fn write_device(root: &Path, host: u16, index: u32, model: &DeviceModel) -> io::Result<()> {
    let bus = FIRST_BUS + index;
    let pci_address = format!("0000:{bus:02x}:00.0");
    let pci_dir = format!("devices/pci0000:{bus:02x}/{pci_address}");
    let name = device_name(index);
    let pci = root.join(&pci_dir);
    put(&pci, "vendor", "0x1d0f")?;
    put(&pci, "device", &format!("{:#06x}", model.pci_device))?;
    put(&pci, "class", "0x020000")?;
    put(&pci, "numa_node", "-1")?;
    symlink(format!("../../../{pci_dir}"), root.join("bus/pci/devices").join(&pci_address))?;
    symlink("../../../bus/pci/drivers/efa", pci.join("driver"))?;

    let device = pci.join("infiniband").join(&name);
    let guid = format!("00ef:a0ff:fe{index:02x}:{host:04x}");
    let (read, write) = (u8::from(model.rdma_read), u8::from(model.rdma_write));
    put(&device, "emulated", &format!("rdma_read={read}\nrdma_write={write}"))?;
    fs::write(device.join(fabcheck_agent::emulated::FILE), [0; fabcheck_agent::emulated::FILE_BYTES])?;
    put(&device, "node_type", "7: unspecified")?;
    put(&device, "node_guid", &guid)?;
    put(&device, "fw_ver", "0.0.0.0")?;
    symlink(format!("../../../{pci_address}"), device.join("device"))?;
    put_counters(&device, DEVICE_COUNTERS)?;
    // As on a host that has been up for a while. A reset of counters that are all zero would not show.
    put(&device.join("hw_counters"), "keep_alive_rcvd", "1000000")?;

    let port = device.join("ports/1");
    put(&port, "state", "4: ACTIVE")?;
    put(&port, "phys_state", "5: LinkUp")?;
    put(&port, "rate", "100 Gb/sec (4X EDR)")?;
    put(&port, "link_layer", "Unknown")?;
    put(&port, "lid", "0x0")?;
    put(&port.join("gids"), "0", &format!("fe80:0000:0000:0000:{guid}"))?;
    put(&port.join("pkeys"), "0", "0xffff")?;
    put_counters(&port, PORT_COUNTERS)?;
    let target = format!("../../{pci_dir}/infiniband/{name}");
    symlink(target, root.join("class/infiniband").join(name))
}

fn put_counters(owner: &Path, names: &str) -> io::Result<()> {
    let dir = owner.join("hw_counters");
    put(&dir, "lifespan", "12")?;
    names.split_whitespace().try_for_each(|name| put(&dir, name, "0"))
}

fn put(dir: &Path, name: &str, value: &str) -> io::Result<()> {
    fs::create_dir_all(dir)?;
    fs::write(dir.join(name), format!("{value}\n"))
}
