//! Whether every message is sure to find a receive that holds it, however the messages race.

use fabcheck_scenario::abi;

use super::{Legal, require};

/// The value of `FI_OPT_MIN_MULTI_RECV`, and the least by which the model tells messages apart.
pub const LEAST: u64 = 64;

#[derive(Debug, Clone)]
pub struct Message {
    pub from: usize,
    pub to: usize,
    pub tag: Option<u64>,
    pub len: u64,
    /// Otherwise `len` is an upper bound.
    pub is_exact: bool,
    /// Its sender has left, so it may arrive whole, in part or never.
    pub orphan: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Plain,
    /// Meant to truncate, which its size says by a `/`.
    Short,
    Multi,
    Cancelled,
}

#[derive(Debug, Clone)]
pub struct Receive {
    pub at: usize,
    pub from: Option<usize>,
    pub tag: Option<u64>,
    pub ignore: u64,
    pub room: u64,
    pub kind: Kind,
    pub label: Option<String>,
}

impl Receive {
    fn matches(&self, message: &Message) -> bool {
        let tags = match (self.tag, message.tag) {
            (Some(own), Some(sent)) => (own ^ sent) & !self.ignore == 0,
            (own, sent) => own == sent,
        };
        tags && self.at == message.to && self.from.is_none_or(|from| from == message.from)
    }
}

/// The messages since the last wait, and the receives that are posted.
#[derive(Default)]
pub struct Traffic {
    pub messages: Vec<Message>,
    pub receives: Vec<Receive>,
    claimed: Vec<(String, Message)>,
}

impl Traffic {
    /// Each message's receive, if they arrive in the order sent.
    fn takers(&self) -> Vec<Option<usize>> {
        let mut free: Vec<_> = self.receives.iter().map(|receive| receive.kind != Kind::Cancelled).collect();
        let take = |message: &Message| {
            let taker =
                (0..free.len()).find(|&at| free[at] && !message.orphan && self.receives[at].matches(message))?;
            free[taker] = self.receives[taker].kind == Kind::Multi;
            Some(taker)
        };
        self.messages.iter().map(take).collect()
    }

    /// The messages that have no receive yet. One that is claimed may still lie in its sender's way.
    pub fn unmatched(&self) -> Vec<&Message> {
        let lacking =
            self.messages.iter().zip(self.takers()).filter(|(message, taker)| taker.is_none() && !message.orphan);
        lacking.map(|(message, _)| message).chain(self.claimed.iter().map(|claimed| &claimed.1)).collect()
    }

    /// Whether a receive names `peer` as its source.
    pub fn awaits(&self, peer: usize) -> bool {
        self.receives.iter().any(|receive| receive.from == Some(peer))
    }

    pub fn left(&mut self, end: usize) {
        self.receives.retain(|receive| receive.at != end);
        self.messages.retain(|message| message.to != end);
        self.claimed.retain(|claimed| claimed.1.to != end);
        self.messages.iter_mut().for_each(|message| message.orphan |= message.from == end);
    }

    pub fn cancel(&mut self, at: usize, label: &str) -> Legal {
        let is_meant = |receive: &&mut Receive| receive.at == at && receive.label.as_deref() == Some(label);
        let receive = self.receives.iter_mut().find(is_meant).ok_or("the receive is over")?;
        require(receive.kind != Kind::Cancelled, "it is cancelled already").map(|()| receive.kind = Kind::Cancelled)
    }

    pub fn peek(&mut self, peek: Receive, claims: bool, discards: bool) -> Legal {
        let mut found = (0..self.messages.len()).filter(|&at| peek.matches(&self.messages[at]));
        let Some(at) = found.next() else { return require(!claims, "there is nothing to claim") };
        let message = &self.messages[at];
        require(
            found.next().is_none() && !self.receives.iter().any(|other| other.matches(message)),
            "it may find another",
        )?;
        let waiting = self.unmatched().iter().filter(|other| other.from == message.from).count();
        require(waiting == 1, "the message may wait behind another")?;
        if claims {
            self.claimed.push((peek.label.ok_or("a claim needs a label")?, self.messages.remove(at)));
        } else if discards {
            self.messages.remove(at);
        }
        Ok(())
    }

    pub fn claim(&mut self, label: &str, receive: Receive) -> Legal {
        let at = self.claimed.iter().position(|claimed| claimed.0 == label).ok_or("nothing is claimed")?;
        let (_, message) = self.claimed.remove(at);
        require(receive.matches(&message) && receive.room >= message.len, "it is not for that message")
    }

    /// A wait. `ordered` says that one sender's messages match in order.
    pub fn settle(&mut self, ordered: bool, format: u64) -> Legal {
        require(self.unmatched().is_empty(), "a message has no receive, and others may wait behind it")?;
        let takers = self.takers();
        for (at, receive) in self.receives.iter().enumerate() {
            let candidates: Vec<_> = self.messages.iter().filter(|message| receive.matches(message)).collect();
            let Some(first) = candidates.first() else { continue };
            let rivals =
                || self.receives.iter().filter(|other| candidates.iter().any(|message| other.matches(message)));
            let own = || self.messages.iter().zip(&takers).filter(|pair| *pair.1 == Some(at)).map(|pair| pair.0);
            let one_sender =
                self.messages.iter().filter(|other| other.to == receive.at).all(|other| other.from == first.from);
            let in_order = ordered && one_sender && !first.orphan;
            require(
                candidates.iter().all(|other| other.orphan == first.orphan),
                "an orphan may take another's receive",
            )?;
            let is_distinct = candidates.iter().all(|message| message.len >= LEAST) && format != abi::CQ_FORMAT_CONTEXT;
            require(candidates.len() == 1 || is_distinct, "the messages cannot be told apart")?;
            match receive.kind {
                Kind::Cancelled => return Err("a message races with the cancellation".into()),
                Kind::Short => {
                    require(candidates.len() == 1 && rivals().count() == 1 && first.is_exact, "it may cut another")?
                }
                Kind::Multi => {
                    let fit = candidates.iter().map(|message| message.len).sum::<u64>() <= receive.room;
                    let are_plain = candidates.iter().all(|message| message.is_exact && message.len >= LEAST);
                    require(
                        fit && are_plain && rivals().count() == 1 && format >= abi::CQ_FORMAT_DATA,
                        "it may be released early",
                    )?
                }
                Kind::Plain if in_order => {
                    require(own().all(|message| message.len <= receive.room), "it is too small")?
                }
                Kind::Plain => {
                    require(candidates.iter().all(|message| message.len <= receive.room), "it may be too small")?;
                    let are_alike = rivals().all(|other| candidates.iter().all(|message| other.matches(message)));
                    require(are_alike, "it may take the only message that another can")?
                }
            }
        }
        let mut stays = vec![true; self.receives.len()];
        for (message, taker) in self.messages.iter().zip(takers).filter_map(|(message, taker)| Some((message, taker?)))
        {
            let receive = &mut self.receives[taker];
            receive.room = receive.room.saturating_sub(message.len);
            stays[taker] = receive.kind == Kind::Multi && receive.room >= LEAST;
        }
        let mut stays = stays.into_iter();
        self.receives.retain(|receive| stays.next() == Some(true) && receive.kind != Kind::Cancelled);
        self.messages.retain(|message| message.orphan);
        Ok(())
    }
}
