//! The assertion language: exact arithmetic, comparisons, boolean operators and regex matches.
//!
//! An [`Assertion`] is parsed and type-checked before anything runs, and evaluating it is pure.

mod eval;
mod lex;
mod parse;
#[cfg(test)]
mod tests;

use std::ops::Range;

use indexmap::IndexMap;
use regex::Regex;
use serde::{Deserialize, Serialize};

pub use self::eval::number_to_json;
use crate::base::error::InputError;
use crate::base::units::Number;

pub const MAX_CHARS: usize = 2000;
pub const MAX_DEPTH: usize = 64;

#[derive(Debug, Clone)]
pub struct Assertion {
    text: String,
    root: Expr,
    names: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Type {
    Number,
    Text,
    Truth,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Value {
    Number(Number),
    /// Text that is not `whole` was cut in the middle, so a pattern that is not found may have been there.
    Text {
        text: std::sync::Arc<str>,
        whole: bool,
    },
    Truth(bool),
}

/// An evaluated assertion, as a run stores it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub expr: String,
    /// `None` when it could not be evaluated, for the reason in `problem`.
    pub held: Option<bool>,
    /// The two sides of the comparison that decided it.
    pub left: Option<serde_json::Value>,
    pub right: Option<serde_json::Value>,
    /// That comparison, where it is only a part of `expr`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub part: Option<String>,
    /// Each number that it read, by name.
    pub values: IndexMap<String, serde_json::Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
}

#[derive(Debug, Clone)]
struct Expr {
    span: Range<usize>,
    kind: Kind,
}

#[derive(Debug, Clone)]
enum Kind {
    Literal(Value),
    Name(String),
    Not(Box<Expr>),
    Negate(Box<Expr>),
    Binary(Op, Box<Expr>, Box<Expr>),
    Matches { text: Box<Expr>, pattern: Regex, wanted: bool },
    Call(Function, Vec<Expr>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Op {
    Or,
    And,
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
    Add,
    Sub,
    Mul,
    Div,
    FloorDiv,
    Rem,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Function {
    Min,
    Max,
    Abs,
    Ceil,
    Floor,
}

impl Assertion {
    /// `type_of` says what each name is, or why it is not a name.
    pub fn parse(text: &str, type_of: &dyn Fn(&str) -> Result<Type, InputError>) -> Result<Self, InputError> {
        let text = text.trim();
        if text.chars().count() > MAX_CHARS {
            return Err(InputError::new(format!("an assertion is over the limit of {MAX_CHARS} characters")));
        }
        let (root, names) = parse::assertion(text, type_of).map_err(|mut e| {
            e.cause = format!("{}, in `{text}`", e.cause);
            e
        })?;
        Ok(Self { text: text.to_owned(), root, names })
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// Each name that it reads, once, in order.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// `value_of` gives each name's value, or the reason that it has none.
    pub fn evaluate(&self, value_of: &dyn Fn(&str) -> Result<Value, String>) -> Check {
        eval::check(self, value_of).0
    }

    /// Also gives the least relative distance between the sides of a `<`, `<=`, `>` or `>=` that held.
    pub fn evaluate_with_margin(&self, value_of: &dyn Fn(&str) -> Result<Value, String>) -> (Check, f64) {
        eval::check(self, value_of)
    }
}

impl Value {
    pub fn integer(value: impl Into<i128>) -> Self {
        Self::Number(value.into().into())
    }

    /// A measured figure, to nine decimals.
    pub fn measured(value: f64) -> Option<Self> {
        let number = crate::base::units::parse_quantity(&format!("{:.9}", value.abs())).ok()?;
        Some(Self::Number(if value < 0.0 { -number } else { number }))
    }

    /// A number if the text reads as one, as a matrix's or a variable's value may.
    pub fn written(text: &str) -> Self {
        crate::base::units::parse_quantity(text)
            .map_or_else(|_| Self::Text { text: text.into(), whole: true }, Self::Number)
    }

    pub fn type_of(&self) -> Type {
        match self {
            Self::Number(_) => Type::Number,
            Self::Text { .. } => Type::Text,
            Self::Truth(_) => Type::Truth,
        }
    }
}

impl Check {
    /// How `part` begins where the check held for many rows, and shows one of them.
    pub const NEAREST: &str = "nearest to failing";

    /// Which row it shows, if it held for many.
    pub fn nearest(&self) -> Option<String> {
        self.part.clone().filter(|part| part.starts_with(Self::NEAREST))
    }

    /// The values that decided it, as a failure shows them.
    pub fn sides(&self) -> String {
        match (&self.problem, &self.left, &self.right) {
            (Some(problem), ..) => problem.clone(),
            (None, Some(left), Some(right)) => {
                format!(
                    "{}left {left}, right {right}",
                    self.part.iter().map(|part| format!("{part}: ")).collect::<String>()
                )
            }
            _ => String::new(),
        }
    }
}
