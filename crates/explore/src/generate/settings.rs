//! The providers' variables and the device's behaviour, none of which may change what an application sees.

use fastrand::Rng;

use crate::Family::{self, *};
use crate::{Conditions, Profile};

/// Whether the two sides may differ in it.
#[derive(PartialEq)]
enum Sides {
    Same,
    Any,
}

const RDM: &[Family] = &[Efa, EfaLocal];
const SHARED: &[Family] = &[Shm, EfaLocal];

/// From the RUNTIME PARAMETERS of each provider's page. The number is its weight: a choice of protocol has more
/// than the size of a queue.
#[rustfmt::skip]
const SETTINGS: &[(&[Family], &str, &str, Sides, u32)] = &[
    (&[Efa], "FI_EFA_USE_DEVICE_RDMA", "0 1", Sides::Any, 4),
    (&[Efa], "FI_EFA_USE_UNSOLICITED_WRITE_RECV", "0", Sides::Any, 4),
    (&[EfaDirect], "FI_EFA_USE_UNSOLICITED_WRITE_RECV", "0", Sides::Same, 1),
    (&[Efa, EfaDirect, EfaDgram], "FI_EFA_USE_DATA_PATH_DIRECT", "0", Sides::Any, 4),
    (&[Efa], "FI_EFA_INTER_MAX_MEDIUM_MESSAGE_SIZE", "0 16384 524288", Sides::Any, 2),
    (&[Efa], "FI_EFA_INTER_MIN_READ_MESSAGE_SIZE", "16384 131072", Sides::Any, 4),
    (&[Efa], "FI_EFA_INTER_MIN_READ_WRITE_SIZE", "0 16384", Sides::Any, 1),
    (&[Efa], "FI_EFA_INTER_READ_SEGMENT_SIZE", "32768", Sides::Any, 1),
    (&[Efa], "FI_EFA_RUNT_SIZE", "0 30720", Sides::Any, 1),
    (&[Efa], "FI_EFA_TX_MIN_CREDITS", "1 4", Sides::Any, 1),
    (&[Efa], "FI_EFA_TX_QUEUE_SIZE", "16", Sides::Any, 1),
    (&[Efa, EfaDirect], "FI_EFA_RX_SIZE", "16", Sides::Any, 1),
    (&[EfaDirect], "FI_EFA_TX_SIZE", "16 64", Sides::Any, 1),
    (&[Efa], "FI_EFA_RECVWIN_SIZE", "16 64", Sides::Any, 1),
    (&[Efa], "FI_EFA_CQ_SIZE", "64", Sides::Any, 1),
    (&[Efa], "FI_EFA_EFA_CQ_READ_SIZE", "1", Sides::Any, 1),
    (&[Efa], "FI_EFA_RX_COPY_UNEXP", "0", Sides::Any, 1),
    (&[Efa], "FI_EFA_RX_COPY_OOO", "0", Sides::Any, 1),
    (&[Efa], "FI_EFA_INTERNAL_RX_REFILL_THRESHOLD", "1", Sides::Any, 1),
    (&[Efa], "FI_EFA_MAX_MEMCPY_SIZE", "0", Sides::Any, 1),
    (RDM, "FI_EFA_MR_CACHE_ENABLE", "0", Sides::Any, 1),
    (RDM, "FI_EFA_MR_MAX_CACHED_COUNT", "2", Sides::Any, 1),
    (&[Efa, EfaLocal, EfaDirect], "FI_EFA_TRACK_MR", "1", Sides::Any, 1),
    (&[Efa], "FI_EFA_ENABLE_SHM_TRANSFER", "0", Sides::Same, 1),
    (&[EfaLocal], "FI_EFA_SHM_CQ_READ_SIZE", "1", Sides::Any, 1),
    (SHARED, "FI_SHM_DISABLE_CMA", "1", Sides::Any, 4),
    (&[Shm], "FI_SHM_TX_SIZE", "16", Sides::Same, 1),
    (&[Shm], "FI_SHM_RX_SIZE", "16", Sides::Same, 1),
    (SHARED, "FI_SHM_BUFFER_THRESHOLD", "0 1000", Sides::Any, 2),
    (&[Tcp], "FI_TCP_TX_SIZE", "16", Sides::Any, 1),
    (&[Tcp], "FI_TCP_RX_SIZE", "16", Sides::Any, 1),
    (&[Tcp, Rxm], "FI_TCP_STAGING_SBUF_SIZE", "0 100", Sides::Any, 1),
    (&[Tcp, Rxm], "FI_TCP_PREFETCH_RBUF_SIZE", "0 100", Sides::Any, 1),
    (&[Tcp], "FI_TCP_ZEROCOPY_SIZE", "16384", Sides::Any, 2),
    (&[Tcp], "FI_TCP_MAX_INJECT", "4096", Sides::Any, 1),
    (&[Tcp], "FI_TCP_MAX_SAVED", "0 2", Sides::Any, 2),
    (&[Tcp], "FI_TCP_MAX_SAVED_SIZE", "16384", Sides::Any, 4),
    (&[Rxm], "FI_OFI_RXM_BUFFER_SIZE", "1024 4096", Sides::Same, 4),
    (&[Rxm], "FI_OFI_RXM_SAR_LIMIT", "65536 262144", Sides::Any, 2),
    (&[Rxm], "FI_OFI_RXM_USE_RNDV_WRITE", "1", Sides::Same, 4),
    (&[Rxm], "FI_OFI_RXM_USE_SRX", "0", Sides::Any, 2),
    (&[Rxm], "FI_OFI_RXM_ENABLE_DIRECT_SEND", "0", Sides::Any, 1),
    (&[Rxm], "FI_OFI_RXM_COMP_PER_PROGRESS", "16", Sides::Any, 1),
    (&[Rxm], "FI_OFI_RXM_DATA_AUTO_PROGRESS", "1", Sides::Any, 1),
    (&[Rxm], "FI_OFI_RXM_MSG_TX_SIZE", "16", Sides::Any, 1),
];

/// Draws up to three settings, of those that `is_defined`, and on an `emulated` device its behaviour.
pub fn conditions(profile: &Profile, seed: u64, emulated: bool, is_defined: &dyn Fn(&str) -> bool) -> Conditions {
    let (mut rng, mut drawn) = (Rng::with_seed(seed), Conditions::default());
    let own = SETTINGS.iter().filter(|setting| setting.0.contains(&profile.family));
    let mut pool: Vec<_> = own.flat_map(|setting| std::iter::repeat_n(setting, setting.4 as usize)).collect();
    for _ in 0..rng.usize(0..=3) {
        let Some(&(_, name, values, sides, _)) = rng.choice(&pool).copied().as_ref() else { break };
        pool.retain(|setting| setting.1 != *name);
        let value = rng.choice(values.split(' ').collect::<Vec<_>>()).unwrap_or_default();
        let place = rng.usize(..3);
        if is_defined(name) {
            drawn.parts_mut()[if *sides == Sides::Same { 0 } else { place }].insert((*name).into(), value.into());
        }
    }
    let behaviours = [("reorder", &[Efa, EfaDirect, EfaDgram][..], ["0.1", "0.5"]), ("rnr", &[Efa], ["0.02", "0.2"])];
    for (name, families, chances) in behaviours {
        let (is_drawn, chance, seed) = (rng.u8(..3) == 0, chances[rng.usize(..2)], rng.u16(..));
        if is_drawn && emulated && families.contains(&profile.family) {
            drawn.faults.extend([(name.into(), chance.into()), ("seed".into(), seed.to_string())]);
        }
    }
    drawn
}
