//! Which links are tested when. In a round each host meets at most one other, so no test disturbs another. It is pure.

use std::collections::{BTreeMap, HashMap};

use super::fleet::{Fleet, Link, Part};

/// The links of two hosts, which are tested one after the other.
pub type Meeting = Vec<Link>;
pub type Round = Vec<Meeting>;

/// Two rounds, in which each host meets its neighbours in a ring. The first tests every device, and the second shows
/// that the pairs of the first reach each other.
pub fn ring(fleet: &Fleet) -> Vec<Round> {
    let mut rounds = vec![Round::new(), Round::new()];
    for group in &fleet.groups {
        let count = group.len();
        // With an odd count the ring stays open, and the last host has its devices tested in the second round.
        let edges = if count.is_multiple_of(2) && count > 2 { count } else { count - 1 };
        for at in 0..edges {
            let mut meeting = every_device(fleet, group[at], group[(at + 1) % count]);
            if at % 2 == 1 && at + 2 != count {
                meeting = vec![meeting[at / 2 % meeting.len()]];
            }
            rounds[at % 2].push(meeting);
        }
    }
    rounds.retain(|round| !round.is_empty());
    rounds
}

/// Every two hosts meet once, with all their devices: in n - 1 rounds, or n if that is odd. The last host stays in its
/// place while the others move round a circle.
pub fn all_pairs(fleet: &Fleet) -> impl Iterator<Item = Round> {
    let circle = |group: &Vec<usize>| group.len().next_multiple_of(2) - 1;
    (0..fleet.groups.iter().map(circle).max().unwrap_or(0)).map(move |round| {
        let meetings = fleet.groups.iter().filter(|group| round < circle(group)).flat_map(|group| {
            let size = circle(group);
            let across = (1..=size / 2).map(move |step| ((round + step) % size, (round + size - step) % size));
            across.chain([(round, size)]).filter_map(|(a, b)| Some(every_device(fleet, group[a], *group.get(b)?)))
        });
        meetings.collect()
    })
}

/// Each device with the one at its place on the other host. A host that has fewer uses them again.
fn every_device(fleet: &Fleet, server: usize, client: usize) -> Meeting {
    let count = |node: usize| fleet.nodes[node].devices.len();
    let link = |at: usize| [server, client].map(|node| Part { node, device: at % count(node) });
    (0..count(server).max(count(client))).map(link).collect()
}

/// Puts the links of each two hosts into the first round in which both are free.
pub fn pack(links: impl IntoIterator<Item = Link>) -> Vec<Round> {
    let mut meetings = BTreeMap::<_, Meeting>::new();
    for link @ [a, b] in links {
        meetings.entry([a.node.min(b.node), a.node.max(b.node)]).or_default().push(link);
    }
    let (mut rounds, mut busy) = (Vec::<Round>::new(), HashMap::<usize, Vec<usize>>::new());
    for (nodes, meeting) in meetings {
        let is_free = |round: &usize| nodes.iter().all(|node| busy.get(node).is_none_or(|own| !own.contains(round)));
        let round = (0..rounds.len()).find(is_free).unwrap_or(rounds.len());
        nodes.iter().for_each(|node| busy.entry(*node).or_default().push(round));
        rounds.resize_with(rounds.len().max(round + 1), Round::new);
        rounds[round].push(meeting);
    }
    rounds
}
