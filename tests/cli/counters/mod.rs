//! `fabcheck counters`, run as a user runs it, on trees laid out as the kernel's drivers lay them out.

mod check;
mod diff;
mod hosts;
mod show;
mod tree;
