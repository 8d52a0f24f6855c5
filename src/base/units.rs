//! Sizes, times and versions as people write them.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use num_rational::Ratio;
use num_traits::CheckedMul;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// An exact number: counters reach 2^64, where floating point drops digits.
pub type Number = Ratio<i128>;

/// Reads `12`, `1_000`, `0.97` or `0x10`, and returns it with the unit that follows.
fn split_number(text: &str) -> Option<(Number, &str)> {
    let text = text.trim();
    if let Some(hex) = text.strip_prefix("0x") {
        return Some((i128::from(u64::from_str_radix(hex, 16).ok()?).into(), ""));
    }
    let end = text.find(|c: char| !c.is_ascii_digit() && c != '.' && c != '_').unwrap_or(text.len());
    let digits = text[..end].replace('_', "");
    let (whole, fraction) = digits.split_once('.').unwrap_or((&digits, ""));
    let numerator = format!("{whole}{fraction}").parse().ok()?;
    Some((Number::new(numerator, 10i128.checked_pow(fraction.len().try_into().ok()?)?), text[end..].trim()))
}

/// A number with an optional size unit. `K`, `M`, `G` and `T` are powers of 1024, as in fabtests.
pub fn parse_quantity(text: &str) -> Result<Number, String> {
    let wrong = || format!("`{text}` is not a size. Write it like 65536, 64KiB or 64K");
    let (number, unit) = split_number(text).ok_or_else(wrong)?;
    let shift = match unit.to_ascii_lowercase().as_str() {
        "" | "b" => 0,
        "k" | "ki" | "kib" => 10,
        "m" | "mi" | "mib" => 20,
        "g" | "gi" | "gib" => 30,
        "t" | "ti" | "tib" => 40,
        "kb" | "mb" | "gb" | "tb" => {
            let prefix = unit[..1].to_ascii_uppercase();
            return Err(format!("`{text}` could count in 1000s or in 1024s. Write {prefix}iB, or the number of bytes"));
        }
        _ => return Err(wrong()),
    };
    number.checked_mul(&(1i128 << shift).into()).ok_or_else(|| format!("`{text}` is too large"))
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "u64")]
pub struct Bytes(pub u64);

impl FromStr for Bytes {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = parse_quantity(text)?;
        if !number.is_integer() {
            return Err(format!("`{text}` is not a whole number of bytes"));
        }
        number.to_integer().try_into().map(Self).map_err(|_| format!("`{text}` is too large"))
    }
}

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unit = [(30, "GiB"), (20, "MiB"), (10, "KiB")]
            .into_iter()
            .find(|(shift, _)| self.0 > 0 && self.0.trailing_zeros() >= *shift);
        f.pad(&unit.map_or_else(|| self.0.to_string(), |(shift, unit)| format!("{}{unit}", self.0 >> shift)))
    }
}

impl From<Bytes> for u64 {
    fn from(bytes: Bytes) -> Self {
        bytes.0
    }
}

/// A positive time of at most a week: `30` (seconds), `500ms`, `30s`, `5m` or `1h`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Time(pub Duration);

impl FromStr for Time {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const WEEK_MS: i128 = 7 * 24 * 3_600_000;
        let wrong = || format!("`{text}` is not a time from 1ms to a week. Write it like 500ms, 30s or 5m");
        let (number, unit) = split_number(text).ok_or_else(wrong)?;
        let unit_ms = match unit {
            "ms" => 1,
            "" | "s" | "sec" => 1000,
            "m" | "min" => 60_000,
            "h" => 3_600_000,
            _ => return Err(wrong()),
        };
        let ms = number.checked_mul(&unit_ms.into()).map(|ms| ms.to_integer()).filter(|ms| (1..=WEEK_MS).contains(ms));
        Ok(Self(Duration::from_millis(ms.ok_or_else(wrong)? as u64)))
    }
}

/// A release's major, minor and patch numbers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize, serde::Serialize)]
#[serde(try_from = "String")]
pub struct Version([u32; 3]);

impl FromStr for Version {
    type Err = String;

    /// Whatever follows the numbers, as in `1.22.0amzn4.0`, is passed over.
    fn from_str(text: &str) -> Result<Self, String> {
        let numbers = text.trim().split(|c: char| !c.is_ascii_digit() && c != '.').next().unwrap_or_default();
        match numbers.split('.').map(str::parse).collect::<Result<Vec<u32>, _>>().as_deref() {
            Ok([major, minor]) => Ok(Self([*major, *minor, 0])),
            Ok([major, minor, patch, ..]) => Ok(Self([*major, *minor, *patch])),
            _ => Err(format!("`{text}` is not a version. Write it like 1.22 or 2.3.1")),
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [major, minor, patch] = self.0;
        write!(f, "{major}.{minor}.{patch}")
    }
}

macro_rules! read_from_text {
    ($($unit:ident),*) => {$(
        impl TryFrom<String> for $unit {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                text.parse()
            }
        }

        impl JsonSchema for $unit {
            fn schema_name() -> Cow<'static, str> {
                stringify!($unit).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!({"type": ["number", "string"]})
            }
        }
    )*};
}
read_from_text!(Bytes, Time, Version);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes() {
        for text in ["65536", "64KiB", "64K", "64k", "64 KiB", "65_536", "0x10000", "0.0625M"] {
            assert_eq!(text.parse(), Ok(Bytes(65536)), "{text}");
        }
        for (text, cause) in [
            ("64KB", "1000s"),
            ("1.5", "whole"),
            ("-1", "not a size"),
            ("", "not a size"),
            ("1.2.3", "not a size"),
            ("65,536", "not a size"),
            ("16777216T", "too large"),
        ] {
            assert!(text.parse::<Bytes>().unwrap_err().contains(cause), "{text}");
        }
        assert_eq!([0, 1023, 65536, 3 << 20].map(|n| Bytes(n).to_string()), ["0", "1023", "64KiB", "3MiB"]);
    }

    #[test]
    fn versions_compare_by_number() {
        let versions = ["1.9", "1.18", "1.22.0amzn4.0", "2.0.1"].map(|text| text.parse::<Version>().unwrap());
        assert!(versions.is_sorted() && "2".parse::<Version>().is_err());
    }

    #[test]
    fn times() {
        for text in ["90", "90s", "1.5m", "90000ms"] {
            assert_eq!(text.parse(), Ok(Time(Duration::from_secs(90))), "{text}");
        }
        for text in ["0", "soon", "-1", "200h"] {
            assert!(text.parse::<Time>().is_err(), "{text}");
        }
    }
}
