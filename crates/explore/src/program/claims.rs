//! The check with which a program ends.

use fabcheck_scenario::abi;
use fabcheck_scenario::model::{Claim, Rule, Subject};
use fabcheck_scenario::wire::{Call, Event, Reply};

use super::record::Made;
use super::waits::Owner;
use super::{Writer, literal};

/// For how long all ranks go on after the last call, so that a crash in progress has its chance.
const LINGER_MS: u32 = 500;

impl Writer<'_> {
    fn owner(&self, subject: &Subject) -> Owner {
        (self.transcript.latest_process(subject.rank), self.names.op(subject.context) as i64)
    }

    fn fail_if(&self, condition: &str) -> String {
        format!("if ({condition})\n\t\t\tFAIL(\"%s\", {});", literal(&self.finding.came))
    }

    fn on_main_fail_if(&mut self, condition: &str) {
        self.on_main(&format!("ON(MAIN) {{\n\t\t{}\n\t}}", self.fail_if(condition)));
    }

    fn process_of(&self, object: u32) -> usize {
        let makes = |made: &&Made| matches!(made.call, Call::Alloc { id, .. } | Call::Counter { id, .. } | Call::GetInfo { id, .. } if id == object);
        self.transcript.calls().find(makes).map_or(0, |made| made.process)
    }

    pub(super) fn claim(&mut self) {
        self.end_wait();
        self.step = Some(&self.finding.step);
        self.announce();
        match &self.finding.claim {
            None => {
                self.on_main(&format!("PROGRESS(~0, {LINGER_MS}, !shared->blocked, HANG_MS);"));
                self.on_main("ON(MAIN) EXPECT(!shared->blocked);");
                // A rank that hangs in progress never takes its turn.
                let gone =
                    |process| self.transcript.calls().any(|made| made.process == process && made.call == Call::Exit);
                for process in Vec::from_iter((0..self.transcript.ranks.len()).filter(|process| !gone(*process))) {
                    self.on(process, &["progress();".into()]);
                }
            }
            Some(Claim::Complete(subjects)) => {
                let mut owners = Vec::from_iter(subjects.iter().map(|subject| self.owner(subject)));
                owners.dedup();
                let more = |owner: &Owner| {
                    format!("count({}) > {}", self.arguments(*owner), self.wait.seen.get(owner).map_or(0, Vec::len))
                };
                let complete = Vec::from_iter(owners.iter().map(more)).join(" && ");
                self.on_main(&format!("PROGRESS(~0, 0, {complete}, STALL_MS);"));
                self.on_main_fail_if(&format!("!({complete})"));
            }
            Some(Claim::Field { subject, name, mask, wanted }) => {
                let owner = self.arguments(self.owner(subject));
                let index = self.wait.seen.get(&self.owner(subject)).map_or(1, Vec::len);
                let is_wrong = |index| format!("(entry({owner}, {index})->{name} & {mask:#x}) != {wanted:#x}");
                // Which of several entries is meant is not known. All must have the right flags, and one the right value.
                self.on_main_fail_if(&Vec::from_iter((0..index).map(is_wrong)).join(if *name == "flags" {
                    " || "
                } else {
                    " && "
                }));
            }
            Some(Claim::OtherEntry(subject)) => {
                let (process, op) = self.owner(subject);
                let owner = [(process, op), (process, -1)].into_iter().find(|owner| self.wait.seen.contains_key(owner));
                let (owner, seen) =
                    (self.arguments(owner.unwrap_or((process, op))), owner.map(|owner| &self.wait.seen[&owner]));
                self.on_main_fail_if(&match seen.and_then(|seen| Some((seen.len() - 1, seen.last()?))) {
                    Some((index, (entry, err))) => {
                        let len = entry
                            .len
                            .map(|len| format!(" && entry({owner}, {index})->len == {len}"))
                            .unwrap_or_default();
                        format!("count({owner}) > {index} && entry({owner}, {index})->err == {err}{len}")
                    }
                    None => format!("count({owner}) == 0"),
                });
            }
            Some(Claim::Queue { subject, cq }) => {
                let (owner, process) = (self.arguments(self.owner(subject)), self.owner(subject).0);
                let check = self.fail_if(&format!("entry({owner}, count({owner}) - 1)->cq != cq{cq}"));
                self.on(process, &[check]);
            }
            Some(Claim::Byte { at, wanted }) => {
                let check = self.fail_if(&format!("(unsigned char) buf{}[{}] != {wanted:#x}", at.buffer, at.offset));
                self.on(self.process_of(at.buffer), &[check]);
            }
            Some(Claim::OtherCount { counter, read: [value, errors] }) => {
                let same =
                    format!("fi_cntr_read(cntr{counter}) == {value} && fi_cntr_readerr(cntr{counter}) == {errors}");
                let check = self.fail_if(&same);
                self.on_main(&format!("PROGRESS(~0, {LINGER_MS}, 1, 0);"));
                self.on(self.process_of(*counter), &[check]);
            }
            Some(Claim::OtherInfo { path, found }) => {
                let list = self
                    .transcript
                    .calls()
                    .filter_map(|made| if let Call::GetInfo { id, .. } = made.call { Some(id) } else { None });
                let list = list.last().unwrap_or(0);
                let check = self.fail_if(&format!("info->{} == {found:#x}", path.replace('.', "->")));
                self.on(
                    self.process_of(list),
                    &[format!("for (struct fi_info *info = info{list}; info; info = info->next)\n\t\t{check}")],
                );
            }
        }
    }

    /// For a finding that has no claim, the condition that a call gave the same wrong result again.
    pub(super) fn repeats(&self, made: &Made, reply: &Reply) -> Option<String> {
        use Rule::*;
        if !matches!(self.finding.rule, Stated | Options | Address | Index | Key | Query | Wakes | Hints | Consistent) {
            return None;
        }
        let timed = |rc: i64, us: u64| {
            let ms = us / 1000;
            format!("rc == {} && elapsed_ms() >= {} && elapsed_ms() <= {}", abi::returned(rc), ms / 2, 2 * ms + 5)
        };
        Some(match (reply, &made.call) {
            (Reply::Bytes { rc: 0, bytes, len }, Call::GetOpt { .. }) => {
                format!("rc == 0 && len == {len} && !memcmp(out, {}, {})", literal(bytes), bytes.len())
            }
            (Reply::Bytes { rc, len, .. }, _) => format!("rc == {} && len == {len}", abi::returned(*rc)),
            (Reply::Inserted { addresses, .. }, _) => {
                format!("addr[{}] == {}", self.names.addresses.len() - 1, addresses.last()?)
            }
            (Reply::Value { value, .. }, Call::Register { id, .. }) => format!("fi_mr_key(mr{id}) == {value:#x}"),
            (Reply::Waited { rc, ready, us }, _) => timed(if *ready { 1 } else { *rc }, *us),
            (Reply::Polled { events, us, .. }, _) => match events.first()? {
                Event::Returned { rc, .. } => timed(*rc, *us),
                _ => return None,
            },
            (other, _) => format!("rc == {}", abi::returned(other.rc())),
        })
    }
}
