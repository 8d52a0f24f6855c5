//! Whole-number expressions, with C's operators and precedence except that comparisons bind loosest.

use super::unknown;
use crate::abi;

const MAX_DEPTH: usize = 32;

/// Loosest first. In each level an operator stands before any that is its prefix.
const LEVELS: [&[&str]; 6] =
    [&["==", "!=", "<=", ">=", "<", ">"], &["|"], &["&"], &["<<", ">>"], &["+", "-"], &["*", "/", "%"]];
const UNITS: [(&str, u32); 7] = [("KiB", 10), ("MiB", 20), ("GiB", 30), ("K", 10), ("M", 20), ("G", 30), ("", 0)];

/// The limits that a step can name, besides the paths of `fi_info`. `i` counts a step's repetitions from 0.
pub const VARIABLES: &[&str] = &["i", "max_size", "inject_size", "iov_limit", "rma_iov_limit", "max_count", "version"];

/// The value of `text`. Negative values wrap, so `-1` is all 64 bits.
pub fn evaluate(text: &str, variable: &dyn Fn(&str) -> u64) -> Result<u64, String> {
    let mut parser = Parser { rest: text, variable, depth: 0 };
    let value = parser.level(0)?;
    if parser.rest.is_empty() { Ok(value as u64) } else { Err(format!("`{}` is not understood", parser.rest)) }
}

struct Parser<'a> {
    rest: &'a str,
    variable: &'a dyn Fn(&str) -> u64,
    depth: usize,
}

impl Parser<'_> {
    fn take(&mut self, token: &str) -> bool {
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Result<(), String> {
        if self.take(token) { Ok(()) } else { Err(format!("a `{token}` is missing")) }
    }

    fn level(&mut self, level: usize) -> Result<i128, String> {
        let Some(operators) = LEVELS.get(level) else { return self.operand() };
        let mut left = self.level(level + 1)?;
        while let Some(&operator) = operators.iter().find(|operator| self.take(operator)) {
            let right = self.level(level + 1)?;
            left = match operator {
                "==" => (left == right).into(),
                "!=" => (left != right).into(),
                "<=" => (left <= right).into(),
                ">=" => (left >= right).into(),
                "<" => (left < right).into(),
                ">" => (left > right).into(),
                "|" => left | right,
                "&" => left & right,
                "<<" => left.wrapping_shl(right as u32),
                ">>" => left.wrapping_shr(right as u32),
                "+" => left.wrapping_add(right),
                "-" => left.wrapping_sub(right),
                "*" => left.wrapping_mul(right),
                // A limit may be 0, and a step that divides by it is then skipped for another reason.
                "/" => left.checked_div(right).unwrap_or(0),
                _ => left.checked_rem(right).unwrap_or(0),
            };
        }
        Ok(left)
    }

    fn operand(&mut self) -> Result<i128, String> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(format!("it is nested deeper than {MAX_DEPTH} levels"));
        }
        let value = if self.take("-") {
            self.operand()?.wrapping_neg()
        } else if self.take("~") {
            (!(self.operand()? as u64)).into()
        } else if self.take("(") {
            let inner = self.level(0)?;
            self.expect(")")?;
            inner
        } else {
            self.word()?
        };
        self.depth -= 1;
        Ok(value)
    }

    fn word(&mut self) -> Result<i128, String> {
        let end = self.rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '.');
        let (word, rest) = self.rest.split_at(end.unwrap_or(self.rest.len()));
        self.rest = rest;
        match word {
            "" => Err("a number is missing".to_owned()),
            "yes" => Ok(1),
            "no" => Ok(0),
            "min" | "max" => {
                self.expect("(")?;
                let first = self.level(0)?;
                self.expect(",")?;
                let second = self.level(0)?;
                self.expect(")")?;
                Ok(if word == "min" { first.min(second) } else { first.max(second) })
            }
            _ if word.starts_with(|c: char| c.is_ascii_digit()) => number(word)
                .map(i128::from)
                .ok_or_else(|| format!("`{word}` is not a number such as 64, 0xff, 8K or 1.22")),
            _ if VARIABLES.contains(&word) || abi::INFO_NUMBERS.contains(&word) => Ok((self.variable)(word).into()),
            _ => abi::constants()
                .find(|(name, _)| *name == abi::bare(word))
                .map(|&(_, value)| value.into())
                .ok_or_else(|| {
                    let names = abi::constants().map(|(name, _)| format!("FI_{name}"));
                    unknown(
                        "name",
                        word,
                        names.chain(VARIABLES.iter().chain(abi::INFO_NUMBERS).map(|&name| name.into())),
                    )
                }),
        }
    }
}

/// `1.22` is what `FI_VERSION(1, 22)` makes.
fn number(word: &str) -> Option<u64> {
    if let Some(digits) = word.strip_prefix("0x") {
        return u64::from_str_radix(&digits.replace('_', ""), 16).ok();
    }
    if let Some((major, minor)) = word.split_once('.') {
        return Some(u64::from(major.parse::<u16>().ok()?) << 16 | u64::from(minor.parse::<u16>().ok()?));
    }
    let (digits, shift) = UNITS.iter().find_map(|(unit, shift)| Some((word.strip_suffix(unit)?, shift)))?;
    digits.parse::<u64>().ok()?.checked_mul(1 << shift)
}
