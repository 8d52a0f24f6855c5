//! The options that several workloads share.

use crate::failure::Result;
use crate::oob::{Listen, Listener, OobSocket};
use crate::query::Completion;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, value_parser};
use fabcheck_ofi::Memory;
use std::net::SocketAddr;

pub const MAX_MESSAGE_BYTES: usize = 4 << 30;
const MAX_ITERATIONS: u64 = 1 << 40;

#[derive(Args, Clone, Default)]
pub struct FabricOptions {
    /// The libfabric provider [default: the best that both sides have]
    #[arg(long)]
    pub provider: Option<String>,
    /// The provider's fabric
    #[arg(long, value_name = "NAME")]
    pub fabric: Option<String>,
    /// The provider's domain, which selects a device
    #[arg(long, value_name = "NAME")]
    pub domain: Option<String>,
    /// This host's address on an IP fabric [default: that of the out-of-band connection]
    #[arg(long)]
    pub address: Option<String>,
    /// When a transfer counts as complete
    #[arg(long, value_enum, default_value_t)]
    pub completion: Completion,
    /// Where this side's buffers are
    #[arg(long, default_value = "host", value_parser = memory_parser())]
    pub memory: Memory,
    /// Put this side's host buffer in transparent huge pages
    #[arg(long)]
    pub huge_pages: bool,
    /// Register this side's CUDA buffer as a dma-buf
    #[arg(long)]
    pub dmabuf: bool,
}

fn memory_parser() -> impl TypedValueParser<Value = Memory> {
    PossibleValuesParser::new(["host", "cuda", "neuron"]).map(|name| match name.as_str() {
        "cuda" => Memory::Cuda,
        "neuron" => Memory::Neuron,
        _ => Memory::Host,
    })
}

impl FabricOptions {
    /// The one of these that the two sides must agree on.
    pub fn shared_option(&self) -> (&'static str, String) {
        ("--completion", format!("{:?}", self.completion).to_lowercase())
    }
}

#[derive(Args)]
pub struct PeerOptions {
    /// Be the server, on this out-of-band port
    #[arg(long, value_name = "[ADDRESS:]PORT", value_parser = parse_listen, required_unless_present = "connect")]
    pub listen: Option<Listen>,
    /// Be the client of this server
    #[arg(long, value_name = "HOST:PORT", conflicts_with = "listen")]
    pub connect: Option<String>,
    #[command(flatten)]
    pub fabric: FabricOptions,
}

impl PeerOptions {
    pub fn is_server(&self) -> bool {
        self.listen.is_some()
    }

    /// Comes before anything that can fail, so that the peer can be told why.
    pub fn open_oob(&self) -> Result<OobSocket> {
        match self.listen {
            Some(listen) => Listener::open(listen)?.accept("client"),
            None => self.dial(),
        }
    }

    pub fn dial(&self) -> Result<OobSocket> {
        let target = self.connect.as_deref().unwrap_or_default();
        OobSocket::connect(target, target, None, "server")
    }
}

#[derive(Args)]
pub struct SweepOptions {
    /// Message sizes in bytes [default: 65536; multi-lat: 0 and the powers of two to 4 MiB]
    #[arg(long, value_name = "N,...", value_delimiter = ',', value_parser = parse_bytes)]
    pub sizes: Vec<usize>,
    /// Measured messages, or round trips, of each size [default: 100; multi-lat: 10000, above 8 KiB 1000]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..=MAX_ITERATIONS))]
    pub iterations: Option<u64>,
    /// Unmeasured ones before them [default: 10; multi-lat: 100, above 8 KiB 10]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(..=MAX_ITERATIONS))]
    pub warmup: Option<u64>,
    /// Measure speed only: neither write nor check the bytes
    #[arg(long)]
    pub no_verify: bool,
}

impl SweepOptions {
    pub fn sizes(&self) -> Vec<usize> {
        if self.sizes.is_empty() { vec![65536] } else { self.sizes.clone() }
    }

    pub fn iterations(&self) -> u64 {
        self.iterations.unwrap_or(100)
    }

    pub fn warmup(&self) -> u64 {
        self.warmup.unwrap_or(10)
    }

    /// What the two sides must agree on.
    pub fn shared_options(&self, workload: &str, fabric: &FabricOptions) -> Vec<(&'static str, String)> {
        self.shared_options_with(workload, fabric, &self.sizes(), |_| (self.warmup(), self.iterations()))
    }

    /// The same for a workload with defaults of its own. `rounds` gives a size's warm-up and iterations.
    pub fn shared_options_with(
        &self,
        workload: &str,
        fabric: &FabricOptions,
        sizes: &[usize],
        rounds: impl Fn(usize) -> (u64, u64),
    ) -> Vec<(&'static str, String)> {
        let (warmups, iterations): (Vec<_>, Vec<_>) = sizes.iter().map(|&size| rounds(size)).unzip();
        let in_turn = |mut counts: Vec<u64>| {
            counts.dedup();
            counts.iter().map(u64::to_string).collect::<Vec<_>>().join(" then ")
        };
        vec![
            ("the workload", workload.into()),
            ("--sizes", format!("{sizes:?}")),
            ("--iterations", in_turn(iterations)),
            ("--warmup", in_turn(warmups)),
            ("--no-verify", self.no_verify.to_string()),
            fabric.shared_option(),
        ]
    }
}

#[derive(Args)]
pub struct BandwidthOptions {
    #[command(flatten)]
    pub peer: PeerOptions,
    #[command(flatten)]
    pub sweep: SweepOptions,
    /// Most messages in flight
    #[arg(long, value_name = "N", default_value_t = 64, value_parser = value_parser!(u64).range(1..=65536))]
    pub window: u64,
    /// Let messages arrive before their receives are posted
    #[arg(long)]
    pub unexpected: bool,
    /// As the server, serve this many clients at once, each on an endpoint of its own
    #[arg(long, value_name = "N", default_value_t = 1, conflicts_with = "connect", value_parser = value_parser!(u16).range(1..=256))]
    pub clients: u16,
}

#[derive(Args)]
pub struct LatencyOptions {
    #[command(flatten)]
    pub peer: PeerOptions,
    #[command(flatten)]
    pub sweep: SweepOptions,
    /// Accepted so that one command line serves every workload; one message is in flight
    #[arg(long, hide = true)]
    window: Option<u64>,
}

pub fn parse_listen(text: &str) -> std::result::Result<Listen, &'static str> {
    let anywhere = text.parse().map(|port| Listen { address: None, port });
    let at = |at: SocketAddr| Listen { address: Some(at.ip()), port: at.port() };
    anywhere.or_else(|_| text.parse().map(at)).map_err(|_| "give a port, or an IP address and a port")
}

pub fn parse_bytes(text: &str) -> std::result::Result<usize, String> {
    let bytes = text.parse().ok().filter(|&bytes| bytes <= MAX_MESSAGE_BYTES);
    bytes.ok_or_else(|| format!("give plain bytes, from 0 to {MAX_MESSAGE_BYTES}"))
}
