//! One connection to a process, as a stream of frames that never blocks.
//!
//! The frames go through a [`Pipe`]. A socket hands that over, wakes an end that sleeps, and tells of its death.

use crate::memory::Denied;
use crate::os::Epoll;
use crate::pipe::Pipe;
use crate::wire::{FRAGMENT_BYTES, HEADER_BYTES, Header};
use rustix::io::Errno;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
    recvmsg, send, sendmsg,
};
use std::collections::VecDeque;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;

pub type LinkId = u64;

const INBOX_BYTES: usize = 2 * (HEADER_BYTES + FRAGMENT_BYTES as usize);

pub struct Link {
    id: LinkId,
    stream: UnixStream,
    /// The end that accepted has it once the first byte has come.
    pipe: Option<Pipe>,
    hung_up: bool,
    inbox: Inbox,
    outbox: Vec<u8>,
    sent_bytes: usize,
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
    /// The end that has `connected` makes the pipe.
    pub fn new(id: LinkId, stream: UnixStream, connected: bool, epoll: &Epoll) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        let pipe = connected.then(Pipe::create).transpose()?;
        if let Some((pipe, file)) = &pipe {
            pipe.ask_for_waking();
            let (fds, mut space) = ([file.as_fd()], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
            let mut control = SendAncillaryBuffer::new(&mut space);
            control.push(SendAncillaryMessage::ScmRights(&fds));
            sendmsg(&stream, &[IoSlice::new(&[0])], &mut control, SendFlags::NOSIGNAL)?;
        }
        epoll.control(libc::EPOLL_CTL_ADD, stream.as_raw_fd(), libc::EPOLLIN, id)?;
        Ok(Self {
            id,
            stream,
            pipe: pipe.map(|(pipe, _)| pipe),
            hung_up: false,
            inbox: Inbox { buffer: vec![0; INBOX_BYTES], start: 0, end: 0 },
            outbox: Vec::new(),
            sent_bytes: 0,
            waiting: VecDeque::new(),
            asked_bytes: 0,
        })
    }

    /// Takes what has come on the socket.
    pub fn hear(&mut self) {
        let (mut wakes, mut space) = ([0; 64], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
        let mut control = RecvAncillaryBuffer::new(&mut space);
        match recvmsg(&self.stream, &mut [IoSliceMut::new(&mut wakes)], &mut control, RecvFlags::CMSG_CLOEXEC) {
            Err(Errno::AGAIN | Errno::INTR) => return,
            result => self.hung_up = !result.is_ok_and(|message| message.bytes > 0),
        }
        if let Some(RecvAncillaryMessage::ScmRights(mut fds)) = control.drain().next() {
            self.pipe = fds.next().and_then(|fd| Pipe::join(&fd.into()).ok());
        }
        self.hung_up |= self.pipe.is_none();
    }

    pub fn ask_for_waking(&self) {
        self.pipe.iter().for_each(Pipe::ask_for_waking);
    }

    /// Whether there is something to read, room for what waits to be sent, or an end.
    pub fn has_news(&self) -> bool {
        self.hung_up
            || self.pipe.as_ref().is_some_and(|pipe| pipe.unread() > 0 || self.unsent_bytes() > 0 && pipe.room() > 0)
    }

    fn wake_peer(&self) {
        if self.pipe.as_ref().is_some_and(Pipe::take_wish) {
            let _ = send(&self.stream, &[0], SendFlags::NOSIGNAL);
        }
    }

    /// Reads what has arrived and lends out the inbox; `None` once the other end is gone and all of it has been read.
    pub fn receive(&mut self) -> Option<Inbox> {
        let inbox = &mut self.inbox;
        inbox.buffer.copy_within(inbox.start..inbox.end, 0);
        (inbox.start, inbox.end) = (0, inbox.end - inbox.start);
        let (bytes, was_full) = self.pipe.as_ref()?.read(&mut inbox.buffer[inbox.end..]);
        inbox.end += bytes;
        if was_full {
            self.wake_peer();
        }
        (bytes > 0 || !self.hung_up).then(|| std::mem::take(&mut self.inbox))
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

    /// Sends what the pipe has room for.
    pub fn flush(&mut self) {
        if let Some(pipe) = self.pipe.as_ref().filter(|_| self.unsent_bytes() > 0) {
            self.sent_bytes += pipe.write(&self.outbox[self.sent_bytes..]);
            self.wake_peer();
        }
        if self.sent_bytes >= self.unsent_bytes() {
            self.outbox.drain(..std::mem::take(&mut self.sent_bytes));
        }
    }

    /// Closing alone would leave the socket in the set while a forked child still has it.
    pub fn close(self, epoll: &Epoll) {
        let _ = epoll.control(libc::EPOLL_CTL_DEL, self.stream.as_raw_fd(), 0, self.id);
    }
}
