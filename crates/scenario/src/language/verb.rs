//! What the families of data transfer calls have in common.

use crate::abi;
use crate::wire::{Form, Verb};

impl Verb {
    pub fn receives(self) -> bool {
        matches!(self, Self::Recv | Self::Trecv)
    }

    pub fn sends(self) -> bool {
        matches!(self, Self::Send | Self::Tsend)
    }

    /// RMA or an atomic.
    pub fn is_remote(self) -> bool {
        !self.receives() && !self.sends()
    }

    pub fn is_atomic(self) -> bool {
        self.family() == abi::ATOMIC
    }

    /// Whether it brings the target's bytes back.
    pub fn fetches(self) -> bool {
        self.direction() == abi::READ
    }

    /// Its capability, which is also a flag of its completion.
    pub fn family(self) -> u64 {
        match self {
            Self::Send | Self::Recv => abi::MSG,
            Self::Tsend | Self::Trecv => abi::TAGGED,
            Self::Read | Self::Write => abi::RMA,
            Self::Atomic | Self::FetchAtomic | Self::CompareAtomic => abi::ATOMIC,
        }
    }

    /// The other flag of its completion, and the one by which a counter is bound for it.
    pub fn direction(self) -> u64 {
        match self {
            Self::Send | Self::Tsend => abi::SEND,
            Self::Recv | Self::Trecv => abi::RECV,
            Self::Write | Self::Atomic => abi::WRITE,
            Self::Read | Self::FetchAtomic | Self::CompareAtomic => abi::READ,
        }
    }
}

impl Form {
    pub fn injects(self) -> bool {
        matches!(self, Self::Inject | Self::InjectData)
    }
}
