//! What a message should cost: by RDMA, by the kernel's TCP, or by a line fitted to a sweep.

pub mod file;
pub mod fit;

use serde::{Deserialize, Serialize};

/// What assertions can write after `model.`.
pub const NAMES: [&str; 4] = ["latency_us", "round_trip_us", "mb_per_sec", "line_mb_per_sec"];

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Parameters {
    line_gbit_per_sec: Positive,
    rdma: Rdma,
    tcp: Tcp,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Rdma {
    post_send_us: Cost,
    poll_cqe_us: Cost,
    hca_us: Cost,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Tcp {
    syscall_send_us: Cost,
    syscall_recv_us: Cost,
    stack_us: Cost,
    copy_send_ns_per_byte: Cost,
    copy_recv_ns_per_byte: Cost,
    irq_us_per_packet: Cost,
    mtu: Positive,
}

/// Parameters are bounded so that every figure stays within the assertions' exact numbers.
const MAX_PARAMETER: f64 = 1e6;

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, Serialize)]
#[serde(try_from = "f64")]
struct Cost(f64);

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, Serialize)]
#[serde(try_from = "f64")]
struct Positive(f64);

fn bounded(value: f64, least: f64) -> Result<f64, String> {
    match (least..=MAX_PARAMETER).contains(&value) {
        true => Ok(value),
        false => Err(format!("expected a number from {least} to {MAX_PARAMETER}, found {value:?}")),
    }
}

impl TryFrom<f64> for Cost {
    type Error = String;

    fn try_from(value: f64) -> Result<Self, String> {
        bounded(value, 0.0).map(Self)
    }
}

impl TryFrom<f64> for Positive {
    type Error = String;

    fn try_from(value: f64) -> Result<Self, String> {
        bounded(value, 0.001).map(Self)
    }
}

/// The way that a message takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Path {
    Rdma,
    Tcp,
}

/// A fixed cost, and a cost for each byte.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct Line {
    pub fixed_us: f64,
    pub ns_per_byte: f64,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub enum Curve {
    Path(Path),
    Line(Line),
}

/// The model that a case's results are compared with.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Model {
    pub curve: Curve,
    pub parameters: Parameters,
}

impl Line {
    pub fn time_us(&self, bytes: u64) -> f64 {
        self.fixed_us + self.ns_per_byte * bytes as f64 / 1e3
    }
}

impl Parameters {
    pub fn line_mb_per_sec(&self) -> f64 {
        self.line_gbit_per_sec.0 * 125.0
    }

    /// Half a round trip.
    pub fn latency_us(&self, path: Path, bytes: u64) -> f64 {
        let (Self { rdma, tcp, .. }, bytes) = (self, bytes as f64);
        let overhead_us = match path {
            Path::Rdma => rdma.post_send_us.0 + rdma.poll_cqe_us.0 + rdma.hca_us.0,
            Path::Tcp => {
                let interrupts_us = (bytes / tcp.mtu.0).ceil().max(1.0) * tcp.irq_us_per_packet.0;
                let copies_us = bytes * (tcp.copy_send_ns_per_byte.0 + tcp.copy_recv_ns_per_byte.0) / 1e3;
                tcp.syscall_send_us.0 + tcp.syscall_recv_us.0 + tcp.stack_us.0 + interrupts_us + copies_us
            }
        };
        overhead_us + bytes / self.line_mb_per_sec()
    }
}

impl Model {
    /// One of [`NAMES`], for messages of `bytes`. A round trip starts with a request of
    /// `request_bytes`.
    pub fn value(&self, name: &str, bytes: u64, request_bytes: u64) -> Option<f64> {
        let latency_us = |bytes| match self.curve {
            Curve::Path(path) => self.parameters.latency_us(path, bytes),
            Curve::Line(line) => line.time_us(bytes),
        };
        match name {
            "latency_us" => Some(latency_us(bytes)),
            "round_trip_us" => Some(latency_us(request_bytes) + latency_us(bytes)),
            "mb_per_sec" if bytes == 0 => Some(0.0),
            "mb_per_sec" => Some(bytes as f64 / latency_us(bytes)),
            "line_mb_per_sec" => Some(self.parameters.line_mb_per_sec()),
            _ => None,
        }
    }
}
