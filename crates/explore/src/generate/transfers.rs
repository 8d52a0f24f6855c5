//! Passages that move data.

use fabcheck_scenario::language::{Name, call_name, expr};
use fabcheck_scenario::wire::{Form, Verb};

use super::Feature::*;
use super::{Draw, Steps};
use crate::legal::State;

/// Few, so that messages meet in one. They use the lowest and the highest bits that every provider has.
const TAGS: &str = "0 1 2 3 7 0x123456789abc";
const DATA: &str = "0 1 0xffffffff 0x8877665544332211";

/// A message that still needs its receive.
struct Sent {
    from: Name,
    to: Name,
    tag: Option<&'static str>,
    /// The most that it can be.
    len: u64,
    is_exact: bool,
}

fn wait() -> String {
    "wait".to_owned()
}

/// A step's subject and call, and its destination unless that is the default.
fn head(from: Name, verb: Verb, form: Form, to: Name) -> String {
    let usual = Name::first_of(usize::from(from.rank != 1));
    format!("{from} {}{}", call_name(verb, form), if to == usual { String::new() } else { format!(" to={to}") })
}

fn tagged(tag: Option<&str>) -> (Verb, Verb, String) {
    tag.map_or((Verb::Send, Verb::Recv, String::new()), |tag| (Verb::Tsend, Verb::Trecv, format!(" tag={tag}")))
}

impl Draw {
    /// Mostly on a threshold, or a header's length from one.
    fn size(&mut self, most: u64) -> u64 {
        if self.uses(Empty, 25) {
            return 0;
        }
        let most = most.min(if self.has(Large) { u64::MAX } else { 20_000 });
        let near: Vec<_> = self.profile.thresholds.iter().copied().filter(|&size| size <= most).collect();
        let threshold = self.pick(&near);
        let size = match self.rng.u8(..10) {
            0..=1 => self.rng.u64(1..=200),
            2..=6 => threshold + self.rng.u64(0..=2) - 1,
            7 => threshold.saturating_sub(self.rng.u64(..=128)).max(1),
            _ => self.rng.u64(threshold / 2..=threshold + threshold / 4),
        };
        size.min(most)
    }

    fn tag(&mut self) -> Option<&'static str> {
        (self.has(Tags) && (!self.has(Messages) || self.chance(50))).then(|| self.word(TAGS))
    }

    fn form(&mut self, verb: Verb) -> Form {
        let carries_data = verb.sends() || verb == Verb::Write;
        let (injects, data) = (self.has(Inject) && !verb.receives() && !verb.fetches(), self.has(Data) && carries_data);
        let forms = [
            (Form::Plain, true),
            (Form::Vector, self.has(Vectors)),
            (Form::Msg, self.has(Flags) || self.has(Vectors)),
            (Form::Inject, injects),
            (Form::Data, data),
            (Form::InjectData, injects && data),
        ];
        self.pick(&Vec::from_iter(forms.iter().filter(|form| form.1).map(|form| form.0)))
    }

    /// The keys for the local memory of `len` bytes or elements.
    fn memory(&mut self, verb: Verb, form: Form, len: u64) -> String {
        let (mut keys, is_vector) = (String::new(), matches!(form, Form::Vector | Form::Msg));
        if len == 0 && self.profile.reliable && self.chance(50) {
            keys += if is_vector && self.chance(50) { " iov=0" } else { " null=yes" };
        } else if is_vector
            && len >= 16
            && self.uses(Vectors, if verb.is_remote() && !self.profile.matches { 5 } else { 75 })
        {
            keys += self.pick(&[" iov=min(2,iov_limit)", " iov=iov_limit"]);
        }
        if verb.is_remote() && form == Form::Msg && len >= 16 && self.uses(Vectors, 40) {
            keys += " rma_iov=rma_iov_limit";
        }
        if len > 0 && !verb.is_atomic() && self.uses(Unaligned, 50) {
            keys += &format!(" offset={}", self.word("1 3 63 4095"));
        }
        keys
    }

    /// One transmit, or two if the first has `FI_MORE`. Also gives its size, and whether that is exact.
    fn transmit(&mut self, from: Name, to: Name, verb: Verb, keys: &str) -> (Steps, u64, bool) {
        let (form, mut flags) = (self.form(verb), Vec::new());
        if form == Form::Msg && self.has(Flags) {
            let levels = "FI_INJECT_COMPLETE FI_TRANSMIT_COMPLETE FI_DELIVERY_COMPLETE FI_DELIVERY_COMPLETE";
            flags.extend((!verb.fetches() && self.profile.matches && self.chance(60)).then(|| self.word(levels)));
            flags.extend((!verb.fetches() && self.uses(Inject, 30)).then_some("FI_INJECT"));
            flags.extend(self.chance(30).then_some("FI_COMPLETION"));
            flags.extend(self.chance(15).then_some("FI_MORE"));
        }
        let injects = form.injects() || flags.contains(&"FI_INJECT");
        let (mut step, mut len, mut is_exact) = (head(from, verb, form, to) + keys, 0, true);
        if verb.is_atomic() {
            let count = if injects { 1 } else { self.pick(&[1, 1, 2, 3, 16, 100]) };
            step += &format!("{} count={count}{}", self.atomic(verb), self.memory(verb, form, count));
        } else {
            len = self.size(if verb.sends() { self.profile.largest_message() } else { u64::MAX });
            let mut size = len.to_string();
            if injects && len > 0 {
                len = len.min(self.profile.most_injected());
                (size, is_exact) = (format!("min({len},inject_size)"), false);
            }
            // An RMA may have nothing to inject, and so nothing to split.
            let splits = is_exact || verb.sends();
            step += &format!(" size={size}{}", self.memory(verb, form, if splits { len } else { len.min(1) }));
        }
        let may_have_data = form == Form::Msg && (verb.sends() || verb == Verb::Write) && self.uses(Data, 50);
        if matches!(form, Form::Data | Form::InjectData) || may_have_data {
            step += &format!(" data={}", self.word(DATA));
        }
        if !flags.is_empty() {
            step += &format!(" flags={}", flags.join("|"));
        }
        let mut steps = vec![step];
        if flags.contains(&"FI_MORE") {
            steps.push(head(from, verb, Form::Plain, to) + keys);
        }
        (steps, len, is_exact)
    }

    /// A type and an operation that go together.
    fn atomic(&mut self, verb: Verb) -> String {
        let is_whole = self.chance(75);
        let datatype =
            self.word(if is_whole { "INT8 UINT8 INT16 UINT16 INT32 UINT32 INT64 UINT64" } else { "FLOAT DOUBLE" });
        let op = match (verb, is_whole) {
            (Verb::CompareAtomic, true) if self.chance(15) => "MSWAP",
            (Verb::CompareAtomic, _) => self.word("CSWAP CSWAP_NE CSWAP_LE CSWAP_LT CSWAP_GE CSWAP_GT"),
            (Verb::FetchAtomic, _) if self.chance(20) => "ATOMIC_READ",
            (_, true) if self.chance(40) => self.word("LOR LAND LXOR BOR BAND BXOR"),
            _ => self.word("MIN MAX SUM PROD ATOMIC_WRITE"),
        };
        format!(" type=FI_{datatype} op=FI_{op}")
    }

    fn remote_verb(&mut self) -> Option<Verb> {
        let atomic = self.pick(&[Verb::Atomic, Verb::FetchAtomic, Verb::CompareAtomic]);
        let verbs = [(Writes, Verb::Write), (Reads, Verb::Read), (Atomics, atomic)];
        let on: Vec<_> = verbs.into_iter().filter(|verb| self.has(verb.0)).collect();
        self.rng.choice(on).map(|verb| verb.1)
    }

    /// A receive for `message`, among `all` that are in flight with it.
    fn receive(&mut self, message: &Sent, all: &[Sent]) -> String {
        let (_, verb, mut keys) = tagged(message.tag);
        let rivals =
            || all.iter().filter(|other| other.to == message.to && other.tag.is_some() == message.tag.is_some());
        let is_wild = message.tag.is_some() && self.uses(Wildcards, 40);
        let mut len =
            rivals().filter(|other| is_wild || other.tag == message.tag).map(|other| other.len).max().unwrap_or(0);
        if self.uses(Ordered, 50) && rivals().all(|other| other.from == message.from) {
            len = message.len;
        }
        if is_wild {
            keys += &format!(" ignore={}", self.word("1 6 -1"));
        }
        if self.uses(Directed, 92) {
            keys += &format!(" from={}", message.from);
        }
        // Most providers do not survive the truncation of a large message, and nothing else would be checked.
        let size = if message.is_exact && (64..1000).contains(&message.len) && self.uses(Truncation, 70) {
            format!("{}/{}", message.len, self.word("2 2 64"))
        } else {
            (len + self.pick(&[0, 0, 0, 1, 64, 9000])).min(self.profile.largest_message()).to_string()
        };
        let (form, room) = (self.form(verb), expr::evaluate(&size, &|_| 0).unwrap_or(0));
        format!("{} {}{keys} size={size}{}", message.to, call_name(verb, form), self.memory(verb, form, room))
    }

    /// A few transfers of any kind at once, without the wait.
    fn in_flight(&mut self, state: &State) -> Option<Steps> {
        let (mut transmits, mut sent, mut route) = (Vec::new(), Vec::new(), self.route(state)?);
        for _ in 0..self.pick(&[1, 2, 2, 3, 4, 6]) {
            route = if self.chance(35) { self.route(state)? } else { route };
            let ((from, to), sends) = (route, (self.has(Messages) || self.has(Tags)) && self.chance(55));
            if let Some(verb) = self.remote_verb().filter(|_| !sends) {
                transmits.push(self.transmit(from, to, verb, "").0);
                continue;
            }
            let tag = self.tag();
            let (verb, _, keys) = tagged(tag);
            let (steps, len, is_exact) = self.transmit(from, to, verb, &keys);
            sent.push(Sent { from, to, tag, len, is_exact });
            sent.extend((steps.len() > 1).then_some(Sent { from, to, tag, len: 64, is_exact: true }));
            transmits.push(steps);
        }
        let mut receives: Steps = sent.iter().map(|message| self.receive(message, &sent)).collect();
        let early = if self.uses(LateReceives, 65) { self.rng.usize(..=receives.len() / 2) } else { receives.len() };
        let late = receives.split_off(early);
        let pause = (!late.is_empty() && self.chance(75)).then(|| "progress".to_owned());
        Some(receives.into_iter().chain(transmits.concat()).chain(pause).chain(late).collect())
    }

    pub(super) fn traffic(&mut self, state: &State) -> Option<Steps> {
        Some([self.in_flight(state)?, vec![wait()]].concat())
    }

    /// An endpoint leaves in the middle of its transfers.
    pub(super) fn leaving_early(&mut self, state: &State) -> Option<Steps> {
        let (mut steps, name) = (self.in_flight(state)?, self.enabled(state)?);
        steps.extend(self.chance(50).then(|| format!("{} progress ms=1", self.enabled(state).unwrap_or(name))));
        steps.extend([format!("{name} {}", self.word("close close close exit")), "progress".to_owned(), wait()]);
        steps.extend(self.chance(60).then(|| format!("{name} open")));
        Some(steps)
    }

    pub(super) fn peek(&mut self, state: &State) -> Option<Steps> {
        let ((from, to), tag, label) = (self.route(state)?, self.word(TAGS), self.label('p'));
        let (mut steps, len, _) = self.transmit(from, to, Verb::Tsend, &format!(" tag={tag}"));
        let source = if self.uses(Directed, 50) { format!(" from={from}") } else { String::new() };
        let call = |keys: &str| format!("{to} trecvmsg tag={tag}{source} {keys}");
        let peek = |flags: &str| call(&format!("size=0 flags=FI_PEEK{flags}"));
        if self.chance(25) {
            steps.insert(0, peek(""));
        }
        steps.extend(match self.rng.u8(..8) {
            0..=2 => vec![peek(""), call(&format!("size={len}"))],
            3..=5 => {
                vec![peek(&format!("|FI_CLAIM as={label}")), call(&format!("size={len} flags=FI_CLAIM claim={label}"))]
            }
            6 => vec![peek("|FI_DISCARD")],
            _ => vec![
                peek(&format!("|FI_CLAIM as={label}")),
                call(&format!("size=0 flags=FI_CLAIM|FI_DISCARD claim={label}")),
            ],
        });
        Some([steps, vec![wait()]].concat())
    }

    pub(super) fn cancel(&mut self, state: &State) -> Option<Steps> {
        let ((from, to), tag, label) = (self.route(state)?, self.tag(), self.label('r'));
        let message = Sent { from, to, tag, len: self.size(20_000), is_exact: false };
        let receive = format!("{} as={label}", self.receive(&message, &[]));
        let between = if self.chance(50) { self.in_flight(state)? } else { Vec::new() };
        Some([vec![receive], between, vec![format!("{to} cancel {label}"), wait()]].concat())
    }

    pub(super) fn multi_recv(&mut self, state: &State) -> Option<Steps> {
        let (from, to) = self.route(state)?;
        let lens: Vec<_> = (0..self.rng.u8(1..=4)).map(|_| self.size(400_000).max(64)).collect();
        let room = lens.iter().sum::<u64>() + self.pick(&[0, 0, 1, 63]);
        let mut send = |len| {
            let form = if self.uses(Data, 40) { Form::Data } else { Form::Plain };
            format!("{} size={len}", head(from, Verb::Send, form, to))
        };
        let mut steps: Steps = lens.iter().map(&mut send).collect();
        let at = if self.uses(LateReceives, 60) { self.rng.usize(1..=steps.len()) } else { 0 };
        steps.insert(at, format!("{to} recvmsg size={room} flags=FI_MULTI_RECV"));
        if at > 0 {
            steps.insert(at, "progress".to_owned());
        }
        Some([steps, vec![wait()]].concat())
    }

    /// More than a small queue or window holds.
    pub(super) fn burst(&mut self, state: &State) -> Option<Steps> {
        let ((from, to), times) = (self.route(state)?, self.pick(&[20, 40, 70]));
        if let Some(verb) = self.remote_verb().filter(|_| self.chance(60)) {
            let (steps, len, _) = self.transmit(from, to, verb, &format!(" times={times}"));
            return (len * times < 4 << 20).then(|| [steps, vec![wait()]].concat());
        }
        let ((send, receive, keys), len) =
            (tagged(self.tag()), self.size(self.profile.largest_message().min(200_000)).max(64));
        let keys = format!("{keys} size={len} times={}", self.rng.u8(5..=12));
        Some(vec![
            format!("{to} {}{keys}", call_name(receive, Form::Plain)),
            head(from, send, Form::Plain, to) + &keys,
            wait(),
        ])
    }

    /// Several accesses to one region, at its ends and side by side.
    pub(super) fn region(&mut self, state: &State) -> Option<Steps> {
        let ((from, to), label) = (self.route(state)?, self.label('m'));
        let part = self.size(400_000).max(8).next_multiple_of(8);
        let mut steps = vec![format!("{to} {} as={label} size={}", self.word("mr_reg mr_regv mr_regattr"), 3 * part)];
        for _ in 0..self.rng.u8(1..=2) {
            for third in 0..3 {
                let verb = self.remote_verb().unwrap_or(Verb::Write);
                let size = if verb.is_atomic() { String::new() } else { format!(" size={part}") };
                steps.push(format!("{} region={label} at={}{size}", head(from, verb, Form::Plain, to), third * part));
            }
            steps.push(wait());
        }
        steps.extend(self.chance(50).then(|| format!("{to} close {label}")));
        Some(steps)
    }

    /// One buffer for several messages, with new pages in between, which a registration cache must notice.
    pub(super) fn reused_buffer(&mut self, state: &State) -> Option<Steps> {
        let ((from, to), label) = (self.route(state)?, self.label('u'));
        let (len, (send, receive, keys)) = (self.size(self.profile.largest_message()).max(1), tagged(self.tag()));
        let (owner, buffer) = (self.pick(&[from, to]), format!(" buffer={label}"));
        let own = |name| if name == owner { buffer.as_str() } else { "" };
        let exchange = [
            format!("{to} {}{keys} size={len}{}", call_name(receive, Form::Plain), own(to)),
            format!("{}{keys} size={len}{}", head(from, send, Form::Plain, to), own(from)),
            wait(),
        ];
        let (new, remap) = (format!("{owner} buffer as={label} size={}", len + 4096), format!("{owner} remap {label}"));
        self.profile.matches.then(|| [&[new][..], &exchange, &[remap], &exchange].concat())
    }

    /// A blocking read that a message, or another thread, must end.
    pub(super) fn sleep(&mut self, state: &State) -> Option<Steps> {
        let (from, to) = self.route(state)?;
        if self.uses(Threads, 40) {
            return Some(vec![format!("{to} cq_sread timeout={} signal=10", self.word("-1 3000")), wait()]);
        }
        let (len, (send, receive, keys)) = (self.size(self.profile.largest_message()), tagged(self.tag()));
        Some(vec![
            format!("{to} {}{keys} size={len}", call_name(receive, Form::Plain)),
            format!("{to} {}", self.word("cq_sread cq_sread cq_sread trywait")),
            format!("{}{keys} size={len}", head(from, send, Form::Plain, to)),
            wait(),
        ])
    }

    /// An access that the target must refuse, or a message that its receive cannot hold.
    pub(super) fn refusal(&mut self, state: &State) -> Option<Steps> {
        let ((from, to), label) = (self.route(state)?, self.label('m'));
        let Some(verb) = self.remote_verb() else {
            return Some(vec![format!("{to} recv size=128/2"), head(from, Verb::Send, Form::Plain, to) + " size=128"]);
        };
        let size = if verb.is_atomic() { String::new() } else { format!(" size={}", self.size(100_000).max(2)) };
        let level = if verb.fetches() {
            ""
        } else if self.profile.matches {
            " flags=FI_DELIVERY_COMPLETE"
        } else {
            ""
        };
        let call = format!("{}{size}{level}", head(from, verb, Form::Msg, to));
        if self.chance(60) || !verb.fetches() && level.is_empty() {
            return Some(vec![format!("{call} key=wrong")]);
        }
        Some(vec![format!("{to} mr_reg as={label} size=4096"), format!("{call} region={label} at=4096 expect=refused")])
    }
}
