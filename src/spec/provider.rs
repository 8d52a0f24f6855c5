//! Checks a provider's name. A case is skipped on a host that lacks its provider, so a typo must be refused here.

use crate::base::error::InputError;

const KNOWN: [&str; 16] = [
    "cxi", "efa", "gni", "lnx", "lpp", "net", "opx", "psm2", "psm3", "shm", "sm2", "sockets", "tcp", "ucx", "udp",
    "verbs",
];

/// The name in lower case. One that is unlike every known name may be a provider of the user's own.
pub fn checked(written: &str) -> Result<String, InputError> {
    let name = written.trim().to_ascii_lowercase();
    let core = name.split(';').next().unwrap_or_default();
    let odd = name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "_-;".contains(c));
    let typo = !KNOWN.contains(&core) && KNOWN.iter().any(|known| strsim::damerau_levenshtein(known, core) == 1);
    if odd || typo { Err(InputError::unknown("provider", written, KNOWN)) } else { Ok(name) }
}

#[test]
fn slips_are_refused_and_strangers_are_not() {
    assert_eq!(
        ["EFA", "tcp;ofi_rxm", "homemade"].map(|name| checked(name).unwrap()),
        ["efa", "tcp;ofi_rxm", "homemade"]
    );
    for typo in ["eaf", "efa.", "efa,tcp"] {
        assert!(checked(typo).is_err(), "{typo}");
    }
}
