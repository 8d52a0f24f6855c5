//! The hosts and devices under test, the links between them, and what a test of one shows.

use std::collections::HashMap;

use crate::spec::hosts;
use crate::store::cluster::{self, Fault};

pub struct Node {
    pub name: String,
    pub instance_type: Option<String>,
    /// The names of its EFA devices. A node without any is in no link.
    pub devices: Vec<String>,
}

pub struct Fleet {
    pub nodes: Vec<Node>,
    /// The nodes that can be tested with each other, by their places in `nodes`, in order.
    pub groups: Vec<Vec<usize>>,
}

/// One device, by its node's place and its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Part {
    pub node: usize,
    pub device: usize,
}

/// A server's device and a client's. They are the same in a test of a device with itself.
pub type Link = [Part; 2];

#[derive(Debug, Clone, PartialEq)]
pub enum Seen {
    /// The bytes arrived. With the MB/s each way, and by what share one way's speed varied.
    Sound {
        speeds: [f64; 2],
        spread: f64,
    },
    Faulty(Fault, String),
    /// The test says nothing of the link, as when another job used the device.
    Nothing(String),
}

impl Fleet {
    pub fn new(nodes: Vec<Node>) -> Self {
        let with_devices = nodes.iter().enumerate().filter(|(_, node)| !node.devices.is_empty());
        let places: HashMap<_, _> = with_devices.clone().map(|(at, node)| (node.name.as_str(), at)).collect();
        let mut groups =
            hosts::groups(with_devices.map(|(_, node)| (node.name.as_str(), node.instance_type.as_deref())));
        // The one host of a type joins those of another, if it can.
        if let [others @ .., last] = &mut groups[..]
            && last.hosts.len() == 1
            && !last.is_closed
            && let Some(open) = others.iter_mut().find(|group| !group.is_closed)
        {
            open.hosts.append(&mut last.hosts);
        }
        let in_order = |group: hosts::Group<'_>| {
            let mut group = Vec::from_iter(group.hosts.iter().map(|name| places[name]));
            group.sort();
            group
        };
        let groups = groups.into_iter().filter(|group| group.hosts.len() > 1).map(in_order).collect();
        Self { nodes, groups }
    }

    pub fn parts(&self, node: usize) -> impl Iterator<Item = Part> + use<> {
        (0..self.nodes[node].devices.len()).map(move |device| Part { node, device })
    }

    pub fn device(&self, part: Part) -> &str {
        &self.nodes[part.node].devices[part.device]
    }

    pub fn name(&self, part: Part) -> String {
        cluster::place(&self.nodes[part.node].name, Some(self.device(part)))
    }

    /// The other nodes of a node's group, nearest in the order first, from each side in turn.
    pub fn neighbours(&self, node: usize) -> impl Iterator<Item = usize> {
        let found = self.groups.iter().find_map(|group| Some((&group[..], group.binary_search(&node).ok()?)));
        let (group, at) = found.unwrap_or_default();
        let offset = move |step: usize| if step % 2 == 1 { step.div_ceil(2) } else { group.len() - step / 2 };
        (1..group.len()).map(move |step| group[(at + offset(step)) % group.len()])
    }
}
