//! A protocol map: which protocol carries which message sizes. The search for it is pure.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::base::error::InputError;
use crate::base::text;
use crate::spec::env::Env;

pub const FORMAT: u32 = 1;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Map {
    pub format: u32,
    pub emulated: bool,
    /// The hosts, the provider and its version.
    pub setting: String,
    /// The kind of workload, its memory and its completion semantic.
    pub workload: String,
    pub env: Env,
    /// In order, and without gaps.
    pub spans: Vec<Span>,
}

/// Sizes from `from` to `to` bytes, both included.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    pub from: u64,
    pub to: u64,
    pub protocol: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Difference {
    pub from: u64,
    pub to: u64,
    pub old: String,
    pub new: String,
}

/// Measures a ladder of sizes, and bisects between neighbours that differ.
///
/// `likely` are sizes near which a switch is expected. They are tried first, which saves runs but
/// decides nothing: both sides of every switch are measured.
pub fn search<E>(
    sizes: RangeInclusive<u64>,
    likely: &[u64],
    mut measure: impl FnMut(u64) -> Result<String, E>,
) -> Result<Vec<Span>, E> {
    let ladder = (0..32).map(|step| 1 << (2 * step)).chain(likely.iter().copied()).filter(|size| sizes.contains(size));
    let mut known = BTreeMap::new();
    for size in ladder.chain([*sizes.start(), *sizes.end()]) {
        if let std::collections::btree_map::Entry::Vacant(slot) = known.entry(size) {
            slot.insert(measure(size)?);
        }
    }
    loop {
        let gap = known
            .iter()
            .zip(known.iter().skip(1))
            .find(|((low, below), (high, above))| below != above && **high - **low > 1);
        let Some(((&low, _), (&high, _))) = gap else { break };
        let size = match (likely.contains(&low), likely.contains(&high)) {
            (true, _) => low + 1,
            (_, true) => high - 1,
            _ => low.midpoint(high),
        };
        known.insert(size, measure(size)?);
    }
    let mut spans: Vec<Span> = Vec::new();
    for (size, protocol) in known {
        match spans.last_mut().filter(|last| last.protocol == protocol) {
            Some(last) => last.to = size,
            None => spans.push(Span { from: size, to: size, protocol }),
        }
    }
    Ok(spans)
}

impl Map {
    pub fn load(path: &Path) -> Result<Self, InputError> {
        let wrong =
            |cause: String| InputError::new(cause).in_file(path).cure("Make one with `fabcheck map --out FILE`.");
        let map: Self = serde_json::from_str(&text::read(path, text::MAX_BYTES)?)
            .map_err(|e| wrong(format!("it is not a protocol map: {e}")).at(e.line()))?;
        if map.format > FORMAT {
            return Err(wrong(format!("it has format {}, and this fabcheck reads up to {FORMAT}", map.format))
                .cure("Use a newer fabcheck."));
        }
        let joined = map.spans.windows(2).all(|two| two[0].to.checked_add(1) == Some(two[1].from));
        if map.spans.is_empty() || !joined || map.spans.iter().any(|span| span.from > span.to) {
            return Err(wrong("its spans are not one unbroken range of sizes".into()));
        }
        Ok(map)
    }

    /// The sizes that both maps cover.
    pub fn shared_sizes(&self, other: &Self) -> Option<RangeInclusive<u64>> {
        let sizes =
            self.spans.first()?.from.max(other.spans.first()?.from)..=self.spans.last()?.to.min(other.spans.last()?.to);
        (!sizes.is_empty()).then_some(sizes)
    }

    pub fn differences(&self, new: &Self) -> Vec<Difference> {
        let pairs = self.spans.iter().flat_map(|old| new.spans.iter().map(move |new| (old, new)));
        let overlap = |(old, new): (&Span, &Span)| {
            let (from, to) = (old.from.max(new.from), old.to.min(new.to));
            (from <= to && old.protocol != new.protocol).then(|| Difference {
                from,
                to,
                old: old.protocol.clone(),
                new: new.protocol.clone(),
            })
        };
        pairs.filter_map(overlap).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn switches_are_found_to_the_byte_whatever_was_thought_likely() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let mut switches: Vec<u64> = (0..4).map(|_| 1 + (random.u64(..1 << 22) >> random.u32(..20))).collect();
            switches.sort_unstable();
            switches.dedup();
            let measure = |size| Ok::<_, ()>(switches.iter().filter(|switch| size >= **switch).count().to_string());
            let spans = search(0..=1 << 22, &[random.u64(..1 << 22), switches[0]], measure).unwrap();
            assert_eq!(spans[1..].iter().map(|span| span.from).collect::<Vec<_>>(), switches);
            assert!(spans.windows(2).all(|two| two[0].to + 1 == two[1].from));
        }
    }
}
