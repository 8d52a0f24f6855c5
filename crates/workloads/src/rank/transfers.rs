//! A rank's data path: posting, and reading queues and counters.

use super::objects::Objects;
use fabcheck_ofi::{self as ofi, CompletionQueue, Counter, Endpoint, Error, Result, Wait, sys};
use fabcheck_scenario::wire::{self, Count, Event, Reply};
use std::thread;
use std::time::{Duration, Instant};

const MOST_READS_IN_A_ROUND: usize = 1024;
/// An idle poll yields for this long, which is enough for a peer's answer, and then sleeps between rounds. A rank
/// that only drives progress would otherwise take a core from those that have work.
const SPIN_TIME: Duration = Duration::from_micros(300);
const PAUSE: Duration = Duration::from_micros(50);

/// Converts between the wire's enum and the binding's, whose variants have the same names.
macro_rules! same_variant {
    ($value:expr, $type:ident: $($variant:ident)*) => {
        match $value { $(wire::$type::$variant => ofi::$type::$variant,)* }
    };
}

pub fn post(open: &Objects, post: &wire::Post) -> Result<()> {
    let segment = |segment: &wire::Segment| {
        Ok(ofi::Segment {
            at: segment.at.map(|place| open.place(place)).transpose()?,
            len: segment.len as usize,
            region: segment.region.map(|id| open.get(id)).transpose()?,
        })
    };
    let vector = |segments: &[wire::Segment]| segments.iter().map(segment).collect::<Result<Vec<_>>>();
    let remote = |&wire::Remote { address, len, key }| ofi::Remote { address, len: len as usize, key };
    open.get::<Endpoint>(post.endpoint)?.post(&ofi::Post {
        verb: same_variant!(post.verb, Verb: Send Recv Tsend Trecv Read Write Atomic FetchAtomic CompareAtomic),
        form: same_variant!(post.form, Form: Plain Vector Msg Inject Data InjectData),
        local: &vector(&post.local)?,
        peer: post.peer,
        context: post.context.map(|place| open.place(place)).transpose()?,
        flags: post.flags,
        data: post.data,
        tag: post.tag,
        ignore: post.ignore,
        remote: &post.remote.iter().map(remote).collect::<Vec<_>>(),
        datatype: post.datatype,
        op: post.op,
        compare: &vector(&post.compare)?,
        result: &vector(&post.result)?,
    })
}

fn entry(ofi::Entry { context, flags, len, buf, data, tag, source }: ofi::Entry) -> wire::Entry {
    wire::Entry { context, flags, len, buf, data, tag, source }
}

fn read_error(open: &Objects, queue: wire::Read) -> Result<Event> {
    let cq = queue.cq;
    match open.get::<CompletionQueue>(cq)?.read_error(queue.err_data_size as usize) {
        Ok(ofi::ErrorEntry { entry: head, olen, err, prov_errno, err_data_size, err_data, err_data_moved, text }) => {
            let (olen, err_data_size) = (olen as u64, err_data_size as u64);
            let error = wire::ErrorEntry { olen, err, prov_errno, err_data_size, err_data, err_data_moved, text };
            Ok(Event::Error { cq, entry: entry(head), error })
        }
        Err(Error::Returned { rc, .. }) => Ok(Event::Returned { cq, rc, readerr: true, signal_rc: None }),
        Err(error) => Err(error),
    }
}

/// Reads once, and adds what came to `events`. Returns whether that was an entry, of either kind.
fn read(open: &mut Objects, queue: wire::Read, wait: Option<Wait>, events: &mut Vec<Event>) -> Result<bool> {
    let (cq, read) = (queue.cq, ofi::Read { count: queue.count as usize, from: queue.from, wait });
    let object = open.get_mut::<CompletionQueue>(cq)?;
    let rc = match object.read(read, |found| events.push(Event::Entry { cq, entry: entry(found) })) {
        Ok(0) => 0,
        Ok(_) => return Ok(true),
        Err(error) if error.is(sys::FI_EAVAIL as i32) => {
            events.push(read_error(open, queue)?);
            return Ok(matches!(events.last(), Some(Event::Error { .. })));
        }
        Err(Error::Returned { rc, .. }) => rc,
        Err(error) => return Err(error),
    };
    let empty = rc == -(sys::FI_EAGAIN as i64) || (rc == 0 && queue.count == 0);
    if wait.is_some() || !empty {
        events.push(Event::Returned { cq, rc, readerr: false, signal_rc: wait.and(object.signal_rc) });
    }
    Ok(false)
}

fn polled(events: Vec<Event>, counters: Vec<Count>, start: Instant) -> Result<Reply> {
    Ok(Reply::Polled { events, counters, us: start.elapsed().as_micros() as u64 })
}

pub fn poll(
    open: &mut Objects,
    queues: &[wire::Read],
    known: &[Count],
    ms: u32,
    line_waiting: &dyn Fn() -> bool,
) -> Result<Reply> {
    let (start, mut events, mut counters) = (Instant::now(), Vec::new(), known.to_vec());
    loop {
        // Before the round, since the process may have spent all of `ms` off its core.
        let waited = start.elapsed();
        for &queue in queues {
            for _ in 0..MOST_READS_IN_A_ROUND {
                if !read(open, queue, None, &mut events)? {
                    break;
                }
            }
        }
        for count in &mut counters {
            (count.value, count.errors) = open.get::<Counter>(count.counter)?.read()?;
        }
        if !events.is_empty() || counters != known || waited.as_millis() >= ms.into() || line_waiting() {
            return polled(events, counters, start);
        }
        if waited < SPIN_TIME { thread::yield_now() } else { thread::sleep(PAUSE) }
    }
}

pub fn sread(open: &mut Objects, queue: wire::Read, wait: Wait) -> Result<Reply> {
    let (start, mut events) = (Instant::now(), Vec::new());
    read(open, queue, Some(wait), &mut events)?;
    polled(events, Vec::new(), start)
}

pub fn readerr(open: &Objects, queue: wire::Read) -> Result<Reply> {
    let start = Instant::now();
    polled(vec![read_error(open, queue)?], Vec::new(), start)
}
