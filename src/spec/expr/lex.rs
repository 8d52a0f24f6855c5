//! Splits an assertion into tokens.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use crate::base::error::InputError;
use crate::base::units::{Number, parse_quantity};

#[derive(Debug, Clone, PartialEq)]
pub enum Token<'a> {
    Number(Number),
    Text(String),
    /// A name, a keyword or an operator.
    Word(&'a str),
}

static NUMBER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^[0-9][0-9._]*( [KMGT]i?B\b|[0-9A-Za-z]*)").expect("the pattern is valid"));

/// Backquotes hold any part of a counter's name that is not plain.
static NAME: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^([A-Za-z_]|`[^`]+`)([0-9A-Za-z_.]|`[^`]+`)*").expect("the pattern is valid"));

const OPERATORS: [&str; 20] =
    ["==", "!=", "<=", ">=", "=~", "!~", "&&", "||", "//", "<", ">", "+", "-", "*", "/", "%", "!", "(", ")", ","];

pub fn tokens(text: &str) -> Result<Vec<(Token<'_>, Range<usize>)>, InputError> {
    let mut tokens = Vec::new();
    let mut rest = text.trim_start();
    while let Some(first) = rest.chars().next() {
        let (token, len) = if let Some(number) = NUMBER.find(rest) {
            (Token::Number(parse_quantity(number.as_str()).map_err(InputError::new)?), number.len())
        } else if let Some(name) = NAME.find(rest) {
            (Token::Word(name.as_str()), name.len())
        } else if matches!(first, '"' | '\'')
            || first == '/' && matches!(tokens.last(), Some((Token::Word("=~" | "!~" | "matches"), _)))
        {
            quoted(rest, first)?
        } else if let Some(operator) = OPERATORS.into_iter().find(|operator| rest.starts_with(operator)) {
            (Token::Word(operator), operator.len())
        } else {
            let error = InputError::new(format!("`{first}` has no meaning here"));
            return Err(match first {
                '=' => error.cure("Compare with `==`."),
                '“' | '”' | '‘' | '’' => error.cure("Use straight quotes."),
                _ => error,
            });
        };
        let start = text.len() - rest.len();
        tokens.push((token, start..start + len));
        rest = rest[len..].trim_start();
    }
    Ok(tokens)
}

/// A backslash escapes the quote and is otherwise kept, so that patterns need no doubling.
fn quoted(text: &str, quote: char) -> Result<(Token<'static>, usize), InputError> {
    let mut inside = String::new();
    let mut chars = text.char_indices().skip(1);
    while let Some((at, c)) = chars.next() {
        if c == quote {
            return Ok((Token::Text(inside), at + 1));
        }
        match (c == '\\').then(|| chars.next()).flatten() {
            Some((_, escaped)) if escaped == quote => inside.push(quote),
            Some((_, escaped)) => inside.extend([c, escaped]),
            None => inside.push(c),
        }
    }
    Err(InputError::new(format!("a {quote} is never closed")))
}
