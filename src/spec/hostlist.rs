//! Host lists in Slurm's notation, such as `node[01-64],login`.

use std::collections::BTreeSet;

use indexmap::IndexMap;

use crate::base::error::InputError;

/// More than any cluster that one process could connect to.
pub const MAX_HOSTS: usize = 65_536;
/// The longest name that DNS has.
const MAX_NAME_BYTES: usize = 255;

/// The names in `list`, in its order. A range keeps the zeros that its first number has.
pub fn expand(list: &str) -> Result<Vec<String>, InputError> {
    names(list).map_err(|cause| {
        let shown: String = list.chars().take(80).collect();
        InputError::new(format!("the host list `{shown}` {cause}")).cure("Write it like node[01-64,70],login.")
    })
}

/// A list that has each of these names once, with ranges for those that differ only in a number at their end.
pub fn compress<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let mut stems = IndexMap::<_, BTreeSet<_>>::new();
    for name in names {
        let (stem, digits) = name.split_at(name.trim_end_matches(|c: char| c.is_ascii_digit()).len());
        match digits.parse::<u32>().ok().filter(|_| !name.contains([':', '[', ']'])) {
            Some(number) => _ = stems.entry((stem, true)).or_default().insert((digits.len(), number)),
            None => _ = stems.entry((name, false)).or_default(),
        }
    }
    let entry = |((stem, _), numbers): ((&str, bool), BTreeSet<(usize, u32)>)| {
        let text = |(width, number): (usize, u32)| format!("{number:0width$}");
        let mut ranges = Vec::<[(usize, u32); 2]>::new();
        for next in &numbers {
            match ranges.last_mut() {
                Some([first, last])
                    if next.1.checked_sub(1) == Some(last.1) && text((first.0, next.1)) == text(*next) =>
                {
                    *last = *next;
                }
                _ => ranges.push([*next; 2]),
            }
        }
        let range = |[first, last]: [_; 2]| if first == last { text(first) } else { text(first) + "-" + &text(last) };
        let ranges = Vec::from_iter(ranges.into_iter().map(range)).join(",");
        if numbers.len() > 1 { format!("{stem}[{ranges}]") } else { format!("{stem}{ranges}") }
    };
    Vec::from_iter(stems.into_iter().map(entry)).join(",")
}

fn names(list: &str) -> Result<Vec<String>, String> {
    let separates = |c: char| c == ',' || c.is_whitespace();
    let mut all = Vec::new();
    let mut rest = list.trim_start_matches(separates);
    while !rest.is_empty() {
        let mut stems = vec![String::new()];
        while !rest.is_empty() && !rest.starts_with(separates) {
            let endings = match rest.strip_prefix('[') {
                Some(inner) => {
                    let (ranges, after) = inner.split_once(']').ok_or("has a `[` without its `]`")?;
                    rest = after;
                    // Brackets round an IPv6 address are part of its name.
                    if ranges.contains(':') { vec![format!("[{ranges}]")] } else { numbers(ranges)? }
                }
                None if rest.starts_with(']') => return Err("has a `]` without its `[`".into()),
                None => {
                    let text;
                    let end = rest.find(|c| separates(c) || c == '[' || c == ']');
                    (text, rest) = rest.split_at(end.unwrap_or(rest.len()));
                    vec![text.to_owned()]
                }
            };
            if all.len() + stems.len().saturating_mul(endings.len()) > MAX_HOSTS {
                return Err(too_many());
            }
            let longest = |parts: &[String]| parts.iter().map(String::len).max().unwrap_or(0);
            if longest(&stems) + longest(&endings) > MAX_NAME_BYTES {
                return Err(format!("has a name of more than {MAX_NAME_BYTES} bytes"));
            }
            stems = stems.iter().flat_map(|stem| endings.iter().map(move |ending| format!("{stem}{ending}"))).collect();
        }
        all.extend(stems);
        rest = rest.trim_start_matches(separates);
    }
    if all.is_empty() { Err("names no host".into()) } else { Ok(all) }
}

fn numbers(ranges: &str) -> Result<Vec<String>, String> {
    let mut numbers = Vec::new();
    for range in ranges.split(',').map(str::trim) {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let number = |text: &str| {
            let digits = text.len() <= 18 && text.bytes().all(|byte| byte.is_ascii_digit());
            text.parse::<u64>().ok().filter(|_| digits).ok_or("has something other than numbers and ranges in brackets")
        };
        let (low, high, width) = (number(first)?, number(last)?, first.len());
        if high < low {
            return Err(format!("has the range {range}, which runs backwards"));
        }
        if numbers.len() as u64 + (high - low) >= MAX_HOSTS as u64 {
            return Err(too_many());
        }
        numbers.extend((low..=high).map(|number| format!("{number:0width$}")));
    }
    Ok(numbers)
}

fn too_many() -> String {
    format!("names more than {MAX_HOSTS} hosts")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_expand_as_in_slurm() {
        for (list, names) in [
            ("a", "a"),
            ("node[08-11]", "node08 node09 node10 node11"),
            ("n[9-10,3],login", "n9 n10 n3 login"),
            ("r[1-2]n[01,05]-efa", "r1n01-efa r1n05-efa r2n01-efa r2n05-efa"),
            ("me@10.0.0.[1-2] b, c\n", "me@10.0.0.1 me@10.0.0.2 b c"),
            ("[::1],::2", "[::1] ::2"),
        ] {
            assert_eq!(expand(list).unwrap().join(" "), names);
        }
        assert_eq!(expand("n[1-65536]").unwrap().len(), MAX_HOSTS);
    }

    #[test]
    fn a_compressed_list_expands_to_its_names() {
        assert_eq!(
            compress(["n10", "n9", "login", "n3", "gpu07", "gpu08", "n9", "x1"]),
            "n[3,9-10],login,gpu[07-08],x1"
        );
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let mut name =
                |_| format!("{}{:02$}", ["n", "a-b.", "::"][random.usize(..3)], random.u32(..12), random.usize(..3));
            let names = BTreeSet::from_iter((0..20).map(&mut name));
            let list = compress(names.iter().map(String::as_str));
            assert_eq!(BTreeSet::from_iter(expand(&list).unwrap()), names, "{list}");
        }
    }

    #[test]
    fn a_bad_list_is_refused_with_its_cause() {
        for (list, cause) in [
            (" ,", "no host"),
            ("n[1-2", "without its `]`"),
            ("n1-2]", "without its `[`"),
            ("n[]", "other than numbers"),
            ("n[a-c]", "other than numbers"),
            ("n[+1]", "other than numbers"),
            ("n[1[2]]", "other than numbers"),
            ("n[4-1]", "backwards"),
            ("n[0-99999999999]", "more than 65536"),
            ("n[0-999]x[0-999]", "more than 65536"),
            (&"[1]".repeat(300), "255 bytes"),
        ] {
            assert!(expand(list).unwrap_err().cause.contains(cause), "{list}");
        }
    }
}
