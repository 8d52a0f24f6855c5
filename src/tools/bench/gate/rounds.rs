//! Runs cases round after round until it can be told whether a new build is slower.
//!
//! In each round the cases come in a new random order, and a case's two builds run back to back, in
//! random order too. So neither a drifting machine nor a warm cache favours one.

use crate::base::cancel::Interrupted;
use crate::judge::results;
use crate::spec::plan::Case;
use crate::store::outcome::Outcome;
use crate::store::record::Verdict;
use crate::tools::bench::baseline::{Baseline, Times};
use crate::tools::bench::ratio::{self, Answer, Ratio, Rule};
use crate::tools::report::went_wrong;

/// What the new build is compared with.
#[derive(Clone, Copy)]
pub enum Base<'a> {
    /// The same cases, planned for another build.
    Build(&'a [Case]),
    Stored(&'a Baseline),
    /// Times are only collected.
    Nothing,
}

/// One case's times and comparisons so far.
pub struct Trial<'a> {
    pub case: &'a Case,
    base_case: Option<&'a Case>,
    base: Times,
    pub new: Times,
    /// The new build's last run, or the run that ended the trial. In the end it has the verdict.
    pub outcome: Outcome,
    pub comparisons: Vec<SizeComparison>,
    /// It needs no more rounds.
    settled: bool,
}

pub struct SizeComparison {
    pub bytes: u64,
    pub base_us: f64,
    pub new_us: f64,
    pub rounds: usize,
    pub ratio: Ratio,
    pub answer: Answer,
}

pub type RunCase<'a> = &'a mut dyn FnMut(&Case) -> Result<Outcome, Interrupted>;

/// `run` runs a case once, and `progress` is told of each round's start, with the number of open
/// trials. A gate that is cut short gives the trials that were settled.
pub fn run<'a>(
    cases: &'a [Case],
    base: Base<'a>,
    rule: Rule,
    seed: u64,
    run: RunCase<'_>,
    progress: &mut dyn FnMut(usize, usize),
) -> (Vec<Trial<'a>>, Result<(), Interrupted>) {
    let mut trials: Vec<_> = cases.iter().enumerate().map(|(index, case)| Trial::new(case, index, base)).collect();
    let ran = rounds(&mut trials, base, rule, seed, run, progress);
    trials.retain(|trial| trial.settled);
    trials.iter_mut().for_each(|trial| trial.conclude(rule));
    (trials, ran)
}

fn rounds(
    trials: &mut [Trial<'_>],
    base: Base<'_>,
    rule: Rule,
    seed: u64,
    run: RunCase<'_>,
    progress: &mut dyn FnMut(usize, usize),
) -> Result<(), Interrupted> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut order: Vec<_> = (0..trials.len()).collect();
    let mut risk = 0.0;
    // Round 0 warms the hosts' caches, and shows how many comparisons there will be.
    for round in 0..=rule.most_rounds {
        if round > 0 {
            progress(round, trials.iter().filter(|trial| !trial.settled).count());
        }
        random.shuffle(&mut order);
        for &index in &order {
            trials[index].round(random.bool(), run)?;
        }
        if round == 0 {
            trials.iter_mut().for_each(|trial| trial.end_warmup(base));
            risk = rule.risk(trials.iter().filter(|trial| !trial.settled).map(|trial| trial.new.len()).sum());
        } else if rule.checkpoints().contains(&round) && !matches!(base, Base::Nothing) {
            trials.iter_mut().filter(|trial| !trial.settled).for_each(|trial| trial.compare(rule, risk));
        }
        // A baseline that lacks a case is not saved, so more rounds would be wasted.
        let spoilt = matches!(base, Base::Nothing) && trials.iter().any(|trial| went_wrong(&trial.outcome.record));
        if spoilt || trials.iter().all(|trial| trial.settled) {
            return Ok(());
        }
    }
    trials.iter_mut().for_each(|trial| trial.settled = true);
    Ok(())
}

/// Adds a run's times to those of the earlier rounds.
fn collect(times: &mut Times, outcome: &Outcome) -> Result<(), String> {
    let mut now = Times::new();
    if let Some(count) = results::several_tables(&outcome.record.results) {
        return Err(format!("it printed {count} tables, and only one can be compared"));
    }
    for row in &outcome.record.results {
        let (bytes, time) = results::bytes(row).zip(results::time_us(row)).ok_or("a result has no size or no time")?;
        now.entry(bytes).or_default().push(time);
    }
    if now.is_empty() {
        return Err("the program printed no results to compare".into());
    }
    if !times.is_empty() && !times.keys().eq(now.keys()) {
        return Err("the program printed other sizes than in the round before".into());
    }
    // Rows of one run are not independent, so several of one size count as one.
    now.into_iter().for_each(|(bytes, all)| times.entry(bytes).or_default().push(ratio::typical(&all)));
    Ok(())
}

impl<'a> Trial<'a> {
    fn new(case: &'a Case, index: usize, base: Base<'a>) -> Self {
        let base_case = if let Base::Build(cases) = base { cases.get(index) } else { None };
        let (base, new, outcome) = Default::default();
        Self { case, base_case, base, new, outcome, comparisons: Vec::new(), settled: false }
    }

    fn end(&mut self, verdict: Verdict, reason: String) {
        (self.outcome.record.verdict, self.outcome.record.reason) = (verdict, Some(reason));
        self.comparisons.clear();
        self.settled = true;
    }

    fn round(&mut self, base_first: bool, run: RunCase<'_>) -> Result<(), Interrupted> {
        if self.settled {
            return Ok(());
        }
        let mut base = self.base_case.filter(|_| base_first).map(&mut *run).transpose()?;
        let seconds = self.outcome.record.seconds;
        let earlier = std::mem::replace(&mut self.outcome, run(self.case)?).record;
        if !base_first {
            base = self.base_case.map(run).transpose()?;
        }
        self.outcome.record.seconds += seconds + base.as_ref().map_or(0.0, |base| base.record.seconds);
        let reason = |outcome: &Outcome| outcome.record.reason.clone().unwrap_or_default();
        let was_measured = !self.base.is_empty() || !self.new.is_empty();
        match (base.as_ref().map(|base| base.record.verdict), self.outcome.record.verdict) {
            (_, Verdict::Pass) if earlier.has_started() && earlier.libraries != self.outcome.record.libraries => {
                self.end(Verdict::Error, "its libfabric was replaced between two rounds".into());
            }
            (None | Some(Verdict::Pass), Verdict::Pass) => {
                let base = base.map_or(Ok(()), |base| collect(&mut self.base, &base));
                if let Err(cause) = base.and_then(|()| collect(&mut self.new, &self.outcome)) {
                    self.end(Verdict::Error, cause);
                }
            }
            (None | Some(Verdict::Skip), Verdict::Skip) if !was_measured => {
                self.end(Verdict::Skip, reason(&self.outcome))
            }
            (_, Verdict::Pass) => {
                self.outcome = base.unwrap_or_default();
                self.end(Verdict::Error, format!("the base build did not pass: {}", reason(&self.outcome)));
            }
            // Both builds failed, so it is no regression: the fault may be in the case or the hosts.
            (Some(Verdict::Fail | Verdict::Error), _) => {
                let (new, base) = (reason(&self.outcome), reason(&base.unwrap_or_default()));
                self.end(Verdict::Error, format!("neither build passed\nbase: {base}\nnew: {new}"));
            }
            (_, verdict) => {
                let verdict = if verdict == Verdict::Fail { verdict } else { Verdict::Error };
                self.end(verdict, format!("the new build did not pass: {}", reason(&self.outcome)));
            }
        }
        Ok(())
    }

    fn end_warmup(&mut self, base: Base<'_>) {
        self.base.values_mut().chain(self.new.values_mut()).for_each(Vec::clear);
        if let Base::Stored(baseline) = base {
            match (baseline.cases.get(&self.case.name), self.outcome.record.verdict) {
                (Some(entry), Verdict::Pass) => self.base.clone_from(&entry.times_us),
                (Some(_), Verdict::Skip) => {
                    let reason = self.outcome.record.reason.take().unwrap_or_default();
                    self.end(Verdict::Error, format!("it ran for the baseline, but is now skipped: {reason}"));
                }
                (None, Verdict::Pass) => self.end(Verdict::Error, "the baseline has no such case".into()),
                _ => {}
            }
        }
        if !self.settled && !matches!(base, Base::Nothing) && !self.base.keys().eq(self.new.keys()) {
            self.end(Verdict::Error, "the two builds printed different sizes".into());
        }
    }

    fn compare(&mut self, rule: Rule, risk: f64) {
        let ratio_of = if self.base_case.is_some() { Ratio::paired } else { Ratio::unpaired };
        let comparison = |((&bytes, base), new): ((&u64, &Vec<f64>), &Vec<f64>)| {
            let ratio = ratio_of(base, new, risk);
            let (base_us, new_us) = (ratio::typical(base), ratio::typical(new));
            SizeComparison { bytes, base_us, new_us, rounds: new.len(), ratio, answer: rule.answer(ratio) }
        };
        self.comparisons = self.base.iter().zip(self.new.values()).map(comparison).collect();
        self.settled = self.worst().is_some_and(|worst| worst.answer != Answer::TooNoisy);
    }

    fn worst(&self) -> Option<&SizeComparison> {
        self.comparisons.iter().max_by(|a, b| a.answer.cmp(&b.answer).then(a.ratio.high.total_cmp(&b.ratio.high)))
    }

    /// Replaces the last run's results and verdict with those of the whole comparison.
    fn conclude(&mut self, rule: Rule) {
        if self.outcome.record.verdict != Verdict::Pass {
            return;
        }
        let find = |column: &str| self.outcome.record.results.iter().find_map(|row| row.get(column)).cloned();
        // A pingpong call is a whole round trip, so its time is not stored as `latency_us`, which is half of one.
        let request = find("req");
        let column = match (&request, find("latency_us")) {
            (_, Some(_)) => "latency_us",
            (Some(_), None) => "mean_us",
            (None, None) => "usec_per_xfer",
        };
        let row = |(&bytes, times): (&u64, &Vec<f64>)| {
            let time_us = ratio::typical(times);
            let compared = self.comparisons.iter().find(|comparison| comparison.bytes == bytes);
            let compared = compared.into_iter().flat_map(|SizeComparison { base_us, ratio, .. }| {
                [("base_us", *base_us), ("ratio", ratio.estimate), ("ratio_low", ratio.low), ("ratio_high", ratio.high)]
            });
            let own = [(column, time_us), ("mb_per_sec", bytes as f64 / time_us)];
            let mut row = crate::tools::bench::row(bytes, own.into_iter().chain(compared));
            row.extend(request.clone().map(|bytes| ("req".to_owned(), bytes)));
            row.insert("rounds".into(), times.len().into());
            row
        };
        self.outcome.record.results = self.new.iter().map(row).collect();
        let Some(&SizeComparison { bytes, rounds, ratio: Ratio { estimate, low, high }, answer, .. }) = self.worst()
        else {
            return;
        };
        let found = format!(
            "at {bytes} bytes the new build takes {estimate:.3} times as long ({low:.3} to {high:.3} after {rounds} rounds), \
             and the limit is {:.3}",
            1.0 + rule.tolerance
        );
        let record = &mut self.outcome.record;
        match answer {
            Answer::NoRegression => {}
            Answer::Regression => {
                (record.verdict, record.reason) = (Verdict::Fail, Some(format!("regression: {found}")))
            }
            Answer::TooNoisy => {
                (record.verdict, record.reason) = (Verdict::Error, Some(format!("too noisy to tell: {found}")));
                record.hint = Some("Use quieter hosts, more iterations, more --rounds or a wider --tolerance.".into());
            }
        }
    }
}
