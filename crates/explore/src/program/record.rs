//! Notes every call that a scenario's ranks make, with its reply.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::time::Duration;

use fabcheck_scenario::language::{Action, Name, Step};
use fabcheck_scenario::sequencer::{Answer, Ranks};
use fabcheck_scenario::wire::{Call, Reply};

#[derive(Default)]
pub struct Transcript {
    pub(super) moments: Vec<Moment>,
    /// The rank of each process. One that exits and is started again has several.
    pub(super) ranks: Vec<usize>,
}

pub(super) enum Moment {
    /// `asks` says that it is a query. The sequencer makes others for itself, which a program can do without.
    Step {
        text: String,
        asks: bool,
    },
    Call(Box<Made>),
}

pub(super) struct Made {
    pub process: usize,
    pub call: Call,
    /// Absent if the process crashed or hung first.
    pub reply: Option<Reply>,
}

impl Transcript {
    pub(super) fn calls(&self) -> impl Iterator<Item = &Made> {
        self.moments.iter().filter_map(|moment| if let Moment::Call(made) = moment { Some(&**made) } else { None })
    }

    /// `B`, and `B_AGAIN` for its second process.
    pub(super) fn name(&self, process: usize) -> String {
        let earlier = self.ranks[..process].iter().filter(|rank| **rank == self.ranks[process]).count();
        Name::first_of(self.ranks[process]).to_string().to_uppercase() + &"_AGAIN".repeat(earlier)
    }

    pub(super) fn latest_process(&self, rank: usize) -> usize {
        self.ranks.iter().rposition(|own| *own == rank).unwrap_or(0)
    }
}

impl Made {
    pub fn rc(&self) -> i64 {
        self.reply.as_ref().map_or(0, Reply::rc)
    }

    pub fn calls_libfabric(&self) -> bool {
        use Call::*;
        !matches!(
            self.call,
            Nothing
                | Alloc { .. }
                | Fill { .. }
                | Store { .. }
                | Load { .. }
                | Digest { .. }
                | Poll { .. }
                | Free { .. }
        )
    }

    pub fn blocks(&self) -> bool {
        matches!(self.call, Call::Sread { .. } | Call::CounterWait { .. } | Call::WaitFd { timeout_ms: 1.., .. })
    }
}

/// Stands between the sequencer and its ranks.
pub struct Recorder<'a> {
    ranks: &'a mut dyn Ranks,
    transcript: Transcript,
    /// For each running rank, where in the transcript the lines lie that it has not answered.
    unanswered: BTreeMap<usize, VecDeque<Range<usize>>>,
}

impl<'a> Recorder<'a> {
    pub fn new(ranks: &'a mut dyn Ranks) -> Self {
        Self { ranks, transcript: Transcript::default(), unanswered: BTreeMap::new() }
    }

    pub fn finish(self) -> Transcript {
        self.transcript
    }
}

impl Ranks for Recorder<'_> {
    fn start(&mut self, rank: usize) -> Result<(), String> {
        self.unanswered.entry(rank).or_insert_with(|| {
            self.transcript.ranks.push(rank);
            VecDeque::new()
        });
        self.ranks.start(rank)
    }

    fn stop(&mut self, rank: usize) {
        self.unanswered.remove(&rank);
        self.ranks.stop(rank);
    }

    fn will_take(&mut self, step: &Step) {
        let asks = matches!(step.action, Action::GetOpt | Action::QueryAtomic);
        self.transcript.moments.push(Moment::Step { text: step.text.clone(), asks });
    }

    fn send(&mut self, rank: usize, line: &[Call]) -> Result<(), String> {
        let (process, first) = (self.transcript.latest_process(rank), self.transcript.moments.len());
        let made = |call: &Call| Moment::Call(Box::new(Made { process, call: call.clone(), reply: None }));
        self.transcript.moments.extend(line.iter().map(made));
        self.unanswered.entry(rank).or_default().push_back(first..first + line.len());
        self.ranks.send(rank, line)
    }

    fn receive(&mut self, timeout: Duration) -> Result<Option<(usize, Answer)>, String> {
        let answer = self.ranks.receive(timeout)?;
        if let Some((rank, Answer::Replies(replies))) = &answer {
            let line = self.unanswered.get_mut(rank).and_then(VecDeque::pop_front).unwrap_or_default();
            for (index, moment) in self.transcript.moments[line].iter_mut().enumerate() {
                match (moment, replies.get(index)) {
                    (Moment::Call(made), Some(reply)) => made.reply = Some(reply.clone()),
                    // A rank leaves out what follows a call that failed.
                    (Moment::Call(made), None) => made.call = Call::Nothing,
                    (Moment::Step { .. }, _) => {}
                }
            }
        }
        Ok(answer)
    }
}
