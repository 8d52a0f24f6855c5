//! Short names for contents.

use sha2::{Digest, Sha256};

/// The first `bytes` of the SHA-256, in hex.
pub fn digest(contents: impl AsRef<[u8]>, bytes: usize) -> String {
    Sha256::digest(contents).iter().take(bytes).map(|byte| format!("{byte:02x}")).collect()
}
