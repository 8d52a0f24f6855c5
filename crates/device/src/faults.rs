//! The faults that `FABCHECK_DEVICE_FAULTS` asks for.

use std::time::Duration;

const NAMES: &str = "seed, reorder, rnr, read-error, corrupt, unresponsive, counter-reset, \
    counter-stale, foreign-traffic, no-rdma-read, no-rdma-write, rate, port-down, other-zone, \
    count-refused-sends, no-p2p, retransmit, largest-region";
const MAX_FOREIGN_TRAFFIC_MS: u64 = 600_000;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Faults {
    pub seed: u64,
    /// Without it, a few work requests are overtaken, and none is delayed.
    pub reorder: Option<f64>,
    pub rnr: f64,
    pub read_error: f64,
    pub corrupt: f64,
    pub unresponsive_after: Option<u64>,
    pub counter_reset: bool,
    pub counter_stale: bool,
    pub foreign_traffic: Duration,
    pub no_rdma_read: bool,
    pub no_rdma_write: bool,
    /// In bytes a second.
    pub rate: Option<u64>,
    pub port_down: bool,
    pub other_zone: bool,
    pub count_refused_sends: bool,
    pub no_p2p: bool,
    pub retransmit: f64,
    /// In bytes.
    pub largest_region: Option<u64>,
}

impl Faults {
    /// Those of the process, with a device's `own` laid over them.
    pub fn from_env(own: &str) -> Result<Self, String> {
        let text = std::env::var_os("FABCHECK_DEVICE_FAULTS").unwrap_or_default();
        Self::parse(&format!("{},{own}", text.to_string_lossy()))
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        let mut faults = Self::default();
        for item in text.split(',').map(str::trim).filter(|item| !item.is_empty()) {
            faults.set(item).map_err(|want| format!("FABCHECK_DEVICE_FAULTS: {item:?}: expected {want}"))?;
        }
        Ok(faults)
    }

    fn set(&mut self, item: &str) -> Result<(), String> {
        let (name, value) = item.split_once('=').ok_or("NAME=VALUE")?;
        let value = value.trim();
        let number = || value.parse::<u64>().map_err(|_| "a whole number");
        let switch = || number().ok().filter(|n| *n <= 1).map(|n| n == 1).ok_or("0 or 1");
        let probability = || {
            let parsed = value.parse().ok().filter(|p| (0.0..=1.0).contains(p));
            parsed.ok_or("a probability from 0 to 1")
        };
        match name.trim() {
            "seed" => self.seed = number()?,
            "reorder" => self.reorder = Some(probability()?),
            "rnr" => self.rnr = probability()?,
            "read-error" => self.read_error = probability()?,
            "corrupt" => self.corrupt = probability()?,
            "unresponsive" => self.unresponsive_after = Some(number()?),
            "counter-reset" => self.counter_reset = switch()?,
            "counter-stale" => self.counter_stale = switch()?,
            "foreign-traffic" => match number()? {
                ms @ ..=MAX_FOREIGN_TRAFFIC_MS => self.foreign_traffic = Duration::from_millis(ms),
                _ => return Err(format!("at most {MAX_FOREIGN_TRAFFIC_MS} milliseconds")),
            },
            "no-rdma-read" => self.no_rdma_read = switch()?,
            "no-rdma-write" => self.no_rdma_write = switch()?,
            "rate" => self.rate = Some(number().ok().filter(|rate| *rate > 0).ok_or("bytes a second")?),
            "port-down" => self.port_down = switch()?,
            "other-zone" => self.other_zone = switch()?,
            "count-refused-sends" => self.count_refused_sends = switch()?,
            "no-p2p" => self.no_p2p = switch()?,
            "retransmit" => self.retransmit = probability()?,
            "largest-region" => self.largest_region = Some(number()?),
            _ => return Err(format!("one of {NAMES}")),
        }
        Ok(())
    }
}
