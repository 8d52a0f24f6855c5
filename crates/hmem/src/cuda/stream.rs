//! Streams and events. A call that waits for one, or asks about it, first finishes all [`pending`] work.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::c_uint;
use std::sync::Mutex;
use std::time::Instant;

use super::error::{INVALID_HANDLE, INVALID_VALUE, Status, give, require};
use super::{context, pending};
use crate::{Out, lock, new_handle};

pub const DEFAULT: usize = 0;
/// `CU_STREAM_PER_THREAD`, the highest of the streams that exist without being created.
const LAST_BUILT_IN: usize = 2;
const STREAM_NON_BLOCKING: c_uint = 1;
const EVENT_DISABLE_TIMING: c_uint = 2;

struct Event {
    timed: bool,
    recorded: Option<Instant>,
}

static STREAMS: Mutex<BTreeSet<usize>> = Mutex::new(BTreeSet::new());
static EVENTS: Mutex<BTreeMap<usize, Event>> = Mutex::new(BTreeMap::new());

pub fn usable(stream: usize) -> Status {
    if stream <= LAST_BUILT_IN {
        return context::current().map(drop);
    }
    require(lock(&STREAMS).contains(&stream), INVALID_HANDLE)
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamCreate(stream: Out<usize>, flags: c_uint) -> Status {
    context::current()?;
    require(flags & !STREAM_NON_BLOCKING == 0, INVALID_VALUE)?;
    let handle = new_handle();
    give(stream, handle)?;
    lock(&STREAMS).insert(handle);
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamDestroy_v2(stream: usize) -> Status {
    require(lock(&STREAMS).remove(&stream), INVALID_HANDLE)
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamSynchronize(stream: usize) -> Status {
    usable(stream).map(|()| pending::finish())
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamQuery(stream: usize) -> Status {
    cuStreamSynchronize(stream)
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamWaitEvent(stream: usize, event: usize, _flags: c_uint) -> Status {
    usable(stream)?;
    require(lock(&EVENTS).contains_key(&event), INVALID_HANDLE)
}

#[unsafe(no_mangle)]
extern "C" fn cuEventCreate(event: Out<usize>, flags: c_uint) -> Status {
    context::current()?;
    let handle = new_handle();
    give(event, handle)?;
    let timed = flags & EVENT_DISABLE_TIMING == 0;
    lock(&EVENTS).insert(handle, Event { timed, recorded: None });
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn cuEventDestroy_v2(event: usize) -> Status {
    require(lock(&EVENTS).remove(&event).is_some(), INVALID_HANDLE)
}

#[unsafe(no_mangle)]
extern "C" fn cuEventRecord(event: usize, stream: usize) -> Status {
    usable(stream)?;
    lock(&EVENTS).get_mut(&event).ok_or(INVALID_HANDLE)?.recorded = Some(Instant::now());
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn cuEventQuery(event: usize) -> Status {
    pending::finish();
    require(lock(&EVENTS).contains_key(&event), INVALID_HANDLE)
}

#[unsafe(no_mangle)]
extern "C" fn cuEventSynchronize(event: usize) -> Status {
    cuEventQuery(event)
}

#[unsafe(no_mangle)]
extern "C" fn cuEventElapsedTime(milliseconds: Out<f32>, start: usize, end: usize) -> Status {
    let events = lock(&EVENTS);
    let time = |handle| {
        let event = events.get(&handle).filter(|event| event.timed);
        event.and_then(|event| event.recorded).ok_or(INVALID_HANDLE)
    };
    let (start, end) = (time(start)?, time(end)?);
    // `Instant` subtraction saturates, so one of the two terms is zero.
    let seconds = (end - start).as_secs_f32() - (start - end).as_secs_f32();
    give(milliseconds, seconds * 1e3)
}

/// The name that CUDA 13's header gives the same function.
#[unsafe(no_mangle)]
extern "C" fn cuEventElapsedTime_v2(milliseconds: Out<f32>, start: usize, end: usize) -> Status {
    cuEventElapsedTime(milliseconds, start, end)
}
