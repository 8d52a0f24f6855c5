//! The schedule and the blame, on simulated hosts.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::answer::Answer;
use super::blame::investigate;
use super::fleet::{Fleet, Link, Node, Part, Seen};
use super::schedule::{self, Round};
use crate::store::cluster::{Cluster, Fault};

fn fleet(hosts: usize, devices: usize) -> Fleet {
    let node = |at| Node {
        name: format!("n{at:04}"),
        instance_type: None,
        devices: (0..devices).map(|device| format!("d{device}")).collect(),
    };
    Fleet::new((0..hosts).map(node).collect())
}

fn assert_no_host_is_in_two_meetings(round: &Round) {
    let mut busy = HashSet::new();
    for meeting in round {
        let hosts = BTreeSet::from_iter(meeting.iter().flatten().map(|part| part.node));
        assert!(hosts.len() <= 2 && hosts.into_iter().all(|host| busy.insert(host)));
    }
}

fn sound(speed: f64) -> Seen {
    Seen::Sound { speeds: [speed; 2], spread: 0.02 }
}

fn answer(fleet: &Fleet, mut test: impl FnMut(Link) -> Seen) -> Cluster {
    let inquiry = investigate(fleet, schedule::ring(fleet), &mut |round| {
        assert_no_host_is_in_two_meetings(round);
        round.iter().flatten().map(|link| (*link, test(*link))).collect()
    });
    let again = |hosts: &[&str], _: Option<&str>| hosts.join(",");
    let answer = Answer { fleet, inquiry: &inquiry, lost: &BTreeMap::new(), emulated: false, again: &again };
    answer.cluster(answer.suspects().into_iter().map(|(suspect, _)| suspect).collect(), false)
}

fn blamed(cluster: &Cluster) -> Vec<String> {
    cluster.suspects.iter().map(|suspect| format!("{} {:?}", suspect.place(), suspect.fault)).collect()
}

/// A host, and one of its devices or all.
type Broken = BTreeMap<usize, (Option<usize>, Fault)>;

fn assert_named_exactly(fleet: &Fleet, broken: &Broken, random: &mut fastrand::Rng) -> Cluster {
    let fault = |part: &Part| broken.get(&part.node).filter(|(own, _)| own.is_none_or(|own| own == part.device));
    let cluster = answer(fleet, |link| match link.iter().filter_map(|part| Some(fault(part)?.1)).min() {
        Some(Fault::Slow) | None => {
            let speed = |part| (100.0 + 4.0 * random.f64()) * if fault(&part).is_some() { 0.5 } else { 1.0 };
            Seen::Sound { speeds: link.map(speed), spread: 0.02 }
        }
        Some(fault) => Seen::Faulty(fault, "it failed".into()),
    });
    let expected = broken.iter().map(|(host, (device, fault))| match device {
        Some(device) => format!("n{host:04} d{device} {fault:?}"),
        None => format!("n{host:04} {fault:?}"),
    });
    assert_eq!(blamed(&cluster), Vec::from_iter(expected), "{} hosts", fleet.nodes.len());
    assert_eq!(cluster.untested, []);
    cluster
}

fn break_some(count: usize, hosts: usize, devices: usize, random: &mut fastrand::Rng) -> Broken {
    let one = |_| {
        let device = (devices > 1 && random.bool()).then(|| random.usize(..devices));
        let faults = [Fault::Dead, Fault::Corrupting, Fault::Errors, Fault::Slow];
        (random.usize(..hosts), (device, faults[random.usize(..faults.len())]))
    };
    (0..count).map(one).collect()
}

#[test]
fn the_ring_tests_every_device_and_joins_all_hosts_in_two_rounds() {
    for hosts in [2, 3, 4, 5, 16, 17, 4096] {
        let rounds = schedule::ring(&fleet(hosts, 4));
        assert_eq!(rounds.len(), if hosts == 2 { 1 } else { 2 });
        rounds.iter().for_each(assert_no_host_is_in_two_meetings);
        let links = || rounds.iter().flatten().flatten();
        assert_eq!(links().flatten().collect::<HashSet<_>>().len(), hosts * 4);
        let joined = HashSet::<_>::from_iter(links().map(|link| link.map(|part| part.node)));
        assert!((1..hosts).all(|host| joined.contains(&[host - 1, host])));
    }
}

#[test]
fn all_pairs_meet_once_in_the_fewest_rounds() {
    for hosts in [2, 3, 8, 9, 64] {
        let rounds = Vec::from_iter(schedule::all_pairs(&fleet(hosts, 1)));
        assert_eq!(rounds.len(), hosts - 1 + hosts % 2);
        rounds.iter().for_each(assert_no_host_is_in_two_meetings);
        let pairs = Vec::from_iter(rounds.iter().flatten().flatten().map(|[a, b]| [*a.min(b), *a.max(b)]));
        assert_eq!([pairs.len(), BTreeSet::from_iter(&pairs).len()], [hosts * (hosts - 1) / 2; 2]);
    }
    assert_eq!(schedule::all_pairs(&fleet(4096, 1)).size_hint(), (4095, Some(4095)));
}

#[test]
fn broken_parts_of_small_fleets_are_named_exactly() {
    for seed in 0..1000 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let (hosts, devices) = (random.usize(4..=16), random.usize(1..=4));
        let broken = break_some(random.usize(..=3), hosts, devices, random);
        assert_named_exactly(&fleet(hosts, devices), &broken, random);
    }
}

#[test]
fn forty_broken_parts_among_4096_hosts_take_a_few_rounds() {
    let random = &mut fastrand::Rng::with_seed(1);
    let broken = break_some(40, 4096, 32, random);
    let cluster = assert_named_exactly(&fleet(4096, 32), &broken, random);
    assert!(cluster.rounds == 2 && cluster.retest_rounds <= 12, "{}", cluster.retest_rounds);
}

#[test]
fn two_zones_are_blamed_on_the_paths_between_them() {
    let cluster = answer(&fleet(16, 1), |[a, b]| match a.node / 8 == b.node / 8 {
        true => sound(100.0),
        false => Seen::Faulty(Fault::Dead, "refused".into()),
    });
    assert!(!cluster.suspects.is_empty());
    let zone = |name: &str| name[1..].parse::<usize>().unwrap() / 8;
    assert!(cluster.suspects.iter().all(|own| zone(&own.host) != zone(&own.peer.as_ref().unwrap().host)));
}

#[test]
fn corruption_that_shows_once_is_not_absorbed() {
    let mut first = true;
    let cluster = answer(&fleet(6, 1), |_| match std::mem::take(&mut first) {
        true => Seen::Faulty(Fault::Corrupting, "a wrong byte".into()),
        false => sound(100.0),
    });
    assert_eq!(blamed(&cluster), ["the path between n0000 d0 and n0001 d0 Corrupting"]);
    assert_eq!(cluster.exclude, "n[0000-0001]");
}

#[test]
fn noise_blames_nobody_and_is_not_green() {
    for seed in 0..50 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let cluster = answer(&fleet(16, 2), |_| Seen::Sound { speeds: [40.0 + 60.0 * random.f64(); 2], spread: 0.4 });
        assert_eq!(blamed(&cluster), [""; 0]);
        assert!(cluster.untested.len() == 16 && cluster.untested[0].reason.contains("too noisy"));
    }
}

#[test]
fn a_fleet_that_slows_down_as_a_whole_has_no_suspect() {
    let mut tests = 0;
    let cluster = answer(&fleet(16, 1), |_| {
        tests += 1;
        sound(if tests < 14 { 100.0 } else { 50.0 })
    });
    assert_eq!(blamed(&cluster), [""; 0]);
    assert!(cluster.untested[0].reason.contains("too noisy"));
}

#[test]
fn a_device_of_which_no_test_tells_is_untested() {
    let busy = Part { node: 2, device: 1 };
    let cluster = answer(&fleet(6, 2), |link| match link.contains(&busy) {
        true => Seen::Nothing("foreign traffic".into()),
        false => sound(100.0),
    });
    let [only] = &cluster.untested[..] else { panic!("{:?}", cluster.untested) };
    assert!(cluster.suspects.is_empty() && only.host == "n0002" && only.reason.contains("foreign traffic"));
}

#[test]
fn a_host_with_fewer_devices_than_its_like_is_a_suspect() {
    let mut nodes = fleet(4, 32).nodes;
    nodes[1].devices.pop();
    assert_eq!(blamed(&answer(&Fleet::new(nodes), |_| sound(100.0))), ["n0001 MissingDevices"]);
}

#[test]
fn a_device_is_not_slow_beside_its_own_other_tests() {
    let mut speeds = [40.0, 100.0, 100.0].into_iter().chain(std::iter::repeat(40.0));
    let cluster = answer(&fleet(2, 1), |link| match link.iter().any(|part| part.node == 1) {
        true => Seen::Faulty(Fault::Dead, "refused".into()),
        false => sound(speeds.next().unwrap()),
    });
    assert_eq!(blamed(&cluster), ["n0001 Dead"]);
}
