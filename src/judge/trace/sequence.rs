//! Draws a trace as a sequence diagram in plain text.

use super::{Packet, Trace};

/// The width between the two sides' lines.
const GAP: usize = 34;

impl Trace {
    /// A diagram with the client on the left, and one row for each run of equal packets.
    ///
    /// An arrow starts at the side that posted, so a read's data flows against it.
    pub fn sequence(&self) -> String {
        let mut rows = vec![format!("{:>10}  client{:>width$}", "ms", "server", width = GAP - 4)];
        let alike = |a: &Packet, b: &Packet| {
            (&a.from, &a.kind, a.local, a.message_bytes) == (&b.from, &b.kind, b.local, b.message_bytes)
        };
        rows.extend(self.packets.chunk_by(alike).map(row));
        if self.truncated {
            rows.push(format!("{:>10}  (the trace is incomplete)", "..."));
        }
        rows.join("\n") + "\n"
    }
}

fn row(run: &[Packet]) -> String {
    let first = &run[0];
    let label = match run.len() {
        1 => format!(" {} ", first.kind),
        count => format!(" {} x{count} ", first.kind),
    };
    let shaft = GAP - 1;
    let arrow = match (first.from == "client", first.local) {
        (true, false) => format!("{label:-^shaft$}>"),
        (false, false) => format!("<{label:-^shaft$}"),
        (true, true) => format!("{:<GAP$}", format!("<-'{label}(local)")),
        (false, true) => format!("{:>GAP$}", format!("(local){label}'->")),
    };
    let bytes = run.iter().fold(0u64, |sum, packet| sum.saturating_add(packet.bytes));
    let whole = first.message_bytes.filter(|whole| *whole != first.bytes);
    let whole = whole.map_or_else(String::new, |whole| format!(", message of {whole} B"));
    format!("{:>10.3}  |{arrow}|  {bytes} B{whole}", first.at_ns as f64 / 1e6)
}
