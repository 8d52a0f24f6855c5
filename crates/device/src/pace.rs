//! Chooses between yielding and sleeping, for a thread that expects work soon.
//!
//! Yielding is much the quicker while the other threads on the processor yield too. Behind one that does not, it loses
//! a whole time slice, and only a sleeper is let in ahead of that one.

use crate::os;
use std::cell::Cell;
use std::time::Duration;

/// A yield that takes longer has met a thread that keeps the processor.
const SLOW_YIELD: Duration = Duration::from_micros(700);
/// After one, the thread does not yield for a time that doubles as long as it meets more.
const SHORTEST_BREAK: Duration = Duration::from_millis(2);
const LONGEST_BREAK: Duration = Duration::from_millis(500);

thread_local! {
    /// The end and the length of the latest break.
    static BREAK: Cell<(Duration, Duration)> = const { Cell::new((Duration::ZERO, Duration::ZERO)) };
}

pub fn may_yield() -> bool {
    os::now() >= BREAK.get().0
}

/// Yields, unless the caller had better sleep. Says which.
pub fn try_yield() -> bool {
    let (began, (end, length)) = (os::now(), BREAK.get());
    if began < end {
        return false;
    }
    std::thread::yield_now();
    let now = os::now();
    if now > began + SLOW_YIELD {
        let length = if began < end + length { (length * 2).min(LONGEST_BREAK) } else { SHORTEST_BREAK };
        BREAK.set((now + length, length));
    }
    true
}
