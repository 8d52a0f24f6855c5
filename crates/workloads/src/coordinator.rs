//! Joining the clients of several host pairs into one measurement.
//!
//! One client leads and the others connect to it. Their one operation is an all-gather, which is also
//! a barrier.

use crate::failure::{Failure, Result};
use crate::oob::{Listen, Listener, OobSocket};
use crate::options::parse_listen;
use serde::{Serialize, de::DeserializeOwned};
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

/// Clients start in any order, so the leader and the others wait this long for each other.
const JOIN_TIME: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
#[group(id = "coordination")]
pub struct Options {
    /// As a client, lead other clients, which join on this port
    #[arg(long, value_name = "[ADDRESS:]PORT", value_parser = parse_listen, requires = "clients", conflicts_with_all = ["listen", "coordinator"])]
    coordinate: Option<Listen>,
    /// How many clients take part, the leader included
    #[arg(long, value_name = "N", requires = "coordinate", value_parser = clap::value_parser!(u16).range(1..=1000))]
    clients: Option<u16>,
    /// As a client, join the one that leads here
    #[arg(long, value_name = "HOST:PORT", requires = "rank", conflicts_with = "listen")]
    coordinator: Option<String>,
    /// This client's place, from 1; pairs are numbered in order of rank, the leader's first
    #[arg(long, value_name = "N", requires = "coordinator", value_parser = clap::value_parser!(u16).range(1..1000))]
    rank: Option<u16>,
}

pub enum Coordinator {
    /// With the others in order of rank. A client on its own leads nobody.
    Leader(Vec<OobSocket>),
    Follower(Box<OobSocket>),
}

impl Coordinator {
    pub fn join(options: &Options, shared_options: &[(&str, String)]) -> Result<Self> {
        if let Some(target) = options.coordinator.as_deref() {
            let start = Instant::now();
            let mut oob = loop {
                match OobSocket::connect(target, target, None, "leading client") {
                    Err(_) if start.elapsed() < JOIN_TIME => std::thread::sleep(Duration::from_millis(50)),
                    outcome => break outcome?,
                }
            };
            oob.run(|oob| oob.agree(shared_options).and_then(|()| oob.send("rank", &options.rank)))?;
            return Ok(Self::Follower(Box::new(oob)));
        }
        let (Some(listen), Some(clients)) = (options.coordinate, options.clients) else {
            return Ok(Self::Leader(Vec::new()));
        };
        Self::lead(&Listener::open(listen)?, clients, shared_options, JOIN_TIME)
    }

    fn lead(listener: &Listener, clients: u16, shared_options: &[(&str, String)], limit: Duration) -> Result<Self> {
        let (start, mut others) = (Instant::now(), BTreeMap::new());
        let outcome = (1..clients).try_for_each(|_| {
            let left = limit.saturating_sub(start.elapsed());
            let Some(mut oob) = listener.accept_within("other client", left)? else {
                let missing = (1..clients).filter(|rank| !others.contains_key(rank));
                let missing = missing.map(|rank| rank.to_string()).collect::<Vec<_>>().join(", ");
                return Err(Failure::setup(format!("no client joined within {limit:?} as --rank {missing}")));
            };
            oob.timeout = Some(JOIN_TIME);
            let rank = oob.run(|oob| {
                oob.agree(shared_options)?;
                match oob.receive::<u16>("rank")? {
                    rank if rank < clients && !others.contains_key(&rank) => Ok(rank),
                    rank => Err(Failure::setup(format!("--rank {rank} is taken, or not below --clients {clients}"))),
                }
            })?;
            oob.timeout = None;
            others.insert(rank, oob);
            Ok(())
        });
        let mut leader = Self::Leader(others.into_values().collect());
        outcome.inspect_err(|failure| leader.fail(failure))?;
        Ok(leader)
    }

    /// Returns when every client has called it, with their lists in order of rank.
    pub fn gather<T: Serialize + DeserializeOwned>(&mut self, mut items: Vec<T>) -> Result<Vec<T>> {
        match self {
            Self::Follower(leader) => leader.exchange("gather", &items),
            Self::Leader(others) => {
                for other in others.iter_mut() {
                    items.extend(other.receive::<Vec<T>>("gather")?);
                }
                others.iter_mut().try_for_each(|other| other.send("gather", &items))?;
                Ok(items)
            }
        }
    }

    pub fn barrier(&mut self) -> Result<()> {
        self.gather(Vec::<()>::new()).map(drop)
    }

    /// Tells the other clients.
    pub fn fail(&mut self, failure: &Failure) {
        let sockets = match self {
            Self::Leader(others) => others.as_mut_slice(),
            Self::Follower(leader) => std::slice::from_mut(&mut **leader),
        };
        sockets.iter_mut().for_each(|oob| oob.tell(failure));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_that_never_join_are_named_to_those_that_did() {
        let listener = Listener::open(parse_listen("127.0.0.1:0").unwrap()).unwrap();
        let mut joined = OobSocket::connect(listener.address().unwrap(), "", None, "leading client").unwrap();
        joined.send("options", &[(); 0]).unwrap();
        joined.send("rank", &2).unwrap();
        let failure = Coordinator::lead(&listener, 4, &[], Duration::from_millis(200)).err().unwrap();
        assert_eq!(failure.cause, "no client joined within 200ms as --rank 1, 3");
        joined.receive::<Vec<()>>("options").unwrap();
        assert!(joined.receive::<()>("gather").unwrap_err().cause.ends_with(&failure.cause));
    }
}
