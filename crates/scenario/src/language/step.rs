//! One line of a scenario: `ENDPOINT ACTION KEY=VALUE...`.

use std::fmt;

use super::action::{ACTIONS, Action, calls, post_keys};
use super::{expr, unknown};
use crate::abi;

/// The most ranks, which are called `a`, `b`, `c` and `d`.
pub const RANKS: usize = 4;

/// An endpoint. `a` is the first of rank a, and `a2` the second.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name {
    pub rank: usize,
    pub number: u8,
}

impl Name {
    pub fn parse(word: &str) -> Option<Self> {
        let rank = usize::from(word.bytes().next()?.checked_sub(b'a')?);
        let number = if rank >= RANKS {
            return None;
        } else if word.len() == 1 {
            1
        } else {
            word[1..].parse().ok()?
        };
        Some(Self { rank, number })
    }

    pub fn first_of(rank: usize) -> Self {
        Self { rank, number: 1 }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", char::from(b'a' + self.rank as u8))?;
        if self.number == 1 { Ok(()) } else { write!(f, "{}", self.number) }
    }
}

/// The keys whose values are not numbers, with the words that they take. None listed means a label.
const WORDS: &[(&str, &[&str])] = &[
    ("as", &[]),
    ("buffer", &[]),
    ("region", &[]),
    ("claim", &[]),
    ("memory", &["host", "cuda", "neuron"]),
    ("share", &["nothing", "domain", "av", "cq", "all"]),
    ("until", &["created", "bound", "enabled"]),
    ("full", &["retry", "stop"]),
    ("opened", &["fabric", "domain", "nothing"]),
    ("cq", &["tx", "rx"]),
    ("fabric_attr.name", &[]),
    ("domain_attr.name", &[]),
];

/// What `expect` allows a call to return.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Expected {
    Ok,
    Refused,
    Error(u64),
}

impl Expected {
    fn parse(word: &str) -> Result<Self, String> {
        match (word, abi::ERRORS.iter().find(|(name, _)| *name == abi::bare(word))) {
            ("ok", _) => Ok(Self::Ok),
            ("refused", _) => Ok(Self::Refused),
            (_, Some(&(_, code))) => Ok(Self::Error(code)),
            _ => Err(format!("`{word}` is not `ok`, `refused` or an error such as FI_EINVAL")),
        }
    }

    pub fn allows(&self, rc: i64) -> bool {
        match *self {
            Self::Ok => rc >= 0,
            Self::Refused => rc < 0,
            Self::Error(code) => abi::is(rc, &[code]),
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Step {
    /// As it was written, with its `for` values filled in.
    pub text: String,
    /// Absent where the step is for all of them.
    pub subject: Option<Name>,
    pub action: Action,
    /// The words that have no `=`.
    pub what: Vec<String>,
    /// The last value of a key counts.
    pub keys: Vec<(String, String)>,
}

impl Step {
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut words = text.split_whitespace().peekable();
        let subject = words.next_if(|word| Name::parse(word).is_some()).and_then(Name::parse);
        let word = words.next().ok_or("it has no action")?;
        let word = word.strip_prefix("fi_").unwrap_or(word);
        let post = calls()
            .find(|call| call.0 == word)
            .map(|(_, verb, form)| (Action::Post(verb, form), post_keys(verb, form)));
        let other = || ACTIONS.iter().find(|action| action.0 == word).map(|action| (action.1, action.2.to_owned()));
        let names = || calls().map(|call| call.0).chain(ACTIONS.iter().map(|action| action.0));
        let (action, allowed) = post.or_else(other).ok_or_else(|| unknown("action", word, names()))?;
        if subject.is_none() && !matches!(action, Action::Wait | Action::Progress | Action::Need | Action::GetInfo) {
            return Err(format!("`{word}` needs an endpoint before it, such as `a`, `b` or `a2`"));
        }
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        let mut step = Self { text, subject, action, what: Vec::new(), keys: Vec::new() };
        for word in words {
            match word.split_once('=').filter(|_| !matches!(action, Action::Need | Action::Check)) {
                Some((key, value)) => step.add(key, value, &allowed)?,
                None if allowed.starts_with("what") => step.what.push(word.to_owned()),
                None => return Err(format!("`{word}` is not KEY=VALUE, in which there may be no space")),
            }
        }
        step.check_what().map(|()| step)
    }

    fn add(&mut self, key: &str, value: &str, allowed: &str) -> Result<(), String> {
        let mut known: Vec<_> = allowed.split_whitespace().filter(|key| *key != "what").collect();
        if matches!(self.action, Action::Open | Action::GetInfo) {
            known.extend(abi::INFO_NUMBERS.iter().chain(&["fabric_attr.name", "domain_attr.name"]));
        }
        let is_option = self.action == Action::Open && abi::option(key).is_some();
        if !known.contains(&key) && !is_option {
            return Err(unknown("key of this step", key, known));
        }
        match (key, WORDS.iter().find(|words| words.0 == key)) {
            ("to" | "from" | "src_addr" | "dest_addr", _) => drop(endpoint(value)?),
            ("expect", _) => value.split('|').try_for_each(|word| Expected::parse(word).map(drop))?,
            ("key", _) if matches!(self.action, Action::Post(..)) && value == "wrong" => {}
            ("key", _) if matches!(self.action, Action::Post(..)) => return Err(unknown("value", value, ["wrong"])),
            (_, Some((_, []))) => {}
            (_, Some((_, words))) if words.contains(&value) => {}
            (_, Some((_, words))) => return Err(unknown("value", value, *words)),
            (_, None) => drop(expr::evaluate(value, &|_| 1).map_err(|why| format!("in `{key}`, {why}"))?),
        }
        self.keys.push((key.to_owned(), value.to_owned()));
        Ok(())
    }

    fn check_what(&self) -> Result<(), String> {
        let one = |what: &str| match self.what.as_slice() {
            [word] => Ok(word),
            _ => Err(format!("it takes {what}")),
        };
        match self.action {
            Action::Need | Action::Check => expr::evaluate(&self.what.concat(), &|_| 1).map(drop),
            Action::GetOpt | Action::SetOpt => {
                let word = one("one option, such as FI_OPT_MIN_MULTI_RECV")?;
                let names = abi::options().map(|option| format!("FI_{}", option.name));
                abi::option(word).map(drop).ok_or_else(|| unknown("option", word, names))
            }
            Action::Insert | Action::Remove => self.what.iter().try_for_each(|word| endpoint(word).map(drop)),
            Action::Lookup | Action::StrAddr => endpoint(one("one endpoint")?).map(drop),
            Action::Cancel | Action::Remap => one("one label, which an earlier step gave by `as=`").map(drop),
            Action::Close if !self.what.is_empty() => one("one object").map(drop),
            Action::Buffer | Action::Register(_) if self.get("as").is_none() => Err("it needs `as=LABEL`".to_owned()),
            _ => Ok(()),
        }
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.keys.iter().rev().find(|(name, _)| name == key).map(|(_, value)| value.as_str())
    }

    pub fn expected(&self) -> Option<Vec<Expected>> {
        self.get("expect").map(|words| words.split('|').filter_map(|word| Expected::parse(word).ok()).collect())
    }

    /// The other end of a transfer. A transmit goes to `b` by default, and from `b` to `a`.
    pub fn peer(&self) -> Option<Name> {
        let Action::Post(verb, _) = self.action else { return None };
        let usual = Name::first_of(if self.subject?.rank == 1 { 0 } else { 1 });
        self.get("to").or(self.get("from")).and_then(Name::parse).or((!verb.receives()).then_some(usual))
    }

    /// Every endpoint that the step concerns.
    pub fn names(&self) -> impl Iterator<Item = Name> {
        self.subject.into_iter().chain(self.peer()).chain(self.addressed())
    }

    /// The endpoints whose addresses the step is about.
    pub fn addressed(&self) -> Vec<Name> {
        let about = matches!(self.action, Action::Insert | Action::Remove | Action::Lookup | Action::StrAddr);
        let hinted = ["src_addr", "dest_addr"].into_iter().filter_map(|key| self.get(key));
        self.what.iter().filter(|_| about).map(String::as_str).chain(hinted).filter_map(Name::parse).collect()
    }
}

fn endpoint(word: &str) -> Result<Name, String> {
    Name::parse(word)
        .ok_or_else(|| format!("`{word}` is not an endpoint: those are a, b, c and d, and a2, a3 and so on"))
}
