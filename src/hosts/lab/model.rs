//! What each lab host has, as its instance type's profile says.

use super::accelerators::Accelerators;
use super::sysfs::DeviceModel;
use crate::base::error::Result;
use crate::spec::lab::LabOptions;
use crate::spec::profiles::{self, Profile};

/// What one lab host has.
#[derive(Debug, Clone)]
pub struct HostModel {
    pub instance_type: Option<String>,
    pub device: DeviceModel,
    pub accelerators: Accelerators,
}

impl HostModel {
    /// A host that can do everything.
    pub fn capable(devices: u32) -> Self {
        Self {
            instance_type: None,
            device: DeviceModel { devices, pci_device: 0xefa2, rdma_read: true, rdma_write: true },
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
pub fn models(options: &LabOptions) -> Result<Vec<HostModel>> {
    let mut kinds = indexmap::IndexMap::new();
    for name in &options.instance_types {
        let profile = profiles::require(name)?;
        kinds.insert(profile.name.as_str(), HostModel::from(profile));
    }
    let kinds =
        if kinds.is_empty() { vec![HostModel::capable(options.devices)] } else { kinds.into_values().collect() };
    Ok(kinds.into_iter().flat_map(|model| std::iter::repeat_n(model, usize::from(options.pairs) * 2)).collect())
}
