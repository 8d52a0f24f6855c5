//! `pingpong server` and `pingpong client`: a lasting server of many clients, and a client that
//! prints one line of JSON.

use super::calls::{Backend, CallOptions, DEFAULT_SPIN};
use super::client;
use super::server::Service;
use crate::failure::{Failure, Result};
use crate::oob::{Listen, Listener, OobSocket};
use crate::options::{FabricOptions, parse_bytes};
use crate::os::StopSignals;
use crate::report::{self, microseconds};
use serde_json::json;
use std::net::IpAddr;
use std::os::unix::process::CommandExt;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{env, process, thread};

const CALL_TIMEOUT: Duration = Duration::from_secs(2);
/// For each wait before and after the calls, when the server may be starting libfabric.
const OOB_TIMEOUT: Duration = Duration::from_secs(10);
const GID_VARIABLE: &str = "FI_VERBS_GID_IDX";

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Serve any number of clients until SIGINT, SIGTERM or --seconds
    Server(ServerOptions),
    /// Call such a server, and print one line of JSON
    Client(ClientOptions),
}

#[derive(clap::Args)]
struct CommonOptions {
    #[arg(long, default_value_t = 18600)]
    port: u16,
    /// The libfabric provider of the rdma backend [default: the best that both sides have]
    #[arg(long)]
    provider: Option<String>,
    /// The device, as libfabric names its domain
    #[arg(long, value_name = "NAME")]
    dev: Option<String>,
    /// The GID index of the verbs provider; -1 leaves it to the provider
    #[arg(long, value_name = "N", default_value_t = -1, allow_negative_numbers = true)]
    gid: i32,
}

#[derive(clap::Args)]
pub(super) struct ServerOptions {
    #[command(flatten)]
    common: CommonOptions,
    /// Listen only on this address
    #[arg(long, value_name = "ADDRESS")]
    bind: Option<IpAddr>,
    #[arg(long, value_enum, value_delimiter = ',', default_value = "tcp,rdma")]
    backends: Vec<Backend>,
    /// Most bytes in a request
    #[arg(long, value_name = "N", default_value_t = 1 << 20, value_parser = parse_bytes)]
    max_req: usize,
    /// Most bytes in a response
    #[arg(long, value_name = "N", default_value_t = 32 << 20, value_parser = parse_bytes)]
    max_resp: usize,
    /// How long to spin for a client's next request before sleeping
    #[arg(long, value_name = "N", default_value_t = DEFAULT_SPIN.as_micros() as u64)]
    spin_us: u64,
    /// Stop after this long; 0 is never
    #[arg(long, value_name = "N", default_value_t = 0)]
    seconds: u64,
}

#[derive(clap::Args)]
pub(super) struct ClientOptions {
    #[command(flatten)]
    common: CommonOptions,
    #[arg(long, value_name = "HOST")]
    server: String,
    /// Connect from this address
    #[arg(long, value_name = "ADDRESS")]
    local: Option<IpAddr>,
    #[command(flatten)]
    calls: CallOptions,
    /// Check every byte
    #[arg(long)]
    check: bool,
    /// Text to repeat in the output
    #[arg(long, value_name = "TEXT", default_value = "")]
    label: String,
}

impl CommonOptions {
    fn fabric(&self) -> Result<FabricOptions> {
        // libfabric takes the index only from its environment, which is safely set only by starting anew.
        let gid = self.gid.to_string();
        if self.gid >= 0 && env::var(GID_VARIABLE).as_ref() != Ok(&gid) {
            let error =
                process::Command::new("/proc/self/exe").args(env::args_os().skip(1)).env(GID_VARIABLE, gid).exec();
            return Err(Failure::setup(format!("cannot restart with {GID_VARIABLE} set: {error}")));
        }
        Ok(FabricOptions { provider: self.provider.clone(), domain: self.dev.clone(), ..Default::default() })
    }
}

pub(super) fn run(command: &Command) -> Result<()> {
    match command {
        Command::Server(options) => serve(options),
        Command::Client(options) => call(options),
    }
}

#[derive(Default)]
struct Totals {
    connections: u64,
    requests: u64,
    bytes: u64,
    errors: u64,
}

fn serve(options: &ServerOptions) -> Result<()> {
    let service = Arc::new(Service {
        backends: options.backends.clone(),
        max_request_bytes: options.max_req,
        max_response_bytes: options.max_resp,
        spin: Duration::from_micros(options.spin_us),
        fabric: options.common.fabric()?,
    });
    let signals = StopSignals::hold();
    let listener = Listener::open(Listen { address: options.bind, port: options.common.port })?;
    let totals = Arc::new(Mutex::new(Totals::default()));
    let (start, mut clients) = (Instant::now(), Vec::new());
    let in_time = || options.seconds == 0 || start.elapsed().as_secs() < options.seconds;
    while in_time() && !signals.arrived() {
        clients.retain(|client: &thread::JoinHandle<()>| !client.is_finished());
        match listener.accept_within("client", Duration::from_millis(100)) {
            Ok(None) => {}
            Ok(Some(oob)) => {
                let (service, totals) = (service.clone(), totals.clone());
                clients.push(thread::spawn(move || serve_one(&service, oob, &totals)));
            }
            Err(failure) => {
                // Such as a lack of descriptors, which passes when clients leave.
                eprintln!("{}", failure.cause);
                thread::sleep(Duration::from_millis(100));
            }
        }
    }
    // A client that has just ended is still to be counted.
    let stop = Instant::now();
    while clients.iter().any(|client| !client.is_finished()) && stop.elapsed() < Duration::from_secs(1) {
        thread::sleep(Duration::from_millis(5));
    }
    let Totals { connections, requests, bytes, errors } = *totals.lock().unwrap_or_else(PoisonError::into_inner);
    eprintln!("pingpong server done: conns {connections} requests {requests} bytes {bytes} errors {errors}");
    // Exit handlers would shut libfabric down while threads are still serving clients.
    crate::os::exit_now(0)
}

fn serve_one(service: &Service, mut oob: OobSocket, totals: &Mutex<Totals>) {
    let totals = || totals.lock().unwrap_or_else(PoisonError::into_inner);
    totals().connections += 1;
    oob.fatal = false;
    let outcome = service.serve(&mut oob).and_then(|(calls, corruption)| {
        let mut totals = totals();
        totals.requests += calls.count();
        totals.bytes += calls.count() * calls.response_bytes as u64;
        corruption.verdict()
    });
    if let Err(failure) = outcome {
        eprintln!("{}", failure.cause);
        totals().errors += 1;
    }
}

fn call(options: &ClientOptions) -> Result<()> {
    let fabric = options.common.fabric()?;
    let (host, port) = (options.server.as_str(), options.common.port);
    let mut oob = OobSocket::connect((host, port), &format!("{host} port {port}"), options.local, "server")?;
    oob.timeout = Some(OOB_TIMEOUT);
    let calls = options.calls.calls(options.check);
    let outcome = client::run(&mut oob, &calls, &fabric, Some(CALL_TIMEOUT))?;
    report::line(json!({
        "label": options.label,
        "backend": calls.backend,
        "desc": outcome.description,
        "req": calls.request_bytes,
        "resp": calls.response_bytes,
        "segs": calls.segments,
        "iters": calls.iterations,
        "check": calls.verify,
        "bad_bytes": outcome.corruption.bad_bytes,
        "lat_us": outcome.latency,
        "server_us_mean": microseconds(outcome.server_time),
        "resp_MBps": outcome.row.mb_per_sec(),
    }))?;
    outcome.corruption.verdict()
}
