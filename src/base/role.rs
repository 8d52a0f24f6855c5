//! The parts that programs play in a case: `server` and `client`, or `client1`, `client2` and so on.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Index;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::side::Side;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Role {
    pub side: Side,
    /// From 1 where a side has several programs. 0 is the side's only one, or the side as a whole.
    pub number: u16,
}

/// One thing for each role, servers first. The default has one server and one client.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Roles<T>(BTreeMap<Role, T>);

impl Role {
    pub const SERVER: Self = Self { side: Side::Server, number: 0 };
    pub const CLIENT: Self = Self { side: Side::Client, number: 0 };

    /// The roles of a side that has `count` programs.
    pub fn all(side: Side, count: usize) -> impl Iterator<Item = Self> {
        (1..=count).map(move |number| Self { side, number: if count == 1 { 0 } else { number as u16 } })
    }

    /// Whether naming this role names `other` too.
    pub fn covers(self, other: Self) -> bool {
        self == other || self == other.side.into()
    }
}

impl From<Side> for Role {
    fn from(side: Side) -> Self {
        Self { side, number: 0 }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.number == 0 { self.side.fmt(f) } else { f.pad(&format!("{}{}", self.side, self.number)) }
    }
}

impl FromStr for Role {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (word, digits) = text.split_at(text.trim_end_matches(|c: char| c.is_ascii_digit()).len());
        let side = match word {
            "server" => Some(Side::Server),
            "client" => Some(Side::Client),
            _ => None,
        };
        let number = if digits.is_empty() { Some(0) } else { digits.parse().ok().filter(|number| *number > 0) };
        side.zip(number).map(|(side, number)| Self { side, number }).ok_or_else(|| format!("`{text}` is not a role"))
    }
}

impl TryFrom<String> for Role {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Role> for String {
    fn from(role: Role) -> Self {
        role.to_string()
    }
}

impl<T> Roles<T> {
    pub fn pair(server: T, client: T) -> Self {
        Self([(Role::SERVER, server), (Role::CLIENT, client)].into())
    }

    pub fn iter(&self) -> impl Iterator<Item = (Role, &T)> {
        self.0.iter().map(|(role, value)| (*role, value))
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.0.values()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (Role, &mut T)> {
        self.0.iter_mut().map(|(role, value)| (*role, value))
    }

    pub fn get(&self, role: Role) -> Option<&T> {
        self.0.get(&role)
    }

    pub fn insert(&mut self, role: Role, value: T) {
        self.0.insert(role, value);
    }

    /// Those of one side.
    pub fn of(&self, side: Side) -> impl Iterator<Item = &T> {
        self.iter().filter(move |(role, _)| role.side == side).map(|(_, value)| value)
    }

    pub fn first(&self, side: Side) -> Option<&T> {
        self.of(side).next()
    }

    pub fn map<'a, U>(&'a self, mut convert: impl FnMut(Role, &'a T) -> U) -> Roles<U> {
        self.iter().map(|(role, value)| (role, convert(role, value))).collect()
    }
}

impl Roles<String> {
    /// Hosts' names, as in `a <- b, c, d`.
    pub fn arrow(&self) -> String {
        let names = |side| self.of(side).map(String::as_str).collect::<Vec<_>>().join(", ");
        format!("{} <- {}", names(Side::Server), names(Side::Client))
    }
}

impl<T: Default> Default for Roles<T> {
    fn default() -> Self {
        Self::pair(T::default(), T::default())
    }
}

impl<T> FromIterator<(Role, T)> for Roles<T> {
    fn from_iter<I: IntoIterator<Item = (Role, T)>>(entries: I) -> Self {
        Self(entries.into_iter().collect())
    }
}

impl<T> Index<Role> for Roles<T> {
    type Output = T;

    fn index(&self, role: Role) -> &T {
        &self.0[&role]
    }
}
