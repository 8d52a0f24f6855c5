//! How near a network device is to a GPU. On a large instance only those behind the GPU's PCI switch have full speed.

use std::path::{Path, PathBuf};

/// Where rdma-core and libfabric take sysfs to be.
pub fn sysfs() -> PathBuf {
    std::env::var_os("SYSFS_PATH").map_or("/sys".into(), PathBuf::from)
}

/// How much of their places in the PCI tree the device of an efa `domain` and the GPU at `bus_id` have in common.
pub fn nearness(sysfs: &Path, domain: &str, bus_id: &str) -> usize {
    let device = domain.rsplit_once('-').map_or(domain, |(device, _)| device);
    let places = [format!("class/infiniband/{device}/device"), format!("bus/pci/devices/{}", bus_id.to_lowercase())];
    match places.map(|link| sysfs.join(link).canonicalize()) {
        [Ok(device), Ok(gpu)] => device.components().zip(gpu.components()).take_while(|(a, b)| a == b).count(),
        _ => 0,
    }
}

#[test]
fn a_device_behind_the_same_switch_is_nearest() {
    let root = std::env::temp_dir().join(format!("fabcheck-nearest-{}", std::process::id()));
    for (link, place) in [
        ("class/infiniband/far/device", "devices/pci0000:10/0000:11:00.0"),
        ("class/infiniband/beside/device", "devices/pci0000:44/0000:44:01.0/0000:47:00.0"),
        ("class/infiniband/near/device", "devices/pci0000:44/0000:44:00.0/0000:55:00.0"),
        ("bus/pci/devices/0000:5a:00.0", "devices/pci0000:44/0000:44:00.0/0000:5a:00.0"),
    ] {
        let (link, place) = (root.join(link), root.join(place));
        [link.parent().unwrap(), &place].iter().for_each(|dir| std::fs::create_dir_all(dir).unwrap());
        std::os::unix::fs::symlink(place, link).unwrap();
    }
    let found = ["gone-rdm", "far-rdm", "beside-rdm", "near-rdm"].map(|domain| nearness(&root, domain, "0000:5A:00.0"));
    std::fs::remove_dir_all(root).unwrap();
    assert!(found.is_sorted_by(|a, b| a < b), "{found:?}");
}
