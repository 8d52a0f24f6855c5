//! Sends a program's output to the engine in bounded memory.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use fabcheck_agent::wire::{Reply, Stream};

use crate::replier::Replier;

/// One stream: its head is sent as it comes, its tail at the end, and the middle is counted.
pub struct Output {
    stream: Stream,
    pipe: Option<File>,
    head_left: usize,
    tail_bytes: usize,
    tail: VecDeque<u8>,
    omitted: u64,
}

impl Output {
    pub fn new(stream: Stream, pipe: Option<impl Into<OwnedFd>>, keep_bytes: Option<usize>) -> Self {
        Self {
            stream,
            pipe: pipe.map(Into::into).filter(|pipe| rustix::io::ioctl_fionbio(pipe, true).is_ok()).map(File::from),
            head_left: keep_bytes.unwrap_or(usize::MAX),
            tail_bytes: keep_bytes.unwrap_or(0),
            tail: VecDeque::new(),
            omitted: 0,
        }
    }

    /// `None` once the stream has ended.
    pub fn fd(&self) -> Option<BorrowedFd<'_>> {
        self.pipe.as_ref().map(File::as_fd)
    }

    /// Moves what is in the pipe now, and says whether there was anything.
    pub fn pump(&mut self, replier: &Replier) -> bool {
        let mut buffer = [0; 64 << 10];
        let len = match self.pipe.as_mut().map(|pipe| pipe.read(&mut buffer)) {
            Some(Ok(len)) if len > 0 => len,
            Some(Err(e)) if e.kind() == io::ErrorKind::WouldBlock => return false,
            _ => {
                self.pipe = None;
                return false;
            }
        };
        let (head, rest) = buffer[..len].split_at(len.min(self.head_left));
        self.head_left -= head.len();
        if !head.is_empty() {
            replier.send_with(Reply::Output(self.stream), head);
        }
        self.tail.extend(rest);
        let excess = self.tail.len().saturating_sub(self.tail_bytes);
        self.tail.drain(..excess);
        self.omitted += excess as u64;
        true
    }

    pub fn finish(mut self, replier: &Replier) {
        // A pipe holds at most 1 MiB; more would come from a process that could not be killed.
        for _ in 0..32 {
            if !self.pump(replier) {
                break;
            }
        }
        if self.omitted > 0 {
            replier.send(Reply::Omitted(self.stream, self.omitted));
        }
        if !self.tail.is_empty() {
            replier.send_with(Reply::Output(self.stream), self.tail.make_contiguous());
        }
    }
}
