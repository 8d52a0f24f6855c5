//! The short names for a provider with one of its fabrics and endpoint types.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::units::Version;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Target {
    /// The fabric `efa`, between two hosts.
    Efa,
    /// The same on one host, where it uses shared memory.
    EfaLocal,
    EfaDirect,
    /// efa's datagram endpoints.
    EfaDgram,
    Tcp,
    /// `tcp;ofi_rxm`.
    Rxm,
    Shm,
}

impl Target {
    pub const ALL: [Self; 7] =
        [Self::Efa, Self::EfaDirect, Self::EfaLocal, Self::EfaDgram, Self::Tcp, Self::Rxm, Self::Shm];

    pub fn provider(self) -> &'static str {
        match self {
            Self::Efa | Self::EfaLocal | Self::EfaDirect | Self::EfaDgram => "efa",
            Self::Tcp => "tcp",
            Self::Rxm => "tcp;ofi_rxm",
            Self::Shm => "shm",
        }
    }

    /// The target that a case has which names only its provider.
    pub fn of(provider: &str, same_host: bool) -> Option<Self> {
        let efa = if same_host { Self::EfaLocal } else { Self::Efa };
        [efa, Self::Tcp, Self::Rxm, Self::Shm].into_iter().find(|target| target.provider() == provider)
    }

    /// The first release that has it. Before 1.18, `tcp` has reliable datagrams only through rxm.
    pub fn since(self) -> Option<Version> {
        match self {
            Self::EfaDirect => "2.1".parse().ok(),
            Self::Tcp => "1.18".parse().ok(),
            _ => None,
        }
    }

    /// What it adds to every scenario's `setup`.
    pub fn setup(self) -> Option<(&'static str, &'static str)> {
        match self {
            Self::Efa | Self::EfaLocal => Some(("fabric_attr.name", "efa")),
            Self::EfaDirect => Some(("fabric_attr.name", "efa-direct")),
            Self::EfaDgram => Some(("ep_attr.type", "FI_EP_DGRAM")),
            Self::Tcp | Self::Rxm | Self::Shm => None,
        }
    }
}
