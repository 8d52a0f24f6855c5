//! Parses tokens by precedence, and checks types on the way.

use std::iter::Peekable;
use std::ops::Range;

use regex::RegexBuilder;

use super::lex::{self, Token};
use super::{Expr, Function, Kind, MAX_DEPTH, Op, Type, Value};
use crate::base::error::InputError;

type Parsed = Result<(Expr, Type), InputError>;

const NOT: u8 = 3;
const COMPARISON: u8 = 4;
const NEGATION: u8 = 7;
/// Evaluation recurses along a chain such as `a + b + c`, so chains are bounded too.
const MAX_TOKENS: usize = 400;

const FUNCTIONS: [(&str, Function); 5] = [
    ("min", Function::Min),
    ("max", Function::Max),
    ("abs", Function::Abs),
    ("ceil", Function::Ceil),
    ("floor", Function::Floor),
];

fn operator(word: &str) -> Option<(Op, u8)> {
    Some(match word {
        "or" | "||" => (Op::Or, 1),
        "and" | "&&" => (Op::And, 2),
        "==" | "=~" | "matches" => (Op::Eq, COMPARISON),
        "!=" | "!~" => (Op::Ne, COMPARISON),
        "<" => (Op::Lt, COMPARISON),
        "<=" => (Op::Le, COMPARISON),
        ">" => (Op::Gt, COMPARISON),
        ">=" => (Op::Ge, COMPARISON),
        "+" => (Op::Add, 5),
        "-" => (Op::Sub, 5),
        "*" => (Op::Mul, 6),
        "/" => (Op::Div, 6),
        "//" => (Op::FloorDiv, 6),
        "%" => (Op::Rem, 6),
        _ => return None,
    })
}

pub(super) fn assertion(
    text: &str,
    type_of: &dyn Fn(&str) -> Result<Type, InputError>,
) -> Result<(Expr, Vec<String>), InputError> {
    let tokens = lex::tokens(text)?;
    if tokens.len() > MAX_TOKENS {
        return Err(InputError::new(format!("it is over the limit of {MAX_TOKENS} numbers, names and operators")));
    }
    let mut parser = Parser { text, tokens: tokens.into_iter().peekable(), type_of, names: Vec::new(), depth: 0 };
    let root = parser.binary(0)?;
    if let Some((_, span)) = parser.tokens.next() {
        return Err(InputError::new(format!("`{}` was not expected", &text[span])));
    }
    Ok((parser.typed(root, Type::Truth)?, parser.names))
}

struct Parser<'a> {
    text: &'a str,
    tokens: Peekable<std::vec::IntoIter<(Token<'a>, Range<usize>)>>,
    type_of: &'a dyn Fn(&str) -> Result<Type, InputError>,
    names: Vec<String>,
    depth: usize,
}

impl Parser<'_> {
    fn typed(&self, (expr, found): (Expr, Type), wanted: Type) -> Result<Expr, InputError> {
        if found == wanted {
            return Ok(expr);
        }
        let noun = |kind| match kind {
            Type::Number => "a number",
            Type::Text => "text",
            Type::Truth => "a comparison",
        };
        Err(InputError::new(format!(
            "`{}` is {}, where {} is needed",
            &self.text[expr.span],
            noun(found),
            noun(wanted)
        )))
    }

    fn operand(&mut self, level: u8, wanted: Type) -> Result<Expr, InputError> {
        let parsed = self.binary(level)?;
        self.typed(parsed, wanted)
    }

    /// The end of the next token, if it is `word`.
    fn eat(&mut self, word: &str) -> Option<usize> {
        self.tokens.next_if(|(token, _)| *token == Token::Word(word)).map(|(_, span)| span.end)
    }

    fn close(&mut self) -> Result<usize, InputError> {
        self.eat(")").ok_or_else(|| InputError::new("a `(` is never closed"))
    }

    fn binary(&mut self, least: u8) -> Parsed {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(InputError::new(format!("it is over the limit of {MAX_DEPTH} levels of nesting")));
        }
        let mut left = self.unary()?;
        // The right side of the comparison just read, which `a < b < c` compares again.
        // Only numbers chain: copies of nested comparisons would double at each level.
        let mut middle: Option<(Expr, Type)> = None;
        while let Some(&(Token::Word(word), _)) = self.tokens.peek() {
            let Some((op, level)) = operator(word).filter(|(_, level)| *level >= least) else { break };
            self.tokens.next();
            let right = self.binary(level + 1)?;
            let previous =
                std::mem::replace(&mut middle, (level == COMPARISON && right.1 == Type::Number).then(|| right.clone()));
            left = match previous.filter(|_| level == COMPARISON) {
                Some(previous) => self.join("and", Op::And, left, self.join(word, op, previous, right)?)?,
                None => self.join(word, op, left, right)?,
            };
        }
        self.depth -= 1;
        Ok(left)
    }

    fn join(&self, word: &str, op: Op, left: (Expr, Type), right: (Expr, Type)) -> Parsed {
        let span = left.0.span.start..right.0.span.end;
        if matches!(word, "=~" | "!~" | "matches") {
            let Kind::Literal(Value::Text { text: pattern, .. }) = right.0.kind else {
                return Err(InputError::new(format!("`{word}` takes a pattern in quotes")));
            };
            let pattern = RegexBuilder::new(&pattern).multi_line(true).size_limit(4 << 20).build();
            let pattern = pattern.map_err(|e| {
                InputError::new(format!("the pattern is wrong ({})", e.to_string().lines().last().unwrap_or_default()))
            })?;
            let kind = Kind::Matches { text: Box::new(self.typed(left, Type::Text)?), pattern, wanted: op == Op::Eq };
            return Ok((Expr { span, kind }, Type::Truth));
        }
        let (takes, gives) = match op {
            Op::Or | Op::And => (Type::Truth, Type::Truth),
            Op::Eq | Op::Ne => (left.1, Type::Truth),
            Op::Lt | Op::Le | Op::Gt | Op::Ge => (Type::Number, Type::Truth),
            _ => (Type::Number, Type::Number),
        };
        let kind = Kind::Binary(op, Box::new(self.typed(left, takes)?), Box::new(self.typed(right, takes)?));
        Ok((Expr { span, kind }, gives))
    }

    fn unary(&mut self) -> Parsed {
        let (token, span) = self.tokens.next().ok_or_else(|| InputError::new("it ends where a value is needed"))?;
        let (kind, end, gives) = match token {
            Token::Number(number) => (Kind::Literal(Value::Number(number)), span.end, Type::Number),
            Token::Text(text) => (Kind::Literal(Value::Text { text: text.into(), whole: true }), span.end, Type::Text),
            Token::Word("not" | "!") => {
                let inner = self.operand(NOT, Type::Truth)?;
                let end = inner.span.end;
                (Kind::Not(Box::new(inner)), end, Type::Truth)
            }
            Token::Word("-") => {
                let inner = self.operand(NEGATION, Type::Number)?;
                let end = inner.span.end;
                (Kind::Negate(Box::new(inner)), end, Type::Number)
            }
            Token::Word("(") => {
                let (inner, gives) = self.binary(0)?;
                (inner.kind, self.close()?, gives)
            }
            Token::Word(word) if operator(word).is_some() || matches!(word, ")" | ",") => {
                return Err(InputError::new(format!("`{word}` stands where a value is needed")));
            }
            Token::Word(name) if self.eat("(").is_some() => (self.call(name)?, self.close()?, Type::Number),
            Token::Word(name) => {
                if !self.names.iter().any(|seen| seen == name) {
                    self.names.push(name.to_owned());
                }
                (Kind::Name(name.to_owned()), span.end, (self.type_of)(name)?)
            }
        };
        Ok((Expr { span: span.start..end, kind }, gives))
    }

    fn call(&mut self, name: &str) -> Result<Kind, InputError> {
        let function = FUNCTIONS.iter().find(|(known, _)| *known == name).map(|(_, function)| *function);
        let function =
            function.ok_or_else(|| InputError::unknown("function", name, FUNCTIONS.map(|(known, _)| known)))?;
        let mut args = vec![self.operand(0, Type::Number)?];
        while self.eat(",").is_some() {
            args.push(self.operand(0, Type::Number)?);
        }
        if args.len() > 1 && !matches!(function, Function::Min | Function::Max) {
            return Err(InputError::new(format!("`{name}` takes one number")));
        }
        Ok(Kind::Call(function, args))
    }
}
