//! What speed is usual for a kind of link, and what is slow beside that. It is pure.

use std::collections::{BTreeMap, BTreeSet};

use super::fleet::{Fleet, Link, Seen};

/// How many tests of a kind of link tell its usual speed.
pub const FEWEST_TESTS: usize = 3;
/// A link is slow below this share of the usual speed, or below a lower one where speeds are noisy.
const SLOW_SHARE: f64 = 0.75;
/// With a limit below this, a part at half speed could pass.
const TELLING_SHARE: f64 = 0.55;
/// No noise explains less.
const LOWEST_SHARE: f64 = 0.2;

/// The instance types at its ends, and whether it is of a device with itself.
type Kind<'a> = ([Option<&'a str>; 2], bool);

#[derive(Debug, Clone, Copy)]
pub struct Norm {
    /// In MB/s. It is the upper quartile, which stays put unless three in four are slow.
    pub usual: f64,
    slow_share: f64,
    /// Set if all of its tests were of one device with itself.
    only_of: Option<Link>,
}

pub struct Norms<'a> {
    fleet: &'a Fleet,
    of_kind: BTreeMap<Kind<'a>, Norm>,
}

fn quantile(values: &mut [f64], share: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    values[((values.len() - 1) as f64 * share).ceil() as usize]
}

impl Norm {
    pub fn is_slow(self, speed: f64) -> bool {
        speed < self.usual * self.slow_share
    }

    /// A device that is its own measure can vary, but has no like to be slower than.
    pub fn compares(self, link: Link) -> bool {
        self.only_of != Some(link)
    }

    pub fn is_noisy(self) -> bool {
        self.slow_share < TELLING_SHARE
    }
}

impl<'a> Norms<'a> {
    pub fn new(fleet: &'a Fleet) -> Self {
        Self { fleet, of_kind: BTreeMap::new() }
    }

    fn kind(&self, link @ [a, b]: Link) -> Kind<'a> {
        let mut types = link.map(|part| self.fleet.nodes[part.node].instance_type.as_deref());
        types.sort();
        (types, a == b)
    }

    /// Sets the norm of each kind that has none yet, and of which there are enough tests.
    pub fn learn(&mut self, tests: &[(Link, Seen)]) {
        let mut measured = BTreeMap::<_, (Vec<f64>, Vec<f64>, BTreeSet<Link>)>::new();
        for (link, seen) in tests {
            if let Seen::Sound { speeds, spread } = seen
                && self.of(*link).is_none()
            {
                let (all, spreads, links) = measured.entry(self.kind(*link)).or_default();
                all.extend(speeds);
                spreads.push(*spread);
                links.insert(*link);
            }
        }
        measured.retain(|_, (_, spreads, _)| spreads.len() >= FEWEST_TESTS);
        for (kind, (mut speeds, mut spreads, links)) in measured {
            let usual = quantile(&mut speeds, 0.75);
            // Noise shows within a test, and among the fast links, which no slow part can move. For normal noise
            // either term is about four standard deviations.
            let among_fast = quantile(&mut speeds, 0.9) / usual - 1.0;
            let noise = f64::max(2.5 * quantile(&mut spreads, 0.5), 6.0 * among_fast);
            let slow_share = (1.0 - noise).clamp(LOWEST_SHARE, SLOW_SHARE);
            let only_of = links.first().copied().filter(|[a, b]| a == b && links.len() == 1);
            self.of_kind.insert(kind, Norm { usual, slow_share, only_of });
        }
    }

    pub fn of(&self, link: Link) -> Option<Norm> {
        self.of_kind.get(&self.kind(link)).copied()
    }
}
