//! A fault that makes transfers slower by a known share, to prove that a regression is noticed.

use crate::failure::{Failure, Result};
use std::time::{Duration, Instant};
use std::{env, hint, sync::OnceLock};

const FAULT_VARIABLE: &str = "FABCHECK_SLOWDOWN";
const MAX_PERCENT: f64 = 10_000.0;

static SHARE: OnceLock<f64> = OnceLock::new();

pub fn read_fault_variable() -> Result<()> {
    let Some(text) = env::var_os(FAULT_VARIABLE).filter(|text| !text.is_empty()) else {
        return Ok(());
    };
    let percent = text
        .to_str()
        .and_then(|text| text.trim_end_matches('%').parse::<f64>().ok())
        .filter(|percent| (0.0..=MAX_PERCENT).contains(percent))
        .ok_or_else(|| {
            Failure::setup(format!("{FAULT_VARIABLE} is {text:?}; it takes a percentage from 0 to {MAX_PERCENT}"))
        })?;
    SHARE.get_or_init(|| percent / 100.0);
    Ok(())
}

/// Delays the client, whose time is the one reported. Without the fault it never reads the clock.
pub struct Slowdown {
    share: Option<f64>,
    start: Instant,
    held: Duration,
}

impl Slowdown {
    /// For the work done since `start`.
    pub fn since(start: Instant) -> Self {
        Self { share: SHARE.get().copied(), start, held: Duration::ZERO }
    }

    /// Spins until the time held is the fault's share of the time worked. Going by the totals lets
    /// a later call make up for an overshoot, which for short transfers is most of a spin.
    #[inline]
    pub fn hold(&mut self) {
        let Some(share) = self.share else { return };
        let began = Instant::now();
        let worked = (began - self.start).saturating_sub(self.held);
        let owed = worked.mul_f64(share).saturating_sub(self.held);
        if !owed.is_zero() {
            while began.elapsed() < owed {
                hint::spin_loop();
            }
            self.held += began.elapsed();
        }
    }
}
