//! Dependencies point one way: down the layers of `src/`, and never round in a circle.

mod imports;

use std::collections::{BTreeSet, VecDeque};

use self::imports::Imports;
use crate::common::{Sandbox, project};

/// From the lowest. A layer may use those before it.
const LAYERS: [&str; 9] = ["base", "fabtests", "spec", "judge", "hosts", "store", "engine", "tools", "cli"];

fn upward_uses(imports: &Imports) -> Vec<String> {
    let height =
        |name: &str| LAYERS.iter().position(|layer| *layer == name).unwrap_or_else(|| panic!("{name} is in no layer"));
    let upward = imports.top_level_edges().filter(|(from, to)| height(&from[0]) < height(to));
    BTreeSet::from_iter(upward.map(|(from, to)| format!("{} uses {to}", from.join("::")))).into_iter().collect()
}

/// The shortest circle through each module whose path starts with `within`.
fn circles(imports: &Imports, within: &str) -> Vec<String> {
    let edges = imports.edges();
    let circle = |start: &String| {
        let (mut routes, mut seen) = (VecDeque::from([vec![start.as_str()]]), BTreeSet::new());
        while let Some(route) = routes.pop_front() {
            for (_, next) in edges.iter().filter(|(from, _)| from == route[route.len() - 1]) {
                let longer = [&route[..], &[next]].concat();
                if next == start {
                    return Some(longer.join(" -> "));
                } else if seen.insert(next) {
                    routes.push_back(longer);
                }
            }
        }
        None
    };
    let starts = BTreeSet::from_iter(edges.iter().map(|(from, _)| from).filter(|from| from.starts_with(within)));
    assert!(!starts.is_empty(), "no module in {within:?} uses another");
    starts.into_iter().filter_map(circle).collect()
}

#[test]
fn no_module_uses_a_layer_above_it() {
    let found = upward_uses(&Imports::of_folder(project("src").as_ref()));
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn no_files_use_each_other_in_a_circle() {
    let folders = [("src", "hosts"), ("crates/workloads/src", "")];
    let found = folders.map(|(src, within)| circles(&Imports::of_folder(project(src).as_ref()), within)).concat();
    assert!(found.is_empty(), "{found:#?}");
}

fn tree(files: &[(&str, &str)]) -> Imports {
    let sandbox = Sandbox::new();
    for (file, text) in files {
        sandbox.write(file, text);
    }
    Imports::of_folder(sandbox.dir())
}

#[test]
fn an_upward_use_is_found_however_it_is_written() {
    let found = |text| upward_uses(&tree(&[("spec/a.rs", text)]));
    for text in [
        "use crate::cli::Args;",
        "use crate::{base::text, cli::{self, Args}};",
        "pub use crate::cli::Args as Flags;",
        "fn f() { println!(\"{}\", super::super::cli::name()) }",
        "mod inner { fn f(a: super::super::super::cli::Args) {} }",
        "#[cfg(test)] mod tests; use crate::cli;",
    ] {
        assert!(matches!(&found(text)[..], [only] if only.ends_with(" uses cli")), "{text}: {:?}", found(text));
    }
    for text in ["use crate::base::text;", "// crate::cli::Args", "#[cfg(test)] mod tests { use crate::cli::Args; }"] {
        assert!(found(text).is_empty(), "{text}");
    }
}

#[test]
fn a_circle_is_found_also_through_a_parent_or_a_reexport() {
    let found =
        |parent, b| circles(&tree(&[("m/mod.rs", parent), ("m/a.rs", "use super::b::B;"), ("m/b.rs", b)]), "m::a");
    assert_eq!(found("", "use crate::m::a;"), ["m::a -> m::b -> m::a"]);
    assert_eq!(found("pub use a::A;", "use super::A;"), ["m::a -> m::b -> m::a"]);
    assert_eq!(found("fn f() { a::g() }", "use super::f;"), ["m::a -> m::b -> m -> m::a"]);
    assert!(found("pub use a::A; fn f() {}", "use super::f;").is_empty());
}
