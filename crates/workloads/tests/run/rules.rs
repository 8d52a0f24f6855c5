//! Each rule of the scenario model is broken and caught: real ranks run a scenario, once as they are, and once with
//! one call or reply changed on its way.

use fabcheck_scenario::abi::*;
use fabcheck_scenario::language::{RANKS, Spec};
use fabcheck_scenario::model::{Finding, Rule};
use fabcheck_scenario::sequencer::{self, Answer, Config, Outcome, Ranks};
use fabcheck_scenario::wire::{Call, Entry, ErrorEntry, Event, Form, NOT_OPEN, OPENED, Post, Reply, Verb};
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

/// How a provider is made to look broken.
#[derive(Clone, Copy)]
enum Break {
    Nothing,
    Post(fn(&mut Post)),
    Call(fn(&mut Call)),
    Reply(fn(&mut Reply)),
    Events(fn(&mut Vec<Event>)),
    /// Changes the completions of receives.
    Received(fn(&mut Entry)),
    Error(fn(&mut ErrorEntry)),
    /// The answer to a post is lost.
    Silence,
    /// The process is killed at its post.
    Kill,
}

/// A line, or the end, of the process with that id.
type Heard = (u32, Option<String>);

struct Local {
    children: [Option<Child>; RANKS],
    heard: (Sender<Heard>, Receiver<Heard>),
    broken: Break,
}

impl Ranks for Local {
    fn start(&mut self, rank: usize) -> Result<(), String> {
        if self.children[rank].is_none() {
            // Debian's libfabric loads a library that leaves a file behind after a crash, unless it is told not to.
            let mut command = Command::new(env!("CARGO_BIN_EXE_fabcheck-workload"));
            let child = self.children[rank].insert(
                command
                    .arg("scenario")
                    .env("IPATH_NO_BACKTRACE", "1")
                    .stdin(Stdio::piped())
                    .stdout(Stdio::piped())
                    .stderr(Stdio::null())
                    .spawn()
                    .unwrap(),
            );
            let (id, lines, sink) =
                (child.id(), BufReader::new(child.stdout.take().unwrap()).lines(), self.heard.0.clone());
            std::thread::spawn(move || lines.map(Result::ok).chain([None]).try_for_each(|line| sink.send((id, line))));
        }
        Ok(())
    }

    /// At the end of its stdin a rank closes what is open, which removes shm's files.
    fn stop(&mut self, rank: usize) {
        self.children[rank].take().iter_mut().for_each(|child| drop(child.wait()));
    }

    fn send(&mut self, rank: usize, line: &[Call]) -> Result<(), String> {
        let (child, mut line) = (self.children[rank].as_mut().unwrap(), line.to_vec());
        for call in &mut line {
            match (self.broken, call) {
                (Break::Post(change), Call::Post(post)) => change(post),
                (Break::Call(change), call) => change(call),
                (Break::Silence, Call::Post(_)) => return Ok(()),
                (Break::Kill, Call::Post(_)) => return child.kill().map_err(|e| e.to_string()),
                _ => {}
            }
        }
        writeln!(child.stdin.as_ref().unwrap(), "{}", serde_json::to_string(&line).unwrap()).map_err(|e| e.to_string())
    }

    fn receive(&mut self, timeout: Duration) -> Result<Option<(usize, Answer)>, String> {
        let Ok((id, line)) = self.heard.1.recv_timeout(timeout) else { return Ok(None) };
        let Some(rank) = self.children.iter().position(|child| child.as_ref().is_some_and(|child| child.id() == id))
        else {
            return Ok(None);
        };
        let Some(line) = line else { return Ok(Some((rank, Answer::Ended("ended".into())))) };
        let mut replies: Vec<Reply> = serde_json::from_str(&line).unwrap();
        for reply in &mut replies {
            match (self.broken, reply) {
                (Break::Reply(change), reply) => change(reply),
                (Break::Events(change), Reply::Polled { events, .. }) => change(events),
                (_, Reply::Polled { events, .. }) => {
                    for event in events {
                        match (self.broken, event) {
                            (Break::Received(change), Event::Entry { entry, .. })
                                if entry.flags.unwrap() & RECV != 0 =>
                            {
                                change(entry)
                            }
                            (Break::Error(change), Event::Error { error, .. }) => change(error),
                            _ => {}
                        }
                    }
                }
                _ => {}
            }
        }
        Ok(Some((rank, Answer::Replies(replies))))
    }
}

impl Drop for Local {
    fn drop(&mut self) {
        (0..RANKS).for_each(|rank| self.stop(rank));
    }
}

/// `steps` are divided by `;`. With a rule that is `known`, its stall is not waited out.
fn run(ranks: &mut Local, setup: &str, steps: &str, known: Option<Rule>) -> Outcome {
    let spec = Spec { setup: Some(setup), steps: steps.split(';').collect(), ..Spec::default() };
    let addresses = std::array::from_fn(|_| Some("127.0.0.1".into()));
    let (x87, patience) = (cfg!(target_arch = "x86_64"), Duration::from_secs(30));
    let config = Config {
        provider: "tcp;ofi_rxm".into(),
        setup: Vec::new(),
        addresses,
        devices: Default::default(),
        x87,
        patience,
    };
    // A slow start is no hang.
    let known = |_: &_, finding: &Finding| Some(finding.rule) == known && !finding.step.ends_with("open");
    sequencer::run(ranks, &config, &known, &spec.expand().unwrap()).unwrap().remove(0)
}

fn is_receive(post: &Post) -> bool {
    matches!(post.verb, Verb::Recv | Verb::Trecv)
}

fn no_error(events: &mut Vec<Event>) {
    for event in events {
        if let Event::Error { cq, entry, .. } = *event {
            *event = Event::Entry { cq, entry };
        }
    }
}

/// The setup and the steps that each rule is tried on, and what breaks it.
#[rustfmt::skip]
fn trial(rule: Rule) -> (&'static str, &'static str, Break) {
    const MESSAGE: &str = "b trecv; a tsenddata";
    const TRUNCATED: &str = "b trecv size=10; a tsend";
    match rule {
        Rule::Crash => ("", MESSAGE, Break::Kill),
        Rule::Hang => ("", MESSAGE, Break::Silence),
        Rule::Overrun => ("", MESSAGE, Break::Reply(|reply| if let Reply::Polled { .. } = reply { *reply = Reply::Overrun { what: "err_data".into() } })),
        Rule::Accepted => ("", "a getname", Break::Reply(|reply| if let Reply::Done { rc } = reply { *rc = -(EIO as i64) })),
        Rule::Stated => ("", "a getinfo caps=FI_MSG expect=ok", Break::Call(|call| if let Call::GetInfo { id: 8.., hints: Some(hints), .. } = call { hints.numbers.insert("tx_attr.iov_limit".into(), 1 << 30); })),
        Rule::Hints => ("", "a getinfo tx_attr.size=16", Break::Reply(|reply| if let Reply::Infos { infos, .. } = reply { infos[0].numbers.insert("tx_attr.size".into(), 8); })),
        Rule::Consistent => ("", "a getinfo", Break::Reply(|reply| if let Reply::Infos { infos, .. } = reply { infos[0].numbers.insert("ep_attr.max_msg_size".into(), 1); })),
        Rule::Options => ("until=created", "a setopt FI_OPT_MIN_MULTI_RECV value=99; a getopt FI_OPT_MIN_MULTI_RECV", Break::Call(|call| if let Call::SetOpt { value, .. } = call { value[0] = 98 })),
        Rule::Busy => ("", "a close cq", Break::Reply(|reply| if let Reply::Done { rc: rc @ ..0 } = reply { *rc = -(EIO as i64) })),
        Rule::Address => ("", "a av_lookup b", Break::Call(|call| if let Call::Insert { names, .. } = call { names[0][3] ^= 1 })),
        Rule::Index => ("", "a av_lookup b", Break::Reply(|reply| if let Reply::Inserted { addresses, .. } = reply { addresses[0] += 1 })),
        Rule::Key => ("caps=FI_RMA", "a mr_reg as=m key=7", Break::Call(|call| if let Call::Register { requested_key, .. } = call { *requested_key = 8 })),
        Rule::Query => ("", "a query_atomic", Break::Reply(|reply| if let Reply::Values { values, .. } = reply { values.iter_mut().skip(1).for_each(|size| *size = 4) })),
        Rule::Completes => ("", MESSAGE, Break::Events(Vec::clear)),
        Rule::Succeeds => ("", MESSAGE, Break::Post(|post| if is_receive(post) { post.local[0].len -= 1 })),
        Rule::Once => ("", MESSAGE, Break::Events(|events| events.extend_from_within(..))),
        Rule::Queue => ("cqs=2", MESSAGE, Break::Call(|call| if let Call::Bind { flags: flags @ (SEND | RECV), .. } = call { *flags ^= SEND | RECV })),
        Rule::Silent => ("selective=FI_SEND", "b recv; a sendmsg", Break::Post(|post| post.flags |= COMPLETION)),
        Rule::Flags => ("", MESSAGE, Break::Received(|entry| entry.flags = entry.flags.map(|flags| flags & !TAGGED))),
        Rule::Length => ("", MESSAGE, Break::Received(|entry| entry.len = Some(65))),
        Rule::Tag => ("caps=FI_TAGGED", "b recv; a send", Break::Received(|entry| entry.tag = Some(1))),
        Rule::Data => ("", MESSAGE, Break::Post(|post| post.data &= 0xffff_ffff)),
        Rule::Source => ("caps=FI_SOURCE", MESSAGE, Break::Received(|entry| entry.source = Some(5))),
        Rule::Bytes => ("", "a fetch_atomic type=FI_DOUBLE op=FI_PROD count=9", Break::Post(|post| post.op = SUM as u32)),
        Rule::Guard => ("", "b mr_reg as=m size=64; a write region=m", Break::Call(|call| match call { Call::Register { spans, .. } => spans[0].len += 8, Call::Post(post) => post.local[0].len += 8, _ => {} })),
        Rule::Match => ("", "b trecv tag=1; a tinject tag=2; b trecv tag=2", Break::Post(|post| post.ignore = 3)),
        Rule::Order => ("tx_attr.msg_order=FI_ORDER_SAS rx_attr.msg_order=FI_ORDER_SAS", "a tinject size=0 tag=1; a tinject size=0 tag=2; b trecv ignore=-1 times=2", Break::Post(|post| post.tag ^= 3)),
        Rule::Truncation => ("", TRUNCATED, Break::Error(|error| error.olen += 1)),
        Rule::MultiRecv => ("", "b recvmsg size=1M flags=FI_MULTI_RECV; a send", Break::Received(|entry| entry.flags = entry.flags.map(|flags| flags | MULTI_RECV))),
        Rule::Peek => ("", "b trecvmsg flags=FI_PEEK", Break::Error(|error| error.err = EIO as i32)),
        Rule::Cancel => ("", "b recv as=r; b cancel r", Break::Call(|call| if let Call::Cancel { .. } = call { *call = Call::Nothing })),
        Rule::Level => ("", "a tsendmsg size=1M flags=FI_MATCH_COMPLETE; progress ms=500; b trecv size=1M", Break::Post(|post| if post.form == Form::Msg { (post.flags, post.local[0].len) = (0, 1) })),
        Rule::Refused => ("", "a read key=wrong", Break::Events(no_error)),
        Rule::ErrorEntry => ("err_data=16", TRUNCATED, Break::Error(|error| error.err_data_size = 17)),
        Rule::Read => ("", MESSAGE, Break::Events(|events| events.push(Event::Returned { cq: 0, rc: -(EIO as i64), readerr: false, signal_rc: None }))),
        Rule::Wakes => ("wait=FI_WAIT_UNSPEC", "a cq_sread timeout=300", Break::Call(|call| if let Call::Sread { timeout_ms, .. } = call { *timeout_ms = 0 })),
        Rule::Counter => ("counters=FI_SEND", MESSAGE, Break::Reply(|reply| if let Reply::Polled { counters, .. } = reply { counters.iter_mut().for_each(|count| count.value *= 2) })),
    }
}

#[test]
fn every_rule_is_broken_and_caught() {
    let mut ranks = Local { children: Default::default(), heard: channel(), broken: Break::Nothing };
    let mut wrong = Vec::new();
    for &rule in Rule::ALL {
        let (setup, steps, broken) = trial(rule);
        ranks.broken = Break::Nothing;
        let sound = run(&mut ranks, setup, steps, None);
        ranks.broken = broken;
        let broken = run(&mut ranks, setup, steps, Some(rule));
        // The host's libfabric has faults of its own.
        let is_new = |finding: &Finding| finding.rule == rule && !sound.failures.contains(finding);
        if sound.skipped.is_some() || !broken.known.iter().chain(&broken.failures).any(is_new) {
            wrong.push(format!("{rule:?}\n  as it is: {sound:?}\n  broken: {broken:?}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn a_failure_is_confirmed_in_new_processes_and_names_the_manual() {
    let broken = Break::Received(|entry| entry.len = Some(65));
    let outcome =
        run(&mut Local { children: Default::default(), heard: channel(), broken }, "", "b recv; a send", None);
    assert!(outcome.confirmed);
    assert_eq!(
        outcome.failures[0].to_string(),
        "step: b recv\ncame: len is 65, not 64\n\
         rule `length`: `len` is the number of bytes received. See fi_cq(3) COMPLETION FIELDS"
    );
}

#[test]
fn a_skip_fails_where_the_feature_is_promised() {
    let mut ranks = Local { children: Default::default(), heard: channel(), broken: Break::Nothing };
    assert!(run(&mut ranks, "tx_attr.iov_limit=1<<30", "a getname", None).skipped.is_some());
    let promised = run(&mut ranks, "promised=yes tx_attr.iov_limit=1<<30", "a getname", None);
    assert!(promised.failures[0].came.starts_with("it is promised, and fi_getinfo offers nothing"), "{promised:?}");
}

#[test]
fn an_info_that_refers_to_a_closed_fabric_is_caught() {
    let broken = Break::Reply(|reply| {
        if let Reply::Infos { infos, .. } = reply {
            infos[0].numbers.insert(OPENED[0].into(), NOT_OPEN);
        }
    });
    let mut ranks = Local { children: Default::default(), heard: channel(), broken };
    let outcome = run(&mut ranks, "", "a getinfo opened=nothing", None);
    assert!(outcome.failures[0].came.starts_with("fabric_attr.fabric is nothing that is open"), "{outcome:?}");
}

#[test]
fn an_info_for_another_address_is_caught() {
    let wrong = |step: &str, change: fn(&mut Reply)| {
        let mut ranks = Local { children: Default::default(), heard: channel(), broken: Break::Nothing };
        let sound = run(&mut ranks, "", step, None);
        assert!(sound.failures.is_empty() && sound.skipped.is_none(), "{sound:?}");
        let mut ranks = Local { children: Default::default(), heard: channel(), broken: Break::Reply(change) };
        run(&mut ranks, "", step, None).failures.remove(0).came
    };
    let came = wrong("a getinfo dest_addr=b expect=ok", |reply| {
        if let Reply::Infos { infos, .. } = reply {
            infos[0].addresses.entry("dest_addr".into()).and_modify(|address| address[2] ^= 1);
        }
    });
    assert!(came.starts_with("dest_addr is ["), "{came}");
    let came = wrong("a getinfo src_addr=a expect=ok", |reply| {
        if let Reply::Infos { infos, .. } = reply {
            static CALLS: AtomicU32 = AtomicU32::new(0);
            infos[0].texts.insert("domain_attr.name".into(), CALLS.fetch_add(1, Ordering::Relaxed).to_string());
        }
    });
    assert!(came.contains("and src_addr is of"), "{came}");
    let came = wrong("a getinfo dest_addr=b", |reply| {
        if let Reply::Infos { infos, .. } = reply {
            infos[0].numbers.insert("dest_addrlen".into(), 0);
        }
    });
    assert_eq!(came, "dest_addr is set, and its length is 0");
}

/// What libfabric may do, and `explore` has seen it do.
#[test]
fn what_the_manual_allows_is_no_finding() {
    #[rustfmt::skip]
    let allowed = [
        // A queue may have no descriptor.
        ("wait=FI_WAIT_UNSPEC", "a trywait", Break::Reply(|reply| if let Reply::Waited { rc, .. } = reply { *rc = -(ENODATA as i64) })),
        // A signal may end a read that would not have blocked.
        ("wait=FI_WAIT_UNSPEC", "a cq_signal; a cq_sread timeout=0", Break::Events(|events| for event in events { if let Event::Returned { rc, .. } = event { *rc = -(ECANCELED as i64) } })),
        // And it may outlast one.
        ("wait=FI_WAIT_UNSPEC", "a cq_signal; a cq_sread timeout=0; a cq_sread timeout=40", Break::Reply(|reply| if let Reply::Polled { us, .. } = reply { *us = 0 })),
        // Writes with the same data may arrive in either order.
        ("", "a writedata size=8 data=1; a writedata size=9 data=1; a progress ms=100", Break::Events(|events| events.reverse())),
        // A receive may be held by the start of a message whose sender has left.
        ("", "b trecv size=64M; b trecv; a tsend size=64M; b progress ms=0; a exit; c tsend", Break::Nothing),
    ];
    for (setup, steps, broken) in allowed {
        let outcome = run(&mut Local { children: Default::default(), heard: channel(), broken }, setup, steps, None);
        let of_the_model = |finding: &&Finding| matches!(finding.rule, Rule::Wakes | Rule::Length | Rule::Order);
        let of_old_rxm = |finding: &&Finding| finding.came.starts_with("the target's len is 0");
        assert_eq!(outcome.failures.iter().filter(of_the_model).find(|own| !of_old_rxm(own)), None, "{steps}");
    }
}
