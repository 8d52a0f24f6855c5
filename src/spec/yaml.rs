//! YAML as a tree that remembers lines.
//!
//! Scalars stay text until a type is asked of them, so `1.20`, `010` and `no` reach an
//! environment variable as they were written.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use saphyr_parser::{Event, Parser, ScalarStyle, ScanError};

use crate::base::error::InputError;
use crate::base::text;

pub const MAX_DEPTH: usize = 32;
/// Counted with aliases expanded, which is what stops a "billion laughs".
pub const MAX_NODES: usize = 2_000_000;
const MAX_TEXT_BYTES: usize = 64 << 20;

#[derive(Debug, Clone, PartialEq)]
pub struct Node {
    pub line: usize,
    pub value: Value,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Value {
    Null,
    Text(String),
    List(Vec<Node>),
    Map(Vec<Entry>),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Entry {
    pub key: String,
    pub line: usize,
    pub node: Node,
}

impl Node {
    pub fn text(&self) -> Option<&str> {
        if let Value::Text(text) = &self.value { Some(text) } else { None }
    }

    pub fn entries(&self) -> &[Entry] {
        if let Value::Map(entries) = &self.value { entries } else { &[] }
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entries().iter().find(|entry| entry.key == key).map(|entry| &entry.node)
    }

    pub fn get_mut(&mut self, key: &str) -> Option<&mut Node> {
        let Value::Map(entries) = &mut self.value else { return None };
        entries.iter_mut().find(|entry| entry.key == key).map(|entry| &mut entry.node)
    }

    pub fn remove(&mut self, key: &str) -> Option<Node> {
        let Value::Map(entries) = &mut self.value else { return None };
        Some(entries.remove(entries.iter().position(|entry| entry.key == key)?).node)
    }

    /// A map of one key.
    pub fn map_of(key: &str, node: Node) -> Node {
        Node { line: node.line, value: Value::Map(vec![Entry { key: key.to_owned(), line: node.line, node }]) }
    }

    /// Takes from `defaults` each key that this map lacks, at every depth.
    pub fn fill_from(&mut self, defaults: &Node) {
        if self.value == Value::Null && matches!(defaults.value, Value::Map(_)) {
            self.value = Value::Map(Vec::new());
        }
        let Value::Map(entries) = &mut self.value else { return };
        for default in defaults.entries() {
            match entries.iter_mut().find(|entry| entry.key == default.key) {
                Some(entry) => entry.node.fill_from(&default.node),
                None => entries.push(default.clone()),
            }
        }
    }

    /// Its nodes, its bytes of text, and its depth.
    fn extent(&self) -> (usize, usize, usize) {
        let add = |sum: (usize, usize, usize), key_bytes: usize, node: &Node| {
            let (nodes, bytes, depth) = node.extent();
            (sum.0 + nodes, sum.1 + bytes + key_bytes, sum.2.max(depth + 1))
        };
        match &self.value {
            Value::Null => (1, 0, 0),
            Value::Text(text) => (1, text.len(), 0),
            Value::List(items) => items.iter().fold((1, 0, 0), |sum, node| add(sum, 0, node)),
            Value::Map(entries) => entries.iter().fold((1, 0, 0), |sum, entry| add(sum, entry.key.len(), &entry.node)),
        }
    }
}

/// Reads the file and hands its tree to `interpret`, whose errors get the file's name.
pub fn load<T>(path: &Path, interpret: impl FnOnce(Node) -> Result<T, InputError>) -> Result<T, InputError> {
    parse(&text::read(path, text::MAX_BYTES)?).and_then(interpret).map_err(|e| e.in_file(path))
}

pub fn parse(text: &str) -> Result<Node, InputError> {
    let mut builder = Builder { text, parser: Parser::new_from_str(text), anchors: HashMap::new(), nodes: 0, bytes: 0 };
    let mut root = Node { line: 1, value: Value::Null };
    loop {
        match builder.next()? {
            (Event::StreamEnd, _) => return Ok(root),
            (Event::Nothing | Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd, _) => {}
            (event, line) => match builder.node(event, line, 0)? {
                Node { value: Value::Null, .. } => {}
                node if root.value == Value::Null => root = node,
                _ => {
                    return Err(InputError::new("a second YAML document starts here")
                        .at(line)
                        .cure("Keep one document in a file."));
                }
            },
        }
    }
}

struct Builder<'a> {
    text: &'a str,
    parser: Parser<'a, saphyr_parser::StrInput<'a>>,
    anchors: HashMap<usize, Node>,
    nodes: usize,
    bytes: usize,
}

impl<'a> Builder<'a> {
    fn next(&mut self) -> Result<(Event<'a>, usize), InputError> {
        match self.parser.next() {
            Some(Ok((event, span))) => Ok((event, span.start.line())),
            Some(Err(e)) => Err(self.syntax_error(&e)),
            None => Ok((Event::StreamEnd, 0)),
        }
    }

    fn syntax_error(&self, e: &ScanError) -> InputError {
        let line = e.marker().line();
        // Pasted characters, such as a no-break space, make the parser fail only some lines later.
        for (text, number) in self.text.lines().zip(1..=line) {
            if text.starts_with("```") {
                return InputError::new("this is a Markdown fence").at(number).cure("Remove it, and the closing one.");
            }
            if text.contains(":\u{a0}") || text.trim_start_matches([' ', '-']).starts_with('\u{a0}') {
                return InputError::new("the line holds a no-break space").at(number).cure("Retype its spaces.");
            }
        }
        let error = InputError::new(format!("this is not valid YAML: {}", e.info())).at(line);
        match self.text.lines().nth(line.saturating_sub(1)).unwrap_or_default() {
            text if text.trim_start_matches(' ').starts_with('\t') => error.cure("Indent with spaces, not tabs."),
            text if text.contains("${") => error.cure("Inside [ ] or { }, write $name, or put \"${name}\" in quotes."),
            _ => error.cure("Check the indentation, and put text that holds `: `, `#` or brackets in quotes."),
        }
    }

    fn spend(&mut self, (nodes, bytes, depth): (usize, usize, usize), line: usize) -> Result<(), InputError> {
        self.nodes += nodes;
        self.bytes += bytes;
        let limit = if depth > MAX_DEPTH {
            format!("{MAX_DEPTH} levels of nesting")
        } else if self.nodes > MAX_NODES || self.bytes > MAX_TEXT_BYTES {
            format!("{MAX_NODES} values or {} MiB, with aliases expanded", MAX_TEXT_BYTES >> 20)
        } else {
            return Ok(());
        };
        Err(InputError::new(format!("the file is over the limit of {limit}")).at(line))
    }

    fn node(&mut self, event: Event<'a>, line: usize, depth: usize) -> Result<Node, InputError> {
        self.spend((1, 0, depth), line)?;
        let (value, anchor, tag) = match event {
            Event::Alias(anchor) => {
                let found = self
                    .anchors
                    .get(&anchor)
                    .ok_or_else(|| InputError::new("an alias stands inside its own anchor").at(line))?;
                let (nodes, bytes, below) = found.extent();
                self.spend((nodes, bytes, depth + below), line)?;
                return Ok(self.anchors[&anchor].clone());
            }
            Event::Scalar(text, ScalarStyle::Plain, anchor, tag)
                if matches!(&*text, "" | "~" | "null" | "Null" | "NULL") =>
            {
                (Value::Null, anchor, tag)
            }
            Event::Scalar(text, _, anchor, tag) => (Value::Text(text.into_owned()), anchor, tag),
            Event::SequenceStart(anchor, tag) => (Value::List(self.children(depth)?), anchor, tag),
            Event::MappingStart(anchor, tag) => (Value::Map(entries(self.children(depth)?)?), anchor, tag),
            _ => return Err(InputError::new("the file ends too early").at(line)),
        };
        // Dropping the tag would turn `! a == b` into its opposite.
        if tag.is_some_and(|tag| !tag.is_yaml_core_schema()) {
            return Err(InputError::new("YAML reads a leading `!` as a tag").at(line).cure("Put the text in quotes."));
        }
        let node = Node { line, value };
        if anchor != 0 {
            self.spend(node.extent(), line)?;
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    fn children(&mut self, depth: usize) -> Result<Vec<Node>, InputError> {
        let mut children = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd | Event::MappingEnd, _) => return Ok(children),
                (event, line) => children.push(self.node(event, line, depth + 1)?),
            }
        }
    }
}

/// Pairs keys with values, refuses a repeated key, and applies `<<` merges.
fn entries(children: Vec<Node>) -> Result<Vec<Entry>, InputError> {
    let (mut entries, mut merged, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
    let mut children = children.into_iter();
    while let (Some(Node { line, value }), Some(node)) = (children.next(), children.next()) {
        let Value::Text(key) = value else {
            return Err(InputError::new("a key must be text")
                .at(line)
                .cure("If the braces are part of a value, put it in quotes."));
        };
        if key == "<<" {
            for source in if let Value::List(sources) = node.value { sources } else { vec![node] } {
                let Value::Map(more) = source.value else {
                    return Err(InputError::new("`<<` takes a map, or a list of maps").at(line));
                };
                merged.extend(more);
            }
        } else if seen.insert(key.clone()) {
            entries.push(Entry { key, line, node });
        } else {
            return Err(InputError::new(format!("the key `{key}` is given twice"))
                .at(line)
                .cure("Remove one, or join them."));
        }
    }
    entries.extend(merged.into_iter().filter(|entry| seen.insert(entry.key.clone())));
    Ok(entries)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merges_yield_to_own_keys_and_scalars_stay_text() {
        let root = parse("---\nbase: &b {x: 1.20, y: no}\nuse:\n  <<: *b\n  y: 010\n...\n").unwrap();
        let used = root.get("use").unwrap();
        assert_eq!(["x", "y"].map(|key| used.get(key).unwrap().text()), [Some("1.20"), Some("010")]);
        assert_eq!(used.get("y").unwrap().line, 5);
    }

    #[test]
    fn a_mangled_suite_is_read_or_refused_with_a_line() {
        let (suite, mut random) = (include_str!("../../suites/efa-protocols.yaml"), fastrand::Rng::with_seed(1));
        for _ in 0..300 {
            let mut text: Vec<char> = suite.chars().collect();
            for _ in 0..random.usize(1..4) {
                let at = random.usize(..text.len());
                let cut = at..(at + random.usize(..12)).min(text.len());
                text.splice(cut, random.choice("{}[]:,-&*!$#'\"\n\t 09é|>".chars().collect::<Vec<_>>()));
            }
            let text: String = text.into_iter().collect();
            let read = parse(&text).and_then(crate::spec::suite::from_tree);
            assert!(read.err().is_none_or(|e| e.line.is_some()), "{text}");
        }
    }

    #[test]
    fn faults_name_their_line_and_cause() {
        let laughs = (1..30).fold("a0: &a0 [x, x]\n".to_owned(), |text, n| {
            text + &format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}, *a{0}]\n", n - 1)
        });
        for (text, line, cause) in [
            ("a: 1\na: 2", 2, "twice"),
            ("a:\n\tb: 1", 2, "tabs"),
            ("a: 1\n---\nb: 2", 3, "second YAML document"),
            ("```yaml\na: 1\n```", 1, "Markdown fence"),
            ("a:\u{a0}1\nb: 2", 1, "no-break space"),
            ("a: ! b == c", 1, "tag"),
            ("a: &x [*x]", 1, "own anchor"),
            (&"- ".repeat(100), 1, "nesting"),
            (&laughs, 10, "aliases expanded"),
        ] {
            let error = parse(text).unwrap_err();
            assert!(error.to_string().contains(cause), "{error}");
            assert_eq!(error.line, Some(line), "{error}");
        }
    }
}
