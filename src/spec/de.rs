//! Lets serde read a [`Node`], so that every error has a line, and every typo a suggestion.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::{self, Deserialize, DeserializeOwned, Deserializer, IntoDeserializer, Visitor};

use super::yaml::{Node, Value};
use crate::base::error::InputError;

pub fn from_node<T: DeserializeOwned>(node: Node) -> Result<T, InputError> {
    let line = node.line;
    T::deserialize(node).map_err(|e| e.at(line))
}

/// For a flag that takes the same words as a file's key.
pub fn from_word<T: DeserializeOwned>(text: &str) -> Result<T, InputError> {
    from_node(Node { line: 0, value: Value::Text(text.to_owned()) })
}

pub fn truth(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Some(true),
        "false" | "no" | "off" | "0" => Some(false),
        _ => None,
    }
}

/// A value with the line on which it was written.
#[derive(Debug, Clone, PartialEq)]
pub struct Located<T> {
    pub line: usize,
    pub value: T,
}

impl AsRef<str> for Located<String> {
    fn as_ref(&self) -> &str {
        &self.value
    }
}

/// Without the line, so that a fingerprint does not depend on it.
impl<T: serde::Serialize> serde::Serialize for Located<T> {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        self.value.serialize(to)
    }
}

/// The name by which [`Located`] asks the deserializer for the line.
const LOCATED: &str = "fabcheck::Located";

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Located<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        struct Pair<T>(PhantomData<T>);
        impl<'de, T: Deserialize<'de>> Visitor<'de> for Pair<T> {
            type Value = Located<T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a value")
            }

            fn visit_seq<A: de::SeqAccess<'de>>(self, pair: A) -> Result<Self::Value, A::Error> {
                let (line, value) = Deserialize::deserialize(de::value::SeqAccessDeserializer::new(pair))?;
                Ok(Located { line, value })
            }
        }
        from.deserialize_tuple_struct(LOCATED, 2, Pair(PhantomData))
    }
}

impl<T: JsonSchema> JsonSchema for Located<T> {
    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<T>()
    }
}

impl de::Error for InputError {
    fn custom<T: fmt::Display>(cause: T) -> Self {
        Self::new(cause.to_string())
    }

    fn unknown_field(key: &str, known: &'static [&'static str]) -> Self {
        Self::unknown("key", key, known)
    }

    fn unknown_variant(value: &str, known: &'static [&'static str]) -> Self {
        Self::unknown("value", value, known)
    }

    fn missing_field(key: &'static str) -> Self {
        Self::new(format!("the key `{key}` is missing"))
    }
}

impl Node {
    fn mismatch(&self, wanted: &str) -> InputError {
        let found = match &self.value {
            Value::Null => "nothing".to_owned(),
            Value::Text(text) => format!("`{}`", text.chars().take(60).collect::<String>()),
            Value::List(_) => "a list".to_owned(),
            Value::Map(_) => "a map".to_owned(),
        };
        InputError::new(format!("expected {wanted}, found {found}")).at(self.line)
    }

    fn scalar<T>(&self, wanted: &str, parse: impl FnOnce(&str) -> Option<T>) -> Result<T, InputError> {
        self.text().and_then(|text| parse(text.trim())).ok_or_else(|| self.mismatch(wanted))
    }
}

impl<'de> de::SeqAccess<'de> for Children {
    type Error = InputError;

    fn next_element_seed<S: de::DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, InputError> {
        self.next(seed)
    }
}

impl<'de> de::MapAccess<'de> for Children {
    type Error = InputError;

    fn next_key_seed<S: de::DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, InputError> {
        self.next(seed)
    }

    fn next_value_seed<S: de::DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, InputError> {
        self.next(seed)?.ok_or_else(|| InputError::new("a key has no value"))
    }
}

/// A list's items, or a map's keys and values in turn.
struct Children(std::vec::IntoIter<Node>);

impl Children {
    /// Errors that are raised after a child is read, as by `try_from`, get its line here.
    fn next<'de, S: de::DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, InputError> {
        let read = |node: Node| {
            let line = node.line;
            seed.deserialize(node).map_err(|e| e.at(line))
        };
        self.0.next().map(read).transpose()
    }
}

fn text_node(line: usize, text: String) -> Node {
    Node { line, value: Value::Text(text) }
}

macro_rules! integers {
    ($($method:ident $visit:ident $type:ty),*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, InputError> {
            let wanted = format!("a whole number from 0 to {}", <$type>::MAX);
            visitor.$visit(self.scalar(&wanted, |text| text.replace('_', "").parse::<$type>().ok())?)
        }
    )*};
}

impl<'de> Deserializer<'de> for Node {
    type Error = InputError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, InputError> {
        match self.value {
            Value::Null => visitor.visit_unit(),
            Value::Text(text) => visitor.visit_string(text),
            Value::List(_) => self.deserialize_seq(visitor),
            Value::Map(_) => self.deserialize_map(visitor),
        }
    }

    integers!(deserialize_u8 visit_u8 u8, deserialize_u16 visit_u16 u16, deserialize_u32 visit_u32 u32, deserialize_u64 visit_u64 u64);

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, InputError> {
        visitor.visit_f64(self.scalar("a number", |text| text.parse().ok().filter(|number: &f64| number.is_finite()))?)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, InputError> {
        visitor.visit_bool(self.scalar("true or false", truth)?)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, InputError> {
        match self.value {
            Value::Text(text) => visitor.visit_string(text),
            Value::Map(_) => Err(self.mismatch("text").cure("Put text that holds `: ` in quotes.")),
            _ => Err(self.mismatch("text")),
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, InputError> {
        self.deserialize_string(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, InputError> {
        if self.value == Value::Null { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    /// One value stands for a list of one.
    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, InputError> {
        let items = match self.value {
            Value::Null => Vec::new(),
            Value::List(items) => items,
            _ => vec![self],
        };
        visitor.visit_seq(Children(items.into_iter()))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, InputError> {
        let children: Vec<_> = match self.value {
            Value::Null => Vec::new(),
            Value::Map(entries) => {
                entries.into_iter().flat_map(|entry| [text_node(entry.line, entry.key), entry.node]).collect()
            }
            _ => return Err(self.mismatch("a map of `key: value`")),
        };
        visitor.visit_map(Children(children.into_iter()))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, InputError> {
        self.deserialize_map(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Result<V::Value, InputError> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        _: usize,
        visitor: V,
    ) -> Result<V::Value, InputError> {
        match name {
            LOCATED => visitor.visit_seq(Children(vec![text_node(self.line, self.line.to_string()), self].into_iter())),
            _ => self.deserialize_seq(visitor),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        known: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, InputError> {
        let name = self.scalar(&format!("one of {}", known.join(", ")), |text| Some(text.to_owned()))?;
        visitor.visit_enum(name.into_deserializer())
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 f32 char bytes byte_buf unit unit_struct tuple identifier ignored_any
    }
}
