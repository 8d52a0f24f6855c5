//! Evaluates an assertion, and keeps the values that explain the outcome.

use indexmap::IndexMap;
use num_traits::{CheckedAdd, CheckedDiv, CheckedMul, CheckedSub, Signed, Zero};
use serde_json::json;

use super::{Assertion, Check, Expr, Function, Kind, Op, Value};
use crate::base::units::Number;

/// How many characters of a text value are stored with a check.
const EXCERPT_CHARS: usize = 200;

pub(super) fn check(assertion: &Assertion, value_of: &dyn Fn(&str) -> Result<Value, String>) -> (Check, f64) {
    // Every name is read first, so that a reset counter is an error even where `or` would skip it.
    let values: Result<IndexMap<_, _>, String> =
        assertion.names.iter().map(|name| Ok((name.as_str(), value_of(name)?))).collect();
    let mut check = Check {
        expr: assertion.text.clone(),
        held: None,
        left: None,
        right: None,
        part: None,
        values: IndexMap::new(),
        problem: None,
    };
    let mut margin = f64::INFINITY;
    let outcome = values.and_then(|values| {
        let numbers = values.iter().filter(|(_, value)| matches!(value, Value::Number(_)));
        check.values = numbers.map(|(name, value)| ((*name).to_owned(), to_json(value))).collect();
        Evaluator { values, check: &mut check, margin: &mut margin }.truth(&assertion.root)
    });
    match outcome {
        Ok(held) => check.held = Some(held),
        Err(problem) => check.problem = Some(problem),
    }
    (check, margin)
}

struct Evaluator<'a> {
    values: IndexMap<&'a str, Value>,
    check: &'a mut Check,
    margin: &'a mut f64,
}

impl Evaluator<'_> {
    fn truth(&mut self, expr: &Expr) -> Result<bool, String> {
        Ok(self.value(expr)? == Value::Truth(true))
    }

    fn number(&mut self, expr: &Expr) -> Result<Number, String> {
        match self.value(expr)? {
            Value::Number(number) => Ok(number),
            _ => Err(format!("`{}` is not a number", self.source(expr))),
        }
    }

    fn source(&self, expr: &Expr) -> &str {
        &self.check.expr[expr.span.clone()]
    }

    /// With short circuits, the comparison evaluated last is the one that decided.
    fn compared(&mut self, expr: &Expr, left: &Value, right: serde_json::Value, held: bool) -> Value {
        self.check.part = Some(self.source(expr).to_owned()).filter(|part| *part != self.check.expr);
        (self.check.left, self.check.right) = (Some(to_json(left)), Some(right));
        Value::Truth(held)
    }

    fn value(&mut self, expr: &Expr) -> Result<Value, String> {
        Ok(match &expr.kind {
            Kind::Literal(value) => value.clone(),
            Kind::Name(name) => self.values[name.as_str()].clone(),
            Kind::Not(inner) => Value::Truth(!self.truth(inner)?),
            Kind::Negate(inner) => Value::Number(-self.number(inner)?),
            Kind::Binary(Op::And, left, right) => Value::Truth(self.truth(left)? && self.truth(right)?),
            Kind::Binary(Op::Or, left, right) => Value::Truth(self.truth(left)? || self.truth(right)?),
            Kind::Binary(op @ (Op::Eq | Op::Ne), left, right) => {
                let (left, right) = (self.value(left)?, self.value(right)?);
                self.compared(expr, &left, to_json(&right), (left == right) == (*op == Op::Eq))
            }
            Kind::Binary(op, left, right) => {
                let (left, right) = (self.number(left)?, self.number(right)?);
                let held = match op {
                    Op::Lt => left < right,
                    Op::Le => left <= right,
                    Op::Gt => left > right,
                    Op::Ge => left >= right,
                    _ => {
                        return arithmetic(*op, left, right)
                            .map(Value::Number)
                            .map_err(|fault| format!("`{}` {fault}", self.source(expr)));
                    }
                };
                if held {
                    let [a, b] = [left, right].map(|side| *side.numer() as f64 / *side.denom() as f64);
                    *self.margin = self.margin.min((a - b).abs() / a.abs().max(b.abs()).max(f64::MIN_POSITIVE));
                }
                self.compared(expr, &Value::Number(left), number_to_json(right), held)
            }
            Kind::Matches { text: subject, pattern, wanted } => {
                let value = self.value(subject)?;
                let Value::Text { text, whole } = &value else {
                    return Err(format!("`{}` is not text", self.source(subject)));
                };
                let found = pattern.find(text).map(|found| Value::Text { text: found.as_str().into(), whole: true });
                if found.is_none() && !whole {
                    return Err(format!(
                        "`{}` was too long to keep whole, and the part that was kept does not match",
                        self.source(subject)
                    ));
                }
                self.compared(
                    expr,
                    found.as_ref().unwrap_or(&value),
                    json!(pattern.as_str()),
                    found.is_some() == *wanted,
                )
            }
            Kind::Call(function, args) => {
                let args = args.iter().map(|arg| self.number(arg)).collect::<Result<Vec<_>, _>>()?;
                let first = args[0];
                Value::Number(match function {
                    Function::Min => args.into_iter().fold(first, Ord::min),
                    Function::Max => args.into_iter().fold(first, Ord::max),
                    Function::Abs => first.abs(),
                    Function::Ceil => -floor(-first),
                    Function::Floor => floor(first),
                })
            }
        })
    }
}

fn floor(number: Number) -> Number {
    number.numer().div_euclid(*number.denom()).into()
}

fn arithmetic(op: Op, left: Number, right: Number) -> Result<Number, &'static str> {
    if matches!(op, Op::Div | Op::FloorDiv | Op::Rem) && right.is_zero() {
        return Err("divides by zero");
    }
    let quotient = || left.checked_div(&right).map(floor);
    let result = match op {
        Op::Add => left.checked_add(&right),
        Op::Sub => left.checked_sub(&right),
        Op::Mul => left.checked_mul(&right),
        Op::FloorDiv => quotient(),
        Op::Rem => quotient().and_then(|quotient| left.checked_sub(&quotient.checked_mul(&right)?)),
        _ => left.checked_div(&right),
    };
    // `i128::MIN` is refused, since negating it overflows.
    result.filter(|result| *result.numer() != i128::MIN).ok_or("is too large for exact arithmetic, which ends at 2^127")
}

/// Integers stay exact: beyond 64 bits they become text.
pub fn number_to_json(number: Number) -> serde_json::Value {
    if !number.is_integer() {
        return json!(*number.numer() as f64 / *number.denom() as f64);
    }
    serde_json::Number::from_i128(number.to_integer()).map_or_else(|| json!(number.to_string()), Into::into)
}

fn to_json(value: &Value) -> serde_json::Value {
    match value {
        Value::Number(number) => number_to_json(*number),
        Value::Truth(truth) => json!(truth),
        Value::Text { text, .. } => match text.char_indices().rev().nth(EXCERPT_CHARS) {
            Some((at, _)) => json!(format!("...{}", &text[at..])),
            None => json!(**text),
        },
    }
}
