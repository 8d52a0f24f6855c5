//! The pattern that fills buffers and the digest that compares them, so that large ones need not travel.

const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;

fn mix(word: u64) -> u64 {
    let word = (word ^ (word >> 32)).wrapping_mul(0xd6e8_feb8_6659_fd93);
    word ^ (word >> 29)
}

/// Fills `bytes` with a pattern that depends on `seed` and on the position, so that misplaced bytes show.
pub fn fill(bytes: &mut [u8], seed: u64) {
    let mut state = mix(seed.wrapping_add(GOLDEN));
    let mut next = || {
        state = state.wrapping_add(GOLDEN);
        mix(state).to_le_bytes()
    };
    let (words, rest) = bytes.as_chunks_mut::<8>();
    words.iter_mut().for_each(|word| *word = next());
    rest.copy_from_slice(&next()[..rest.len()]);
}

/// A quick hash. Each step is a bijection, so a change within one word always changes the result.
pub fn digest(bytes: &[u8]) -> u64 {
    let (words, rest) = bytes.as_chunks::<8>();
    let mut last = [0; 8];
    last[..rest.len()].copy_from_slice(rest);
    words.iter().chain([&last]).fold(GOLDEN ^ bytes.len() as u64, |hash, word| mix(hash ^ u64::from_le_bytes(*word)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_flipped_byte_changes_the_digest() {
        let mut bytes = [0; 29];
        fill(&mut bytes, 7);
        for at in 0..bytes.len() {
            let mut flipped = bytes;
            flipped[at] ^= 1;
            assert_ne!(digest(&flipped), digest(&bytes), "byte {at}");
        }
    }

    #[test]
    fn the_pattern_differs_by_seed_and_position() {
        let (mut one, mut other) = ([0; 16], [0; 16]);
        fill(&mut one, 1);
        fill(&mut other, 2);
        assert_ne!(one, other);
        assert_ne!(one[..8], one[8..]);
    }
}
