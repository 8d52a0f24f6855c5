//! Completion queues, in their plain and extended forms, and completion channels.

use super::admin::{create, destroy};
use super::{Turn, code, object, set_errno, write_sized};
use crate::model::{Gid, MAX_CQES};
use crate::nic::{Channel, Completion, Ring, UNKNOWN_AHN};
use crate::status::{Errno, INVALID};
use crate::sys::{self, efadv_cq, ibv_comp_channel, ibv_context, ibv_cq, ibv_cq_ex};
use crate::{os, runtime};
use std::ffi::{c_int, c_uint, c_void};
use std::io::{self, PipeReader, PipeWriter, Read};
use std::mem::offset_of;
use std::os::fd::AsRawFd;
use std::sync::Arc;

#[repr(C)]
struct Cq {
    verbs: ibv_cq_ex,
    efa: efadv_cq,
    /// What the `read_*` functions describe; `turn` guards it.
    current: Completion,
    turn: Turn,
}

#[repr(C)]
struct CompChannel {
    verbs: ibv_comp_channel,
    reader: PipeReader,
    events: Arc<PipeWriter>,
}

macro_rules! readers {
    ($($name:ident -> $result:ty = $read:expr;)*) => {$(
        unsafe extern "C" fn $name(cq: *mut ibv_cq_ex) -> $result {
            let read: fn(&Completion) -> $result = $read;
            // SAFETY: the queue is live, and the caller is between `start_poll` and `end_poll`.
            read(unsafe { &(*cq.cast::<Cq>()).current })
        }
    )*};
}

readers! {
    read_opcode -> sys::ibv_wc_opcode = |c| c.opcode;
    read_vendor_err -> u32 = |c| c.status.0;
    read_byte_len -> u32 = |c| c.bytes;
    read_imm_data -> u32 = |c| c.immediate.unwrap_or(0);
    read_qp_num -> u32 = |c| c.qp.qpn;
    read_src_qp -> u32 = |c| c.source.qpn;
    read_wc_flags -> c_uint = wc_flags;
    read_slid -> u32 = |c| c.source_ahn.into();
    read_zero -> u8 = |_| 0;
}

fn wc_flags(completion: &Completion) -> c_uint {
    completion.immediate.map_or(0, |_| sys::IBV_WC_WITH_IMM)
}

unsafe fn current(efa: *mut efadv_cq) -> Completion {
    // SAFETY: the caller's pointer is to that field of a live `Cq`.
    unsafe { (*efa.byte_sub(offset_of!(Cq, efa)).cast::<Cq>()).current }
}

/// EFA gives the sender's GID only when it has no address handle to name it by.
unsafe extern "C" fn wc_read_sgid(efa: *mut efadv_cq, gid: *mut sys::ibv_gid) -> c_int {
    // SAFETY: the queue is live and `gid` is valid.
    unsafe {
        if current(efa).source_ahn != UNKNOWN_AHN {
            return -libc::ENOENT;
        }
        gid.cast::<Gid>().write(current(efa).source.gid);
    }
    0
}

unsafe extern "C" fn wc_is_unsolicited(efa: *mut efadv_cq) -> bool {
    // SAFETY: the queue is live.
    unsafe { current(efa).unsolicited }
}

unsafe fn show(cq: *mut ibv_cq_ex, completion: Option<Completion>) -> c_int {
    let Some(completion) = completion else {
        return libc::ENOENT;
    };
    // SAFETY: the queue is live, and the caller has its turn.
    unsafe {
        (*cq).wr_id = completion.wr_id;
        (*cq).status = completion.status.to_verbs();
        (*cq.cast::<Cq>()).current = completion;
    }
    0
}

unsafe extern "C" fn start_poll(cq: *mut ibv_cq_ex, _: *mut sys::ibv_poll_cq_attr) -> c_int {
    // SAFETY: the queue is live.
    unsafe {
        (*cq.cast::<Cq>()).turn.take();
        let result = show(cq, runtime::poll((*cq).handle));
        if result != 0 {
            end_poll(cq);
        }
        result
    }
}

unsafe extern "C" fn next_poll(cq: *mut ibv_cq_ex) -> c_int {
    // SAFETY: the queue is live, and the caller has its turn.
    unsafe { show(cq, runtime::with(|nic| Ok(nic.poll((*cq).handle))).ok().flatten()) }
}

unsafe extern "C" fn end_poll(cq: *mut ibv_cq_ex) {
    // SAFETY: the queue is live.
    unsafe { (*cq.cast::<Cq>()).turn.release() }
}

pub(super) unsafe extern "C" fn poll_cq(cq: *mut ibv_cq, room: c_int, out: *mut sys::ibv_wc) -> c_int {
    for index in 0..room {
        // SAFETY: the queue is live.
        let Some(completion) = runtime::poll(unsafe { (*cq).handle }) else {
            return index;
        };
        let mut wc = sys::ibv_wc {
            wr_id: completion.wr_id,
            status: completion.status.to_verbs(),
            opcode: completion.opcode,
            vendor_err: completion.status.0,
            byte_len: completion.bytes,
            qp_num: completion.qp.qpn,
            src_qp: completion.source.qpn,
            wc_flags: wc_flags(&completion),
            slid: completion.source_ahn,
            ..Default::default()
        };
        wc.__bindgen_anon_1.imm_data = completion.immediate.unwrap_or(0);
        // SAFETY: `out` has `room` entries.
        unsafe { out.add(index as usize).write(wc) };
    }
    room.max(0)
}

pub(super) unsafe extern "C" fn req_notify_cq(cq: *mut ibv_cq, _solicited_only: c_int) -> c_int {
    // SAFETY: the queue is live.
    code(runtime::with(|nic| nic.arm(unsafe { (*cq).handle })))
}

pub(super) unsafe extern "C" fn create_cq_ex(
    context: *mut ibv_context,
    attr: *mut sys::ibv_cq_init_attr_ex,
) -> *mut ibv_cq_ex {
    // SAFETY: `attr` is valid. Only the fields that every version has are read.
    unsafe { ibv_create_cq(context, (*attr).cqe as c_int, (*attr).cq_context, (*attr).channel, 0).cast() }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn efadv_create_cq(
    context: *mut ibv_context,
    attr: *mut sys::ibv_cq_init_attr_ex,
    _efa_attr: *mut c_void,
    _inlen: u32,
) -> *mut ibv_cq_ex {
    // SAFETY: the contracts are the same; every queue has all of EFA's readers.
    unsafe { create_cq_ex(context, attr) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn efadv_cq_from_ibv_cq_ex(cq: *mut ibv_cq_ex) -> *mut efadv_cq {
    // SAFETY: the queue is live.
    unsafe { &raw mut (*cq.cast::<Cq>()).efa }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ibv_create_cq(
    context: *mut ibv_context,
    cqe: c_int,
    cq_context: *mut c_void,
    channel: *mut ibv_comp_channel,
    _vector: c_int,
) -> *mut ibv_cq {
    let mut cq = Box::new(Cq {
        verbs: ibv_cq_ex {
            context,
            channel,
            cq_context,
            cqe,
            start_poll: Some(start_poll),
            next_poll: Some(next_poll),
            end_poll: Some(end_poll),
            read_opcode: Some(read_opcode),
            read_vendor_err: Some(read_vendor_err),
            read_byte_len: Some(read_byte_len),
            read_imm_data: Some(read_imm_data),
            read_qp_num: Some(read_qp_num),
            read_src_qp: Some(read_src_qp),
            read_wc_flags: Some(read_wc_flags),
            read_slid: Some(read_slid),
            read_sl: Some(read_zero),
            read_dlid_path_bits: Some(read_zero),
            ..Default::default()
        },
        efa: efadv_cq { comp_mask: 0, wc_read_sgid, wc_is_unsolicited },
        current: Completion::default(),
        turn: Turn::default(),
    });
    // SAFETY: the context is open, and the channel is null or live.
    unsafe {
        let events = channel.cast::<CompChannel>().as_ref();
        let events = events.map(|events| Channel { events: events.events.clone(), handle: &raw mut *cq as usize });
        let make = || {
            runtime::with(|nic| {
                if !(1..=MAX_CQES as c_int).contains(&cqe) {
                    return Err(INVALID);
                }
                cq.verbs.handle = nic.number();
                // Like libefa, this rounds the depth up to a power of two.
                let depth = (cqe as u32).next_power_of_two();
                cq.verbs.cqe = depth as c_int;
                nic.create_cq(cq.verbs.handle, depth, events);
                Ok(cq)
            })
        };
        create(context, |counts| Some(&counts.create_cq_err), make)
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn efadv_query_cq(cq: *mut ibv_cq, attr: *mut sys::efadv_cq_attr, inlen: u32) -> c_int {
    let describe = |ring: &Ring| sys::efadv_cq_attr {
        comp_mask: 0,
        buffer: ring.buffer(),
        entry_size: ring.entry_bytes as u32,
        num_entries: ring.entries,
        doorbell: ring.doorbell(),
    };
    // SAFETY: the queue is live, and `attr` has `inlen` bytes.
    unsafe {
        match runtime::with(|nic| nic.completion_ring((*cq).handle).map(describe)) {
            Ok(value) => write_sized(attr, inlen, offset_of!(sys::efadv_cq_attr, doorbell), value),
            Err(errno) => code(Err(errno)),
        }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ibv_destroy_cq(cq: *mut ibv_cq) -> c_int {
    // SAFETY: the queue came from `ibv_create_cq`.
    unsafe { destroy((*cq).context, cq.cast::<Cq>(), |nic| nic.destroy_cq((*cq).handle)) }
}

#[unsafe(no_mangle)]
pub extern "C" fn ibv_create_comp_channel(context: *mut ibv_context) -> *mut ibv_comp_channel {
    let pipe =
        io::pipe().and_then(|(reader, writer)| os::set_nonblocking(writer.as_raw_fd()).map(|()| (reader, writer)));
    object(pipe.map_err(Errno::from).map(|(reader, writer)| {
        let verbs = ibv_comp_channel { context, fd: reader.as_raw_fd(), refcnt: 0 };
        Box::new(CompChannel { verbs, reader, events: Arc::new(writer) })
    }))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ibv_destroy_comp_channel(channel: *mut ibv_comp_channel) -> c_int {
    let channel = channel.cast::<CompChannel>();
    // SAFETY: the channel came from `ibv_create_comp_channel`, and is freed only once unused.
    unsafe {
        if Arc::strong_count(&(*channel).events) > 1 {
            return code(Err(Errno(libc::EBUSY)));
        }
        drop(Box::from_raw(channel));
    }
    0
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ibv_get_cq_event(
    channel: *mut ibv_comp_channel,
    cq: *mut *mut ibv_cq,
    cq_context: *mut *mut c_void,
) -> c_int {
    // SAFETY: the channel is live.
    let mut reader = unsafe { &(*channel.cast::<CompChannel>()).reader };
    loop {
        // It blocks or not as the caller has set the descriptor.
        let mut event = [0; 8];
        if let Err(error) = reader.read(&mut event) {
            set_errno(error.into());
            return -1;
        }
        // The events of a queue that has been destroyed are passed over.
        let event = usize::from_ne_bytes(event);
        if runtime::with(|nic| Ok(nic.has_cq_at(event))) == Ok(true) {
            // SAFETY: an event is the address of a live queue, and the results are valid places.
            unsafe {
                *cq = event as *mut ibv_cq;
                *cq_context = (**cq).cq_context;
            }
            return 0;
        }
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn ibv_ack_cq_events(_: *mut ibv_cq, _count: c_uint) {}
