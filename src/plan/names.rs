//! The names that a case's assertions can use.

use std::collections::BTreeMap;

use super::Program;
use crate::counters::known;
use crate::error::InputError;
use crate::expr::{Assertion, Type, Value};
use crate::side::Side;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Name<'a> {
    /// `server.NAME`: a counter's change over the case.
    Counter(Side, &'a str),
    Stdout(Side),
    Stderr(Side),
    Output(Side),
    /// `result.NAME`: a column of the program's results.
    Result(&'a str),
    Constant(&'a str),
}

impl<'a> Name<'a> {
    pub fn of(name: &'a str) -> Self {
        let (side, rest) = match name.split_once('.') {
            Some(("server", rest)) => (Side::Server, rest),
            Some(("client", rest)) => (Side::Client, rest),
            Some(("result", column)) => return Self::Result(column),
            _ => return Self::Constant(name),
        };
        match rest {
            "stdout" => Self::Stdout(side),
            "stderr" => Self::Stderr(side),
            "output" => Self::Output(side),
            counter => Self::Counter(side, counter),
        }
    }
}

pub fn assertion(text: &str, constants: &BTreeMap<String, Value>, program: &Program) -> Result<Assertion, InputError> {
    let type_of = |name: &str| match Name::of(name) {
        Name::Stdout(side) | Name::Stderr(side) | Name::Output(side) if !program.has(side) => {
            Err(InputError::new(format!("the case has no {side} program")))
        }
        Name::Stdout(_) | Name::Stderr(_) | Name::Output(_) => Ok(Type::Text),
        Name::Counter(..) | Name::Result(_) => Ok(Type::Number),
        Name::Constant(name) => constants.get(name).map(Value::type_of).ok_or_else(|| unknown(name, constants)),
    };
    let assertion = Assertion::parse(text, &type_of)?;
    if assertion.names().iter().all(|name| matches!(Name::of(name), Name::Constant(_))) {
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
