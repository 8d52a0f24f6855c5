//! `fabcheck doctor`: whether hosts are fit to run. Start at [`survey`], which asks a host.
//! [`findings`] judges the answers, and [`report`] compares pairs and prints.

mod findings;
mod report;
mod survey;

use serde::Serialize;

use self::findings::Finding;
pub use self::report::Report;
use self::survey::Survey;
use crate::base::cancel::Cancel;
use crate::base::error::Error;
use crate::spec::hosts::HostSpec;

#[derive(Serialize)]
pub struct Checkup {
    name: String,
    /// Why the host could not be examined.
    problem: Option<String>,
    #[serde(flatten)]
    survey: Option<Survey>,
    findings: Vec<Finding>,
}

/// Lacking one of `providers` is a fault.
pub fn examine(spec: &HostSpec, providers: &[String], cancel: &Cancel) -> Checkup {
    let survey = Survey::take(spec, providers, cancel);
    let problem = survey.as_ref().err().map(|e| match e {
        Error::Host { cause, .. } => cause.clone(),
        e => e.to_string(),
    });
    let findings = survey.as_ref().map(|survey| findings::of(survey, spec, providers)).unwrap_or_default();
    Checkup { name: spec.name.clone(), problem, survey: survey.ok(), findings }
}
