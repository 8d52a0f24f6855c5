//! Calls on plain TCP, over the connection that agreed on them.
//!
//! An out-of-band message would be taken for data, so a side that fails just closes the connection.
//! Each request starts with one extra byte, so that an empty one can be seen. Each response ends with its trailer.

use super::calls::{Calls, Corruption, DEFAULT_SPIN, TRAILER_BYTES, Transport};
use crate::failure::{Failure, Result};
use crate::oob::{OobSocket, STALL_TIME};
use crate::os;
use crate::pattern;
use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

const ATTEMPTS_PER_YIELD: u32 = 64;

/// Whole reads and writes that spin, as the providers do, before they sleep.
struct Pipe<'a> {
    oob: &'a mut OobSocket,
    spin: Duration,
    deadline: Option<Instant>,
}

impl Pipe<'_> {
    fn read(&self, bytes: &mut [u8]) -> Result<()> {
        self.repeat(bytes.len(), os::wait_readable, |mut stream, done| stream.read(&mut bytes[done..]))
    }

    fn write(&self, bytes: &[u8]) -> Result<()> {
        self.repeat(bytes.len(), os::wait_writable, |mut stream, done| stream.write(&bytes[done..]))
    }

    fn repeat(
        &self,
        len: usize,
        sleep: fn(&TcpStream, Duration) -> bool,
        mut attempt: impl FnMut(&TcpStream, usize) -> io::Result<usize>,
    ) -> Result<()> {
        let (mut done, mut refusals, mut idle_since) = (0, 0u32, None);
        let mut reported = false;
        while done < len {
            match attempt(self.oob.stream(), done) {
                Ok(0) => return Err(self.oob.lost("it closed the connection")),
                Ok(moved) => (done, refusals, idle_since) = (done + moved, 0, None),
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
                    refusals = refusals.wrapping_add(1);
                    if !refusals.is_multiple_of(ATTEMPTS_PER_YIELD) {
                        continue;
                    }
                    let now = Instant::now();
                    if self.deadline.is_some_and(|deadline| now > deadline) {
                        return Err(Failure::transfer("no response came in time"));
                    }
                    let waited = now - *idle_since.get_or_insert(now);
                    if waited > STALL_TIME && !std::mem::replace(&mut reported, true) {
                        eprintln!(
                            "nothing has completed for {STALL_TIME:?}; pending: {} bytes (plain TCP)",
                            len - done
                        );
                    }
                    if waited >= self.spin {
                        sleep(self.oob.stream(), Duration::from_millis(100));
                    } else {
                        std::thread::yield_now();
                    }
                }
                Err(error) => return Err(self.oob.lost(error)),
            }
        }
        Ok(())
    }
}

pub(super) fn serve(oob: &mut OobSocket, calls: &Calls, spin: Duration) -> Result<Corruption> {
    let pipe = Pipe { oob, spin, deadline: None };
    let (request_end, response_end) = (1 + calls.request_bytes, calls.response_bytes);
    let mut request = vec![0; request_end + TRAILER_BYTES];
    let mut pattern = vec![0; if calls.is_echo() { 0 } else { response_end + TRAILER_BYTES }];
    let mut corruption = Corruption::default();
    for call in 0..calls.count() {
        pipe.read(&mut request[..request_end])?;

        let start = Instant::now();
        calls.check_request(&request[1..request_end], call, &mut corruption);
        let response = if calls.is_echo() { &mut request[1..] } else { &mut pattern[..] };
        let mut sent = 0;
        for piece in calls.pieces().filter(|_| !calls.is_echo()) {
            pattern::fill(&mut response[piece.clone()], calls.response_message(call), piece.start);
            // The last piece goes with the trailer.
            if piece.end < response_end {
                sent = piece.end;
                pipe.write(&response[piece])?;
            }
        }
        response[response_end..].copy_from_slice(&(start.elapsed().as_nanos() as u64).to_le_bytes());
        pipe.write(&response[sent..])?;
    }
    corruption.add(pipe.oob.exchange("corruption", &corruption)?);
    Ok(corruption)
}

pub(super) struct Client<'a> {
    pipe: Pipe<'a>,
    request: Vec<u8>,
    response: Vec<u8>,
    response_bytes: usize,
}

impl<'a> Client<'a> {
    pub fn new(oob: &'a mut OobSocket, calls: &Calls) -> Self {
        Self {
            pipe: Pipe { oob, spin: DEFAULT_SPIN, deadline: None },
            request: vec![0; 1 + calls.request_bytes],
            response: vec![0; calls.response_bytes + TRAILER_BYTES],
            response_bytes: calls.response_bytes,
        }
    }
}

impl Transport for Client<'_> {
    fn describe(&self) -> String {
        match self.pipe.oob.stream().peer_addr() {
            Ok(server) => format!("plain TCP to {server}"),
            Err(_) => "plain TCP".into(),
        }
    }

    fn fill_request(&mut self, message: u64) -> Result<()> {
        pattern::fill(&mut self.request[1..], message, 0);
        Ok(())
    }

    fn call(&mut self, _call: u64, deadline: Option<Instant>) -> Result<Duration> {
        self.pipe.deadline = deadline;
        self.pipe.write(&self.request)?;
        self.pipe.read(&mut self.response)?;
        let nanoseconds = self.response.last_chunk().copied().unwrap_or_default();
        Ok(Duration::from_nanos(u64::from_le_bytes(nanoseconds)))
    }

    fn response(&mut self) -> Result<&[u8]> {
        Ok(&self.response[..self.response_bytes])
    }

    fn finish(&mut self, ours: &Corruption) -> Result<Corruption> {
        self.pipe.oob.exchange("corruption", ours)
    }
}
