//! The names that a case's assertions can use.

use std::collections::BTreeMap;

use super::program::Program;
use crate::base::error::InputError;
use crate::base::role::Role;
use crate::base::side::Side;
use crate::spec::counters as known;
use crate::spec::expr::{Assertion, Type, Value};
use crate::spec::model;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Name<'a> {
    /// `server.NAME`: a counter's change over the case.
    Counter(Role, &'a str),
    Stdout(Role),
    Stderr(Role),
    Output(Role),
    /// `result.NAME`: a column of the program's results.
    Result(&'a str),
    /// `model.NAME`: what the case's model gives for a result's size.
    Model(&'a str),
    Constant(&'a str),
}

impl<'a> Name<'a> {
    pub fn of(name: &'a str) -> Self {
        let Some((first, rest)) = name.split_once('.') else { return Self::Constant(name) };
        match (first, first.parse(), rest) {
            ("result", _, column) => Self::Result(column),
            ("model", _, figure) => Self::Model(figure),
            (_, Ok(role), "stdout") => Self::Stdout(role),
            (_, Ok(role), "stderr") => Self::Stderr(role),
            (_, Ok(role), "output") => Self::Output(role),
            (_, Ok(role), counter) => Self::Counter(role, counter),
            (_, Err(_), _) => Self::Constant(name),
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
    clients: u16,
    has_model: bool,
) -> Result<Assertion, InputError> {
    let roles = || [Role::SERVER, Role::CLIENT].into_iter().chain(Role::all(Side::Client, clients.into()));
    let type_of = |name: &str| match Name::of(name) {
        Name::Counter(role, _) | Name::Stdout(role) | Name::Stderr(role) | Name::Output(role)
            if !roles().any(|own| own == role) =>
        {
            Err(InputError::new(format!("the case has no {role}")).cure("Say how many it has with `clients`."))
        }
        Name::Stdout(role) | Name::Stderr(role) | Name::Output(role) if !program.has(role.side) => {
            Err(InputError::new(format!("the case has no {role} program")))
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
