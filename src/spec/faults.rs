//! Faults to inject into the software device.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::base::error::InputError;
use crate::base::units::{Bytes, Time};

/// The variable from which the device reads its faults.
pub const VARIABLE: &str = "FABCHECK_DEVICE_FAULTS";

#[derive(Clone, Copy)]
enum Takes {
    Count,
    Probability,
    Size,
    Switch,
    Time,
}

const KNOWN: [(&str, Takes); 18] = [
    ("seed", Takes::Count),
    ("reorder", Takes::Probability),
    ("rnr", Takes::Probability),
    ("read-error", Takes::Probability),
    ("corrupt", Takes::Probability),
    ("unresponsive", Takes::Count),
    ("counter-reset", Takes::Switch),
    ("counter-stale", Takes::Switch),
    ("foreign-traffic", Takes::Time),
    ("no-rdma-read", Takes::Switch),
    ("no-rdma-write", Takes::Switch),
    ("rate", Takes::Size),
    ("port-down", Takes::Switch),
    ("other-zone", Takes::Switch),
    ("count-refused-sends", Takes::Switch),
    ("no-p2p", Takes::Switch),
    ("retransmit", Takes::Probability),
    ("largest-region", Takes::Size),
];

/// Faults for the software device, by name.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "BTreeMap<String, String>")]
#[schemars(with = "BTreeMap<String, serde_json::Value>")]
pub struct Faults(BTreeMap<String, String>);

impl Faults {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn takes_port_down(&self) -> bool {
        self.0.contains_key("port-down")
    }
}

impl TryFrom<BTreeMap<String, String>> for Faults {
    type Error = InputError;

    fn try_from(written: BTreeMap<String, String>) -> Result<Self, InputError> {
        let mut faults = BTreeMap::new();
        for (name, text) in written {
            let takes = KNOWN.iter().find(|(known, _)| *known == name).map(|(_, takes)| *takes);
            let wrong = |wanted: &str| InputError::new(format!("the fault `{name}` takes {wanted}, not `{text}`"));
            let value = match takes.ok_or_else(|| InputError::unknown("fault", &name, KNOWN.map(|(known, _)| known)))? {
                Takes::Count => text.parse::<u64>().map_err(|_| wrong("a whole number"))?.to_string(),
                Takes::Probability => text
                    .parse()
                    .ok()
                    .filter(|p: &f64| (0.0..=1.0).contains(p))
                    .ok_or_else(|| wrong("a probability from 0 to 1"))?
                    .to_string(),
                Takes::Size => match text.parse::<Bytes>().map_err(InputError::new)?.0 {
                    0 => return Err(wrong("more than 0 bytes")),
                    bytes => bytes.to_string(),
                },
                Takes::Time => text.parse::<Time>().map_err(InputError::new)?.0.as_millis().to_string(),
                Takes::Switch => match text.as_str() {
                    "true" | "1" => "1".to_owned(),
                    "false" | "0" => continue,
                    _ => return Err(wrong("true or false")),
                },
            };
            faults.insert(name, value);
        }
        Ok(Self(faults))
    }
}

/// Reads `NAME=VALUE,...`, in which a bare name is `NAME=1`.
impl FromStr for Faults {
    type Err = InputError;

    fn from_str(text: &str) -> Result<Self, InputError> {
        let pairs = text.split(',').map(|fault| fault.split_once('=').unwrap_or((fault, "1")));
        pairs
            .map(|(name, value)| (name.trim().to_owned(), value.trim().to_owned()))
            .collect::<BTreeMap<_, _>>()
            .try_into()
    }
}

/// The value of [`VARIABLE`].
impl fmt::Display for Faults {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn faults_are_checked_and_put_in_the_devices_units() {
        let faults: Faults = "foreign-traffic=2s, counter-reset, counter-stale=false,corrupt=0.5".parse().unwrap();
        assert_eq!(faults.to_string(), "corrupt=0.5,counter-reset=1,foreign-traffic=2000");
        assert!("corupt=1".parse::<Faults>().unwrap_err().to_string().contains("`corrupt`"));
        assert!("rnr=2".parse::<Faults>().unwrap_err().to_string().contains("probability"));
    }
}
