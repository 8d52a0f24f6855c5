//! The record of posted work requests that `FABCHECK_DEVICE_TRACE` asks for.

use crate::os;
use crate::wire::Header;
use std::fmt::Write as _;
use std::fs::File;
use std::io::Write;
use std::net::Ipv6Addr;

/// How much of a send is kept: more than the provider's longest mandatory header.
pub const HEAD_BYTES: u32 = 128;
const DEFAULT_LIMIT: u64 = 2000;

pub struct Trace {
    file: File,
    records_left: u64,
}

impl Trace {
    pub fn from_env() -> Result<Option<Self>, String> {
        let set = |name| std::env::var_os(name).filter(|value| !value.is_empty());
        let Some(path) = set("FABCHECK_DEVICE_TRACE") else {
            return Ok(None);
        };
        let records_left = match set("FABCHECK_DEVICE_TRACE_LIMIT") {
            None => DEFAULT_LIMIT,
            Some(text) => text
                .to_string_lossy()
                .trim()
                .parse()
                .map_err(|_| format!("FABCHECK_DEVICE_TRACE_LIMIT: {text:?}: expected a whole number"))?,
        };
        match File::options().append(true).create(true).open(&path) {
            Ok(file) => Ok(Some(Self { file, records_left })),
            Err(error) => Err(format!("FABCHECK_DEVICE_TRACE: {}: {error}", path.display())),
        }
    }

    /// Appends a record, and returns the trace unless that was its last.
    pub fn record(mut self, request: &Header, head: &[u8], direct: bool) -> Option<Self> {
        let (op, bytes, qkey) = (request.op.name(), request.total_bytes, request.qkey);
        let ends = [request.source, request.destination];
        let mut line = format!(r#"{{"at_ns":{}"#, os::now().as_nanos());
        if self.records_left == 0 {
            line.push_str(",\"op\":\"cut\"}\n");
        } else {
            let _ = write!(line, r#","op":"{op}""#);
            for (end, address) in ["src", "dst"].iter().zip(ends) {
                let (gid, qpn) = (Ipv6Addr::from(address.gid), address.qpn);
                let _ = write!(line, r#","{end}_gid":"{gid}","{end}_qpn":{qpn}"#);
            }
            line.push_str(if direct { r#","direct":true"# } else { "" });
            let _ = write!(line, r#","qkey":{qkey},"bytes":{bytes},"head":""#);
            head.iter().for_each(|byte| _ = write!(line, "{byte:02x}"));
            line.push_str("\"}\n");
        }
        // One unbuffered write: it outlives a kill, and no other process's line lands inside it.
        self.file.write_all(line.as_bytes()).ok()?;
        self.records_left = self.records_left.checked_sub(1)?;
        Some(self)
    }
}
