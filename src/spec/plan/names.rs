//! The names that a case's assertions can use.

use std::collections::BTreeMap;

use super::Program;
use crate::base::error::InputError;
use crate::base::side::Side;
use crate::spec::counters as known;
use crate::spec::expr::{Assertion, Type, Value};
use crate::spec::model;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Name<'a> {
    /// `server.NAME`: a counter's change over the case.
    Counter(Side, &'a str),
    Stdout(Side),
    Stderr(Side),
    Output(Side),
    /// `result.NAME`: a column of the program's results.
    Result(&'a str),
    /// `model.NAME`: what the case's model gives for a result's size.
    Model(&'a str),
    Constant(&'a str),
}

impl<'a> Name<'a> {
    pub fn of(name: &'a str) -> Self {
        let (side, rest) = match name.split_once('.') {
            Some(("server", rest)) => (Side::Server, rest),
            Some(("client", rest)) => (Side::Client, rest),
            Some(("result", column)) => return Self::Result(column),
            Some(("model", figure)) => return Self::Model(figure),
            _ => return Self::Constant(name),
        };
        match rest {
            "stdout" => Self::Stdout(side),
            "stderr" => Self::Stderr(side),
            "output" => Self::Output(side),
            counter => Self::Counter(side, counter),
        }
    }

    /// Whether it is a measured time or rate.
    pub fn is_speed(self) -> bool {
        matches!(self, Self::Result(column) if ["_us", "_per_sec", "_per_xfer", "seconds"].iter().any(|unit| column.ends_with(unit)))
    }
}

pub fn assertion(
    text: &str,
    constants: &BTreeMap<String, Value>,
    program: &Program,
    has_model: bool,
) -> Result<Assertion, InputError> {
    let type_of = |name: &str| match Name::of(name) {
        Name::Stdout(side) | Name::Stderr(side) | Name::Output(side) if !program.has(side) => {
            Err(InputError::new(format!("the case has no {side} program")))
        }
        Name::Stdout(_) | Name::Stderr(_) | Name::Output(_) => Ok(Type::Text),
        Name::Model(_) if !has_model => {
            Err(InputError::new("the case has no `model`").cure("In a suite, add one such as `model: rdma`."))
        }
        Name::Model(figure) if !model::NAMES.contains(&figure) => {
            Err(InputError::unknown("figure of the model", figure, model::NAMES))
        }
        Name::Counter(..) | Name::Result(_) | Name::Model(_) => Ok(Type::Number),
        Name::Constant(name) => constants.get(name).map(Value::type_of).ok_or_else(|| unknown(name, constants)),
    };
    let assertion = Assertion::parse(text, &type_of)?;
    if assertion.names().iter().all(|name| matches!(Name::of(name), Name::Constant(_) | Name::Model(_))) {
        let cure = "Compare a counter (server.NAME), a result (result.NAME) or output (client.stdout).";
        return Err(
            InputError::new(format!("`{text}` names nothing that is measured, so it checks nothing")).cure(cure)
        );
    }
    Ok(assertion)
}

fn unknown(name: &str, constants: &BTreeMap<String, Value>) -> InputError {
    if known::names().any(|counter| counter == name) {
        return InputError::new(format!("`{name}` needs a side"))
            .cure(format!("Write server.{name} or client.{name}."));
    }
    let rest = name.split_once('.').map_or("NAME", |(_, rest)| rest);
    let measured = ["server", "client", "result"].map(|prefix| format!("{prefix}.{rest}"));
    InputError::unknown("name", name, constants.keys().chain(&measured))
}
