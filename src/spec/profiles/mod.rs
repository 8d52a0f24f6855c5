//! Instance profiles: what each EC2 instance type has. The data and its sources are in
//! `profiles.yaml`.
//!
//! The lab emulates a profile. A real host is probed, and its profile decides whether a missing feature
//! is a failure or a skip.

use std::sync::LazyLock;

use indexmap::IndexMap;
use serde::{Deserialize, Deserializer};

use super::de::from_node;
use super::suite::Capability;
use super::yaml;
use crate::base::error::InputError;

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    /// Such as `p5.48xlarge`.
    #[serde(skip)]
    pub name: String,
    /// As `uname -m` prints it.
    pub arch: String,
    /// The N of AWS's "EFA vN".
    pub efa_generation: u8,
    #[serde(deserialize_with = "hexadecimal")]
    pub pci_device: u16,
    /// The most that an instance can be launched with.
    #[serde(skip)]
    pub efa_devices: u32,
    pub rdma_read: bool,
    pub rdma_write: bool,
    /// The line rate of all devices together, in Gbit/s.
    #[serde(skip)]
    pub network_gbps: u32,
    #[serde(skip)]
    pub gpus: u32,
    #[serde(skip)]
    pub neuron_devices: u32,
}

fn hexadecimal<'de, D: Deserializer<'de>>(from: D) -> Result<u16, D::Error> {
    u16::from_str_radix(String::deserialize(from)?.trim_start_matches("0x"), 16).map_err(serde::de::Error::custom)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Family {
    all: Profile,
    sizes: IndexMap<String, Size>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct Size {
    efa_devices: u32,
    network_gbps: u32,
    gpus: u32,
    neuron_devices: u32,
}

static PROFILES: LazyLock<Vec<Profile>> = LazyLock::new(|| {
    let families: IndexMap<String, Family> =
        yaml::parse(include_str!("profiles.yaml")).and_then(from_node).expect("the built-in profiles are valid");
    let profiles = families.into_iter().flat_map(|(family, Family { all, sizes })| {
        sizes.into_iter().map(move |(size, Size { efa_devices, network_gbps, gpus, neuron_devices })| Profile {
            name: format!("{family}.{size}"),
            efa_devices,
            network_gbps,
            gpus,
            neuron_devices,
            ..all.clone()
        })
    });
    profiles.collect()
});

pub fn all() -> &'static [Profile] {
    &PROFILES
}

/// By its full name or its family, as `p5.48xlarge` or `p5`. A size that cannot have EFA has none.
pub fn find(name: &str) -> Option<&'static Profile> {
    all().iter().find(|profile| [&profile.name, profile.family()].iter().any(|own| own.eq_ignore_ascii_case(name)))
}

/// Like [`find`], for a type that the lab is to emulate.
pub fn require(name: &str) -> Result<&'static Profile, InputError> {
    find(name).ok_or_else(|| {
        let mut families: Vec<_> = all().iter().map(Profile::family).collect();
        families.dedup();
        InputError::new(format!("the lab has no profile of the instance type `{name}`"))
            .cure(format!("Use one of: {}.", families.join(", ")))
    })
}

/// The spelling by which instance types are compared. A type without a profile keeps its own.
pub fn full_name(name: &str) -> &str {
    find(name).map_or(name, |profile| &profile.name)
}

/// Whether the type's EFA devices talk only to others of that type, as the User Guide says of these.
pub fn is_closed(name: &str) -> bool {
    matches!(name.split('.').next(), Some("p4d" | "p4de" | "dl1"))
}

impl Profile {
    pub fn family(&self) -> &str {
        self.name.split('.').next().unwrap_or_default()
    }

    /// Whether the hardware has it. gdrcopy and HMEM are software, which no type promises.
    pub fn promises(&self, capability: Capability) -> bool {
        match capability {
            Capability::RdmaRead => self.rdma_read,
            Capability::RdmaWrite => self.rdma_write,
            Capability::Cuda => self.gpus > 0,
            Capability::Neuron => self.neuron_devices > 0,
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_family_names_its_first_size_and_a_size_without_efa_has_no_profile() {
        assert!(all().iter().all(|profile| find(&profile.name) == Some(profile) && profile.efa_devices > 0));
        assert_eq!(["P5", "g4dn", "p5.4xlarge"].map(full_name), ["p5.48xlarge", "g4dn.12xlarge", "p5.4xlarge"]);
        assert_eq!(
            ["p5", "p5.4xlarge", "c5n.large"].map(|name| Some(find(name)?.efa_devices)),
            [Some(32), Some(1), None]
        );
        assert!(require("p6").unwrap_err().to_string().contains("c5n"));
    }

    /// libfabric aborts on a device from 0xefa2 on that cannot read.
    #[test]
    fn every_profile_is_a_device_that_libfabric_accepts() {
        assert!(all().iter().all(|profile| profile.rdma_read || profile.pci_device < 0xefa2 && !profile.rdma_write));
    }
}
