//! Chooses how much of each log and packet trace goes into the page.

use std::path::Path;

use serde_json::{Value, json};

use crate::base::quote::printable;
use crate::base::role::Roles;
use crate::judge::trace::{Packet, Trace};
use crate::store::folder;
use crate::store::record::Run;
use crate::tools::report::went_wrong;

/// For all logs, and for all traces, as they are written in the page.
const LOGS_BYTES: usize = 16 << 20;
const TRACES_BYTES: usize = 4 << 20;
/// With many failures each log gets less, but never too little to show how its program ended.
const MOST_LOG_BYTES: usize = 64 << 10;
const LEAST_LOG_BYTES: usize = 1 << 10;
const MOST_ARROWS: usize = 200;
/// A long trace can shrink to a few arrows, so the bytes that are read have a limit of their own.
const TRACES_READ_BYTES: usize = 256 << 20;

/// Each part is null if the case has none, and has a `missing` if it is not in the page.
#[derive(Clone, Default)]
pub struct Excerpts {
    pub logs: Roles<Value>,
    pub trace: Value,
}

/// One for each case. Cases that went wrong get their share of the limits first.
pub fn gather(run: &Run, dir: &Path) -> Vec<Excerpts> {
    let mut order: Vec<_> = run.cases.iter().enumerate().collect();
    order.sort_by_key(|(_, case)| (!went_wrong(case), !case.flaky && !case.expected_failure));
    let wrong = run.cases.iter().filter(|case| went_wrong(case)).count();
    // Two logs a case, and a fifth to spare for escapes.
    let log_bytes = (LOGS_BYTES * 2 / 5 / wrong.max(1)).clamp(LEAST_LOG_BYTES, MOST_LOG_BYTES);
    let mut logs = Budget { dir, bytes: LOGS_BYTES, read_bytes: usize::MAX };
    let mut traces = Budget { dir, bytes: TRACES_BYTES, read_bytes: TRACES_READ_BYTES };
    let mut all = vec![Excerpts::default(); order.len()];
    for (index, case) in order {
        all[index].logs = case.programs.map(|_, program| {
            let file = program.as_ref().and_then(|program| program.log.as_deref());
            logs.embed(file, |log| Ok(json!({"text": excerpt(log, log_bytes)})))
        });
        all[index].trace = traces.embed(case.trace.as_deref(), sequence);
    }
    all
}

struct Budget<'a> {
    dir: &'a Path,
    bytes: usize,
    read_bytes: usize,
}

impl Budget<'_> {
    fn embed(&mut self, file: Option<&str>, convert: impl Fn(&[u8]) -> Result<Value, String>) -> Value {
        let Some(file) = file else { return Value::Null };
        let full = || json!({"file": file, "missing": "The page has no room for it."});
        if self.bytes == 0 || self.read_bytes == 0 {
            return full();
        }
        let converted = folder::read_file(self.dir, file).map_err(|e| e.to_string()).and_then(|bytes| {
            self.read_bytes = self.read_bytes.saturating_sub(bytes.len());
            convert(&bytes)
        });
        let mut value = match converted {
            Ok(value) => value,
            Err(cause) => return json!({"file": file, "missing": format!("It cannot be read: {cause}.")}),
        };
        let text = value.to_string();
        let cost = text.len() + text.matches('<').count() * ("\\u003c".len() - 1);
        let fits = cost <= self.bytes;
        self.bytes = self.bytes.saturating_sub(cost);
        value["file"] = file.into();
        if fits { value } else { full() }
    }
}

/// The start of a log shows the set-up, and its end the fault.
fn excerpt(log: &[u8], most_bytes: usize) -> String {
    let text = |bytes| printable(&String::from_utf8_lossy(bytes).replace("\r\n", "\n").replace('\r', "\n"));
    if log.len() <= most_bytes {
        return text(log);
    }
    let (head, tail) = (most_bytes / 4, most_bytes - most_bytes / 4);
    format!("{}\n[{} bytes left out]\n{}", text(&log[..head]), log.len() - most_bytes, text(&log[log.len() - tail..]))
}

/// An arrow for each run of equal packets.
fn sequence(file: &[u8]) -> Result<Value, String> {
    let trace: Trace = serde_json::from_slice(file).map_err(|e| e.to_string())?;
    let alike = |a: &Packet, b: &Packet| {
        (&a.from, &a.kind, a.local, a.message_bytes) == (&b.from, &b.kind, b.local, b.message_bytes)
    };
    let arrow = |run: &[Packet]| {
        let Packet { at_ns, from, kind, local, message_bytes, detail, .. } = &run[0];
        let bytes = run.iter().fold(0u64, |sum, packet| sum.saturating_add(packet.bytes));
        json!({"at_ns": at_ns, "from": from, "kind": kind, "local": local, "count": run.len(), "bytes": bytes,
               "message_bytes": message_bytes, "detail": detail})
    };
    let mut runs = trace.packets.chunk_by(alike);
    let arrows: Vec<_> = runs.by_ref().take(MOST_ARROWS).map(arrow).collect();
    let later_packets: usize = runs.map(<[Packet]>::len).sum();
    Ok(json!({"arrows": arrows, "later_packets": later_packets, "truncated": trace.truncated}))
}
