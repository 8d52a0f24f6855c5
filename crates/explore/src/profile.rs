//! What each target's manual page offers. It only steers the search: a step that the endpoint turns out not to
//! advertise skips its scenario.

/// Whose settings and options apply.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Family {
    Efa,
    EfaLocal,
    EfaDirect,
    EfaDgram,
    Tcp,
    Rxm,
    Shm,
}

#[derive(Debug, Clone, Copy)]
pub struct Profile {
    pub family: Family,
    /// Tags, directed and multiple receives, cancelling, and messages in order and of any size.
    pub matches: bool,
    pub rma: bool,
    pub atomics: bool,
    /// A message that finds no receive is kept or sent again.
    pub reliable: bool,
    /// Sizes at which the provider changes its protocol, by default or under the settings that are tried.
    pub thresholds: &'static [u64],
}

const EFA: &[u64] = &[32, 4096, 8192, 8864, 8928, 16384, 30720, 65536, 131_072, 307_200, 1 << 20];
const SHM: &[u64] = &[192, 256, 4096, 16384, 32768, 262_144, 1 << 20, 2 << 20, 4 << 20];
const TCP: &[u64] = &[128, 1024, 4096, 9000, 16384, 65536, 131_072, 262_144, 1 << 20];

impl Profile {
    pub const ALL: [Family; 7] =
        [Family::Efa, Family::EfaLocal, Family::EfaDirect, Family::EfaDgram, Family::Tcp, Family::Rxm, Family::Shm];

    pub fn of(family: Family) -> Self {
        use Family::*;
        Self {
            family,
            matches: !matches!(family, EfaDirect | EfaDgram),
            rma: family != EfaDgram,
            atomics: matches!(family, Efa | EfaLocal | Rxm | Shm),
            reliable: family != EfaDgram,
            thresholds: match family {
                Efa | EfaDirect | EfaDgram => EFA,
                EfaLocal | Shm => SHM,
                Tcp | Rxm => TCP,
            },
        }
    }

    pub fn is_efa(&self) -> bool {
        !matches!(self.family, Family::Tcp | Family::Rxm | Family::Shm)
    }

    pub fn wait_objects(&self) -> &'static str {
        match self.family {
            Family::Shm => "FI_WAIT_YIELD",
            Family::Efa | Family::EfaLocal => "FI_WAIT_UNSPEC",
            Family::EfaDirect => "FI_WAIT_FD FI_WAIT_FD FI_WAIT_UNSPEC",
            _ => "FI_WAIT_UNSPEC FI_WAIT_FD",
        }
    }

    /// The largest message that is sure to be offered.
    pub fn largest_message(&self) -> u64 {
        if self.matches { u64::MAX } else { 8192 }
    }

    /// No less than `inject_size`.
    pub fn most_injected(&self) -> u64 {
        if self.matches { 16384 } else { 8192 }
    }
}
