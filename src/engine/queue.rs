//! The cases that no pair has taken yet, by the instance type that they need.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::spec::plan::Case;
use crate::spec::profiles;

type Lines<'a> = BTreeMap<Option<String>, VecDeque<&'a Case>>;

pub struct Queue<'a>(Mutex<Lines<'a>>);

impl<'a> Queue<'a> {
    /// With `parallel`, the cases that must run alone come last, since each one empties its pair.
    pub fn new(cases: &'a [Case], parallel: bool) -> Self {
        let mut cases: Vec<_> = cases.iter().collect();
        cases.sort_by_cached_key(|case| parallel && case.runs_alone());
        let mut lines = Lines::new();
        cases
            .iter()
            .for_each(|case| lines.entry(Self::key(case.instance_type.as_deref())).or_default().push_back(case));
        Self(Mutex::new(lines))
    }

    fn lines(&self) -> MutexGuard<'_, Lines<'a>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A pair takes what only its type can run before what any pair can.
    fn keys(instance_type: Option<&str>) -> [Option<String>; 2] {
        [Self::key(instance_type), None]
    }

    pub fn key(instance_type: Option<&str>) -> Option<String> {
        instance_type.map(|name| profiles::full_name(name).to_owned())
    }

    pub fn has_work(&self, instance_type: Option<&str>) -> bool {
        Self::keys(instance_type).iter().any(|key| self.lines().get(key).is_some_and(|line| !line.is_empty()))
    }

    pub fn take(&self, instance_type: Option<&str>) -> Option<&'a Case> {
        Self::keys(instance_type).iter().find_map(|key| self.lines().get_mut(key)?.pop_front())
    }

    pub fn into_rest(self) -> impl Iterator<Item = &'a Case> {
        self.0.into_inner().unwrap_or_else(PoisonError::into_inner).into_values().flatten()
    }
}
