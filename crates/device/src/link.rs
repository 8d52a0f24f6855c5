//! One connection to a process, as a stream of frames that never blocks.

use crate::memory::Denied;
use crate::os::{self, Epoll};
use crate::wire::{FRAGMENT_BYTES, HEADER_BYTES, Header};
use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;

pub type LinkId = u64;

const INBOX_BYTES: usize = 2 * (HEADER_BYTES + FRAGMENT_BYTES as usize);

pub struct Link {
    id: LinkId,
    stream: UnixStream,
    inbox: Inbox,
    outbox: Vec<u8>,
    sent_bytes: usize,
    awaits_room: bool,
    /// Work requests with fragments still to issue, oldest first.
    pub waiting: VecDeque<u64>,
    /// Bytes that reads have asked for and not yet got, which the responder may have to buffer.
    pub asked_bytes: u32,
}

/// Bytes read and not yet handled. It leaves its link while its frames are being answered.
#[derive(Default)]
pub struct Inbox {
    buffer: Vec<u8>,
    start: usize,
    end: usize,
}

impl Inbox {
    pub fn next_frame(&mut self) -> Option<(Header, &mut [u8])> {
        let (header, rest) = self.buffer[self.start..self.end].split_first_chunk_mut()?;
        let header = Header::from_bytes(*header);
        let payload = rest.get_mut(..header.payload_bytes as usize)?;
        self.start += HEADER_BYTES + payload.len();
        Some((header, payload))
    }
}

impl Link {
    pub fn new(id: LinkId, stream: UnixStream, epoll: &Epoll) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        epoll.control(libc::EPOLL_CTL_ADD, stream.as_raw_fd(), libc::EPOLLIN, id)?;
        Ok(Self {
            id,
            stream,
            inbox: Inbox { buffer: vec![0; INBOX_BYTES], start: 0, end: 0 },
            outbox: Vec::new(),
            sent_bytes: 0,
            awaits_room: false,
            waiting: VecDeque::new(),
            asked_bytes: 0,
        })
    }

    /// Reads what has arrived and lends out the inbox; `None` once the other end is gone.
    pub fn receive(&mut self) -> Option<Inbox> {
        let inbox = &mut self.inbox;
        inbox.buffer.copy_within(inbox.start..inbox.end, 0);
        (inbox.start, inbox.end) = (0, inbox.end - inbox.start);
        match self.stream.read(&mut inbox.buffer[inbox.end..]) {
            Ok(0) => return None,
            Ok(bytes) => inbox.end += bytes,
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
            Err(_) => return None,
        }
        Some(std::mem::take(inbox))
    }

    pub fn give_back(&mut self, inbox: Inbox) {
        self.inbox = inbox;
    }

    /// Queues a frame whose payload `fill` appends; nothing is queued if that is denied.
    pub fn push(
        &mut self,
        mut header: Header,
        fill: impl FnOnce(&mut Vec<u8>) -> Result<(), Denied>,
    ) -> Result<&mut [u8], Denied> {
        let start = self.outbox.len();
        self.outbox.resize(start + HEADER_BYTES, 0);
        fill(&mut self.outbox).inspect_err(|_| self.outbox.truncate(start))?;
        let (head, payload) = self.outbox[start..].split_at_mut(HEADER_BYTES);
        header.payload_bytes = payload.len() as u32;
        head.copy_from_slice(&header.to_bytes());
        Ok(payload)
    }

    pub fn unsent_bytes(&self) -> usize {
        self.outbox.len() - self.sent_bytes
    }

    /// Sends what the socket has room for, and asks to be told of room for the rest.
    pub fn flush(&mut self, epoll: &Epoll) {
        let fd = self.stream.as_raw_fd();
        if self.unsent_bytes() > 0 {
            match os::send(fd, &self.outbox[self.sent_bytes..]) {
                Ok(bytes) => self.sent_bytes += bytes,
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
                // Replies that the peer sent before it went are still to be read, so the link
                // lives on until reading finds its end.
                Err(_) => {
                    self.sent_bytes = self.outbox.len();
                    let _ = self.stream.shutdown(std::net::Shutdown::Both);
                }
            }
        }
        if self.sent_bytes >= self.unsent_bytes() {
            self.outbox.drain(..std::mem::take(&mut self.sent_bytes));
        }
        if self.awaits_room == self.outbox.is_empty() {
            self.awaits_room = !self.awaits_room;
            let events = libc::EPOLLIN | if self.awaits_room { libc::EPOLLOUT } else { 0 };
            let _ = epoll.control(libc::EPOLL_CTL_MOD, fd, events, self.id);
        }
    }

    /// Closing alone would leave the socket in the set while a forked child still has it.
    pub fn close(self, epoll: &Epoll) {
        let _ = epoll.control(libc::EPOLL_CTL_DEL, self.stream.as_raw_fd(), 0, self.id);
    }
}
