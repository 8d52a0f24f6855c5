//! Calls on a libfabric provider.
//!
//! A request is a message. A small response comes back in one message with its trailer. A large one
//! is written into the client's segments with the call's number as remote completion data, and
//! the trailer follows as a message.

use super::calls::{Calls, Corruption, PIECE_BYTES, TRAILER_BYTES, Transport};
use crate::connection::{Connection, DATA_OFFSET, Needs};
use crate::failure::Result;
use crate::oob::OobSocket;
use crate::options::FabricOptions;
use crate::query::Operations;
use crate::{pattern, remote_data};
use fabcheck_ofi::Span;
use std::time::{Duration, Instant};

const LARGEST_INLINE_BYTES: usize = 8192;

/// Where things lie in the buffer of either side.
struct Layout {
    request: Span,
    response: Span,
    trailer: Span,
    /// The message that answers: the trailer, after the response if that is small.
    reply: Span,
    writes: usize,
}

impl Layout {
    fn new(calls: &Calls, is_server: bool) -> Self {
        let request = Span { offset: DATA_OFFSET, len: calls.request_bytes };
        // A server echoes the request from where it arrived.
        let gap = if is_server && calls.is_echo() { 0 } else { request.len.next_multiple_of(4096) };
        let response = Span { offset: DATA_OFFSET + gap, len: calls.response_bytes };
        let trailer = Span { offset: response.offset + response.len, len: TRAILER_BYTES };
        let (reply, writes) = match response.len {
            ..=LARGEST_INLINE_BYTES => (Span { len: response.len + trailer.len, ..response }, 0),
            _ => (trailer, calls.pieces().flat_map(|piece| calls.split(piece)).count()),
        };
        Self { request, response, trailer, reply, writes }
    }

    fn needs(&self) -> Needs {
        let largest_write = self.response.len.min(PIECE_BYTES);
        Needs {
            operations: Operations::RmaWithData,
            data_bytes: self.trailer.offset + self.trailer.len - DATA_OFFSET,
            largest_message_bytes: self.request.len.max(self.reply.len).max(largest_write),
            depth: self.writes + 2,
        }
    }
}

pub(super) fn serve(oob: &mut OobSocket, calls: &Calls, fabric: &FabricOptions, spin: Duration) -> Result<Corruption> {
    let (layout, target) = (Layout::new(calls, true), Layout::new(calls, false).response);
    Connection::run(oob, true, fabric, layout.needs(), |connection| {
        connection.spin = Some(spin);
        let mut corruption = Corruption::default();
        for call in 0..calls.count() {
            connection.post(|endpoint| endpoint.receive(layout.request, 0))?;
            connection.finish_receives()?;
            let start = Instant::now();
            if calls.verify {
                calls.check_request(connection.endpoint.buffer().read(layout.request)?, call, &mut corruption);
            }
            for piece in calls.pieces() {
                let at = |offset, len| Span { offset: layout.response.offset + offset, len };
                if !calls.is_echo() {
                    let fill = |bytes: &mut [u8]| pattern::fill(bytes, calls.response_message(call), piece.start);
                    connection.endpoint.buffer().write(at(piece.start, piece.len()), fill)?;
                }
                if layout.writes > 0 {
                    for part in calls.split(piece) {
                        let span = at(part.start, part.len());
                        connection
                            .post(|endpoint| endpoint.write(span, target.offset + part.start, Some(call as u32)))?;
                    }
                    // A provider without a thread of its own moves data only when polled.
                    connection.endpoint.poll()?;
                }
            }
            let nanoseconds = (start.elapsed().as_nanos() as u64).to_le_bytes();
            connection.endpoint.buffer().write(layout.trailer, |bytes| bytes.copy_from_slice(&nanoseconds))?;
            connection.post(|endpoint| endpoint.send(layout.reply, 0))?;
            connection.finish_transmits()?;
        }
        corruption.add(connection.exchange("corruption", &corruption)?);
        Ok(corruption)
    })
}

struct Client<'a, 'b> {
    connection: &'a mut Connection<'b>,
    layout: Layout,
}

pub(super) fn connect<T>(
    oob: &mut OobSocket,
    calls: &Calls,
    fabric: &FabricOptions,
    work: impl FnOnce(&mut dyn Transport) -> Result<T>,
) -> Result<T> {
    let layout = Layout::new(calls, false);
    Connection::run(oob, false, fabric, layout.needs(), |connection| work(&mut Client { connection, layout }))
}

impl Transport for Client<'_, '_> {
    fn describe(&self) -> String {
        self.connection.description.clone()
    }

    fn fill_request(&mut self, message: u64) -> Result<()> {
        self.connection.fill(self.layout.request, message)
    }

    fn call(&mut self, call: u64, deadline: Option<Instant>) -> Result<Duration> {
        let Self { connection, layout } = self;
        connection.deadline = deadline.map(|deadline| (deadline, "no response came"));
        connection.post(|endpoint| endpoint.send(layout.request, 0))?;
        connection.post(|endpoint| endpoint.receive(layout.reply, 0))?;
        connection.wait(|endpoint| {
            endpoint.receives_pending + endpoint.transmits_pending == 0 && endpoint.remote_data.len() >= layout.writes
        })?;
        connection.deadline = None;
        remote_data::check(&mut connection.endpoint.remote_data, call..call + 1, layout.writes)?;
        connection.endpoint.remote_data.clear();
        let mut nanoseconds = [0; TRAILER_BYTES];
        nanoseconds.copy_from_slice(connection.endpoint.buffer().read(layout.trailer)?);
        Ok(Duration::from_nanos(u64::from_le_bytes(nanoseconds)))
    }

    fn response(&mut self) -> Result<&[u8]> {
        Ok(self.connection.endpoint.buffer().read(self.layout.response)?)
    }

    fn finish(&mut self, ours: &Corruption) -> Result<Corruption> {
        self.connection.exchange("corruption", ours)
    }
}
