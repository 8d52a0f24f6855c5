//! Splits a plan into shards, and describes them as a job matrix for GitHub Actions.

use std::fmt;
use std::str::FromStr;

use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};

use crate::base::error::InputError;
use crate::spec::plan::{Case, of_plan};
use crate::store::record::ShardRecord;

pub const MAX_SHARDS: usize = 10_000;
/// GitHub's limit on the jobs of one matrix.
const MAX_JOBS: usize = 256;

/// `I/N`, counted from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Shard {
    pub number: usize,
    pub count: usize,
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parsed = text.split_once('/').and_then(|(number, count)| Some((number.parse().ok()?, count.parse().ok()?)));
        match parsed {
            Some((number, count)) if (1..=count).contains(&number) && count <= MAX_SHARDS => Ok(Self { number, count }),
            _ => Err(format!("write I/N, such as 2/4, with I from 1 to N and N up to {MAX_SHARDS}")),
        }
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.number, self.count)
    }
}

impl Shard {
    /// This shard's cases, each with its position in the plan.
    pub fn take(self, plan: &[Case]) -> Vec<(usize, &Case)> {
        split(plan, self.count).swap_remove(self.number - 1).into_iter().map(|at| (at, &plan[at])).collect()
    }

    pub fn record(self, plan: &[Case]) -> ShardRecord {
        ShardRecord { number: self.number, count: self.count, plan: of_plan(plan), total: plan.len() }
    }
}

fn by_instance_type(plan: &[Case]) -> Vec<Vec<usize>> {
    let mut groups: IndexMap<_, Vec<_>> = IndexMap::new();
    plan.iter().enumerate().for_each(|(at, case)| groups.entry(&case.instance_type).or_default().push(at));
    groups.into_values().collect()
}

/// Each shard's positions in the plan. A shard has as few instance types as it can, because it
/// must find hosts of each: just one, unless there are fewer shards than types.
fn split(plan: &[Case], count: usize) -> Vec<Vec<usize>> {
    let mut groups = by_instance_type(plan);
    let mut shards = vec![Vec::new(); count];
    if count < groups.len() {
        groups.sort_by_key(|group| std::cmp::Reverse(group.len()));
        for group in groups {
            shards.iter_mut().min_by_key(|shard| shard.len()).into_iter().for_each(|shard| shard.extend(&group));
        }
        shards.iter_mut().for_each(|shard| shard.sort_unstable());
        return shards;
    }
    let mut shares = vec![1; groups.len()];
    for _ in groups.len()..count {
        let fullest = (0..groups.len()).rev().max_by_key(|&group| groups[group].len().div_ceil(shares[group]));
        fullest.into_iter().for_each(|group| shares[group] += 1);
    }
    let mut first = 0;
    for (group, share) in groups.iter().zip(shares) {
        // In turn, since neighbours take about as long as each other.
        group.iter().enumerate().for_each(|(turn, &at)| shards[first + turn % share].push(at));
        first += share;
    }
    shards
}

/// A value for `strategy.matrix`, with `jobs` jobs or one for each instance type.
pub fn github_matrix(plan: &[Case], jobs: Option<usize>) -> Result<Value, InputError> {
    let count = jobs.unwrap_or_else(|| by_instance_type(plan).len()).min(plan.len());
    if !(1..=MAX_JOBS).contains(&count) {
        return Err(InputError::new(format!("a job matrix has from 1 to {MAX_JOBS} jobs, not {count}")));
    }
    let job = |(positions, number): (&Vec<usize>, usize)| {
        let types: IndexSet<_> = positions.iter().filter_map(|&at| plan[at].instance_type.as_deref()).collect();
        json!({
            "shard": Shard { number, count }.to_string(),
            "number": number,
            "instance_type": types.into_iter().collect::<Vec<_>>().join(","),
            "cases": positions.len(),
        })
    };
    Ok(json!({"include": split(plan, count).iter().zip(1..).map(job).collect::<Vec<_>>()}))
}
