//! Environment overrides as files and flags give them.

use std::collections::BTreeMap;

pub use fabcheck_agent::wire::Env;
use serde::{Deserialize, Deserializer};

use crate::base::units::Bytes;

/// For `deserialize_with`: a map of variables, each checked by [`variable`].
pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Env, D::Error> {
    let written = BTreeMap::<String, Option<String>>::deserialize(from)?;
    let checked = written.into_iter().map(|(name, value)| variable(&name, &value.unwrap_or_default()));
    checked.collect::<Result<_, _>>().map_err(serde::de::Error::custom)
}

/// Whether the variable is set to one of libfabric's words for no.
pub fn is_off(env: &Env, name: &str) -> bool {
    env.get(name).is_some_and(|value| super::de::truth(value) == Some(false))
}

/// Reads `NAME=VALUE`.
pub fn assignment(text: &str) -> Result<(String, String), String> {
    let (name, value) = text.split_once('=').ok_or_else(|| format!("`{text}` is not NAME=VALUE"))?;
    variable(name, value)
}

/// libfabric reads `64K` as 64, so a size with a unit in an `FI_` variable is turned into bytes.
pub fn variable(name: &str, value: &str) -> Result<(String, String), String> {
    if name.is_empty() || name.contains(|c: char| c == '=' || c.is_whitespace() || c.is_control()) {
        return Err(format!("`{name}` cannot name an environment variable. Write NAME: VALUE"));
    }
    if value.contains('\0') {
        return Err(format!("the value of {name} holds a NUL byte"));
    }
    let unit =
        value.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.' || c == '_').trim().to_ascii_lowercase();
    let has_unit = unit.starts_with(['k', 'm', 'g', 't']) && matches!(&unit[1..], "" | "b" | "i" | "ib");
    let is_size = name.starts_with("FI_")
        && value.starts_with(|c: char| c.is_ascii_digit())
        && (has_unit || unit.is_empty() && value.contains('_'));
    let value = if is_size { value.parse::<Bytes>()?.0.to_string() } else { value.to_owned() };
    Ok((name.to_owned(), value))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_libfabric_sizes_are_rewritten() {
        for (written, value) in [
            ("FI_EFA_RUNT_SIZE=64KiB", "65536"),
            ("FI_X=65_536", "65536"),
            ("FI_X=0x10", "0x10"),
            ("FI_X=1.20", "1.20"),
            ("OMP_STACKSIZE=64K", "64K"),
            ("A=b=$c", "b=$c"),
        ] {
            assert_eq!(assignment(written).unwrap().1, value);
        }
        assert!(assignment("FI_EFA_RUNT_SIZE=64KB").is_err());
        assert!(assignment("A B=1").is_err());
    }
}
