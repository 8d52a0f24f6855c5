//! How much slower one build is than another, with a confidence interval. It is pure.
//!
//! Times are compared as logarithms, since noise multiplies them. The mean drops the highest and
//! lowest fifth, so that a run which the scheduler interrupted cannot decide; its standard error
//! is Tukey and McLaughlin's, and for two separate samples Yuen's.

use crate::spec::model::fit::t_quantile;

/// Below this a trimmed mean has too few degrees of freedom to be of use.
pub const MIN_ROUNDS: usize = 5;
const FIRST_LOOK: usize = 10;

/// The new build's time over the base's.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Ratio {
    pub estimate: f64,
    pub low: f64,
    pub high: f64,
}

/// From best to worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Answer {
    NoRegression,
    TooNoisy,
    Regression,
}

/// When to test the samples, and what to conclude.
#[derive(Debug, Clone, Copy)]
pub struct Rule {
    /// The share by which a time may grow.
    pub tolerance: f64,
    /// The chance that all intervals of a gate hold their true ratios.
    pub confidence: f64,
    pub most_rounds: usize,
}

impl Rule {
    /// The numbers of rounds after which to test. They double, so a clear answer comes early, and
    /// there are few tests to widen the intervals for.
    pub fn checkpoints(&self) -> Vec<usize> {
        let halves =
            std::iter::successors(Some(self.most_rounds), |rounds| Some(rounds / 2).filter(|half| *half >= FIRST_LOOK));
        let mut checkpoints: Vec<_> = halves.collect();
        checkpoints.reverse();
        checkpoints
    }

    /// The chance of error that one interval may have. Each test of each size can give a false
    /// alarm, so the allowed chance is divided among them (Bonferroni).
    pub fn risk(&self, comparisons: usize) -> f64 {
        (1.0 - self.confidence) / (comparisons.max(1) * self.checkpoints().len()) as f64
    }

    pub fn answer(&self, ratio: Ratio) -> Answer {
        match 1.0 + self.tolerance {
            limit if ratio.low > limit => Answer::Regression,
            limit if ratio.high <= limit => Answer::NoRegression,
            _ => Answer::TooNoisy,
        }
    }
}

struct Trimmed {
    mean: f64,
    /// The squared standard error of the trimmed mean.
    variance: f64,
    freedom: f64,
}

impl Trimmed {
    fn of(values: impl Iterator<Item = f64>) -> Self {
        let mut values: Vec<_> = values.collect();
        values.sort_by(f64::total_cmp);
        let cut = values.len() / 5;
        let kept = &values[cut..values.len() - cut];
        let count = kept.len() as f64;
        let winsorized = || values.iter().map(|value| value.clamp(kept[0], kept[kept.len() - 1]));
        let centre = winsorized().sum::<f64>() / values.len() as f64;
        let squares: f64 = winsorized().map(|value| (value - centre).powi(2)).sum();
        Self {
            mean: kept.iter().sum::<f64>() / count,
            variance: squares / (count * (count - 1.0)),
            freedom: count - 1.0,
        }
    }

    fn of_times(times: &[f64]) -> Self {
        Self::of(times.iter().map(|time| time.ln()))
    }

    fn ratio(&self, risk: f64) -> Ratio {
        let margin = t_quantile(1.0 - risk / 2.0, self.freedom) * self.variance.sqrt();
        Ratio { estimate: self.mean.exp(), low: (self.mean - margin).exp(), high: (self.mean + margin).exp() }
    }
}

/// The trimmed geometric mean of the times.
pub fn typical(times: &[f64]) -> f64 {
    Trimmed::of_times(times).mean.exp()
}

impl Ratio {
    /// For times taken side by side, round for round, so that drift cancels.
    pub fn paired(base: &[f64], new: &[f64], risk: f64) -> Self {
        Trimmed::of(base.iter().zip(new).map(|(base, new)| (new / base).ln())).ratio(risk)
    }

    /// For times taken on different occasions.
    pub fn unpaired(base: &[f64], new: &[f64], risk: f64) -> Self {
        let (base, new) = (Trimmed::of_times(base), Trimmed::of_times(new));
        let variance = base.variance + new.variance;
        let welch = variance.powi(2) / (base.variance.powi(2) / base.freedom + new.variance.powi(2) / new.freedom);
        // Samples without any spread give 0 / 0 here, and `max` ignores that NaN.
        Trimmed { mean: new.mean - base.mean, variance, freedom: welch.max(base.freedom.min(new.freedom)) }.ratio(risk)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spec::model::fit::tests::normal;

    const RULE: Rule = Rule { tolerance: 0.05, confidence: 0.95, most_rounds: 40 };
    const GATES: usize = 200;
    type Compare = fn(&[f64], &[f64], f64) -> Ratio;

    /// How many simulated gates over six sizes give each answer. The last size is `slower`, and one
    /// run in twenty is interrupted and takes up to four times as long.
    fn answers(rule: Rule, compare: Compare, slower: f64, noise: f64, drift: f64) -> [usize; 3] {
        let mut random = fastrand::Rng::with_seed(20);
        let mut counts = [0; 3];
        for _ in 0..GATES {
            let mut times = |factor: f64| -> Vec<f64> {
                let time = |round: usize| {
                    let stall = if random.u8(..20) == 0 { 1.0 + 3.0 * random.f64() } else { 1.0 };
                    factor * stall * (noise * normal(&mut random) + drift * round as f64).exp()
                };
                (0..rule.most_rounds).map(time).collect()
            };
            let sizes = [1.0, 1.0, 1.0, 1.0, 1.0, slower].map(|factor| (times(1.0), times(factor)));
            let look = |rounds: usize| {
                sizes
                    .iter()
                    .map(|(base, new)| rule.answer(compare(&base[..rounds], &new[..rounds], rule.risk(6))))
                    .max()
            };
            let answer = rule.checkpoints().into_iter().filter_map(look).find(|answer| *answer != Answer::TooNoisy);
            counts[answer.unwrap_or(Answer::TooNoisy) as usize] += 1;
        }
        counts
    }

    #[test]
    fn a_fifth_slower_at_one_size_is_flagged_and_equal_builds_pass() {
        for compare in [Ratio::paired, Ratio::unpaired] {
            let [missed, _, flagged] = answers(RULE, compare, 1.2, 0.04, 0.0);
            assert!(missed == 0 && flagged >= GATES * 98 / 100, "{missed} {flagged}");
            let [passed, _, alarms] = answers(RULE, compare, 1.0, 0.02, 0.0);
            assert!(alarms == 0 && passed >= GATES * 90 / 100, "{passed} {alarms}");
        }
    }

    #[test]
    fn false_alarms_stay_within_the_confidence_even_without_tolerance() {
        for compare in [Ratio::paired, Ratio::unpaired] {
            let [_, _, alarms] = answers(Rule { tolerance: 0.0, ..RULE }, compare, 1.0, 0.1, 0.0);
            assert!(alarms <= GATES / 20, "{alarms}");
        }
    }

    #[test]
    fn noise_is_no_pass_and_drift_cancels_in_pairs() {
        assert!(answers(RULE, Ratio::paired, 1.0, 0.5, 0.0)[Answer::TooNoisy as usize] >= GATES * 95 / 100);
        assert!(answers(RULE, Ratio::paired, 1.2, 0.04, 0.03)[Answer::Regression as usize] >= GATES * 98 / 100);
    }

    #[test]
    fn an_interval_is_as_worked_out_by_hand() {
        // Trimmed to 2, 3, 4; winsorized squares 4; t(0.975, 2) = 4.302653.
        let ratio = Ratio::paired(&[1.0; 5], &[1.0, 2.0, 3.0, 4.0, 50.0].map(f64::exp), 0.05);
        assert!((ratio.high.ln() - 3.0 - 4.302653 * (4.0f64 / 6.0).sqrt()).abs() < 1e-4, "{ratio:?}");
        assert_eq!(Ratio::unpaired(&[1.0; 5], &[1.0; 5], 0.05), Ratio { estimate: 1.0, low: 1.0, high: 1.0 });
        assert_eq!((RULE.checkpoints(), Rule { most_rounds: 7, ..RULE }.checkpoints()), (vec![10, 20, 40], vec![7]));
    }
}
