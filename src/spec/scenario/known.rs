//! The faults that releases of libfabric are known to show in scenarios, each pinned to the finding that it causes.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use fabcheck_scenario::model::{Finding, Rule};
use regex::Regex;
use serde::{Deserialize, Serialize};

use super::target::Target;
use crate::base::error::InputError;
use crate::base::units::Version;
use crate::spec::de::from_node;
use crate::spec::{shipped, yaml};

/// The conformance suite's faults. A suite in any folder can name them so.
pub const SHIPPED: &str = "suites/conformance/known";

#[derive(Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Fault {
    /// What is wrong.
    pub reason: String,
    /// The upstream commit that mends it, if there is one.
    pub fix: Option<String>,
    pub target: Vec<Target>,
    /// The first release that has it, and the first that no longer does.
    pub since: Option<Version>,
    pub before: Option<Version>,
    /// It needs both sides to differ in their release.
    #[serde(default)]
    pub mixed: bool,
    /// How it shows. Any other finding stays a failure.
    pub shows: Vec<Symptom>,
}

/// A finding that has this rule, and in whose texts these patterns are found.
#[derive(Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Symptom {
    rule: Vec<Rule>,
    came: Pattern,
    step: Option<Pattern>,
    /// Searched in the case's name, a space, and the scenario's values.
    scenario: Option<Pattern>,
    /// Takes the place of `scenario` for one that `explore` made. Each is searched in its variables, setup and steps.
    generated: Option<Vec<Pattern>>,
}

/// Where a scenario comes from, with the text by which a symptom knows it.
#[derive(Clone, Copy)]
pub enum Origin<'a> {
    Written(&'a str),
    Generated(&'a str),
}

/// Compiled only when it is first needed, since most runs need few.
#[derive(Debug, Deserialize, Serialize)]
#[serde(try_from = "String")]
struct Pattern(String, #[serde(skip)] std::sync::OnceLock<Option<Regex>>);

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text.trim().is_empty() {
            return Err("an empty pattern would hide any failure".into());
        }
        regex_syntax::parse(&text).map_err(|e| e.to_string())?;
        Ok(Self(text, std::sync::OnceLock::new()))
    }
}

impl Pattern {
    fn is_in(&self, text: &str) -> bool {
        self.1.get_or_init(|| Regex::new(&self.0).ok()).as_ref().is_some_and(|regex| regex.is_match(text))
    }
}

impl Fault {
    /// Whether one of the releases that run has it.
    pub fn is_in(&self, versions: &[Version]) -> bool {
        let has_it = |version: &Version| {
            self.since.is_none_or(|since| *version >= since) && self.before.is_none_or(|before| *version < before)
        };
        versions.iter().any(has_it) && (!self.mixed || !versions.iter().all(has_it))
    }

    pub fn explains(&self, origin: Origin<'_>, finding: &Finding) -> bool {
        self.shows.iter().any(|symptom| {
            let is_meant = || match (origin, &symptom.scenario, &symptom.generated) {
                (Origin::Written(name), Some(pattern), _) => pattern.is_in(name),
                (Origin::Generated(text), _, Some(patterns)) => patterns.iter().all(|pattern| pattern.is_in(text)),
                (_, scenario, generated) => scenario.is_none() && generated.is_none(),
            };
            symptom.rule.contains(&finding.rule)
                && is_meant()
                && symptom.step.as_ref().is_none_or(|pattern| pattern.is_in(&finding.step))
                && symptom.came.is_in(&finding.came)
        })
    }

    pub fn describe(&self) -> String {
        let fix = match (&self.fix, self.before) {
            (Some(fix), _) => format!("fixed by {fix}"),
            (None, Some(release)) => format!("gone in {release}"),
            (None, None) => "no fix yet".to_owned(),
        };
        format!("{} ({fix})", self.reason.trim().trim_end_matches('.'))
    }
}

/// Reads a file of faults, or those in a folder.
pub fn load(path: &Path) -> Result<Vec<Arc<Fault>>, InputError> {
    // Every case of a suite names the same files.
    static BY_TEXT: LazyLock<Mutex<HashMap<String, Vec<Arc<Fault>>>>> = LazyLock::new(Mutex::default);
    let mut faults = Vec::new();
    for file in shipped::yaml_files(&[path.to_owned()])? {
        let (text, mut read) = (shipped::text(&file)?, BY_TEXT.lock().unwrap_or_else(PoisonError::into_inner));
        if !read.contains_key(&text) {
            let list: Vec<Fault> = yaml::parse(&text).and_then(from_node).map_err(|e| e.in_file(&file))?;
            read.insert(text.clone(), list.into_iter().map(Arc::new).collect());
        }
        faults.extend(read[&text].iter().cloned());
    }
    Ok(faults)
}
