//! Finds which of a crate's files use which, from the paths in their tokens. Tests' code is left out.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// A path from the crate's root, without `crate`.
type ItemPath = Vec<String>;

#[derive(Default)]
pub struct Imports {
    modules: BTreeSet<ItemPath>,
    /// A file's module, and a path that it names.
    uses: Vec<(ItemPath, ItemPath)>,
    /// What each name that a `pub use` makes stands for.
    reexports: BTreeMap<ItemPath, ItemPath>,
}

impl Imports {
    pub fn of_folder(src: &Path) -> Self {
        let mut files = Vec::new();
        read_files(src, &[], &mut files);
        let mut imports = Self { modules: files.iter().map(|(module, _)| module.clone()).collect(), ..Self::default() };
        for (module, text) in files {
            imports.scan(text.parse().unwrap(), &module, &module);
        }
        imports
    }

    /// Each file's module, and the module of a file that defines something that it uses.
    pub fn edges(&self) -> BTreeSet<(String, String)> {
        let edge = |(from, path): &(ItemPath, ItemPath)| (from.join("::"), self.definer(path).join("::"));
        self.uses.iter().map(edge).filter(|(from, to)| from != to).collect()
    }

    /// Each top-level module, and one that it names, be it only to re-export from it.
    pub fn top_level_edges(&self) -> impl Iterator<Item = (&ItemPath, &String)> {
        let reexports = self.reexports.iter().filter(|(name, _)| name.len() > 1);
        let all = self.uses.iter().map(|(from, path)| (from, path)).chain(reexports);
        all.filter_map(|(from, path)| Some((from, path.first()?))).filter(|(from, _)| !from.is_empty())
    }

    fn definer(&self, path: &[String]) -> ItemPath {
        let depth = (0..=path.len()).rfind(|depth| self.modules.contains(&path[..*depth])).unwrap_or(0);
        match path.get(..=depth).and_then(|name| self.reexports.get(name)) {
            Some(source) => self.definer(&[source, &path[depth + 1..]].concat()),
            None => path[..depth].to_vec(),
        }
    }

    /// `scope` is `file`, or a module written within it.
    fn scan(&mut self, stream: TokenStream, file: &[String], scope: &[String]) {
        let tokens = Vec::from_iter(stream);
        let word = |at: Option<usize>| at.and_then(|at| tokens.get(at)).map(ToString::to_string).unwrap_or_default();
        let mut at = 0;
        while let Some(token) = tokens.get(at) {
            let before = |distance| word(at.checked_sub(distance));
            match token {
                TokenTree::Group(group) if group.to_string().replace(' ', "") == "[cfg(test)]" => {
                    at += tokens[at..].iter().position(ends_item).unwrap_or(0);
                }
                TokenTree::Group(group) if before(2) == "mod" => {
                    self.scan(group.stream(), file, &[scope, &[before(1)]].concat());
                }
                TokenTree::Group(group) => self.scan(group.stream(), file, scope),
                TokenTree::Ident(_) if is_separator(&tokens[at + 1..]) => {
                    let is_reexport = before(1) == "use" && (before(2) == "pub" || before(3) == "pub");
                    let (paths, len) = paths(&tokens[at..]);
                    for (path, name) in paths {
                        let Some(path) = self.absolute(&path, scope) else { continue };
                        if is_reexport && name != "*" {
                            self.reexports.insert([scope, &[name]].concat(), path);
                        } else {
                            self.uses.push((file.to_vec(), path));
                        }
                    }
                    at += len - 1;
                }
                _ => {}
            }
            at += 1;
        }
    }

    /// None for a path that starts at another crate, a type, or an imported name.
    fn absolute(&self, path: &[String], scope: &[String]) -> Option<ItemPath> {
        let supers = path.iter().take_while(|part| *part == "super").count();
        match path[0].as_str() {
            "crate" => Some(path[1..].to_vec()),
            "self" => Some([scope, &path[1..]].concat()),
            "super" => Some([&scope[..scope.len() - supers], &path[supers..]].concat()),
            _ => self.modules.contains(&[scope, &path[..1]].concat()).then(|| [scope, path].concat()),
        }
    }
}

fn read_files(folder: &Path, module: &[String], files: &mut Vec<(ItemPath, String)>) {
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap();
        let inner = if ["mod", "lib", "main"].contains(&name) { module } else { &[module, &[name.into()]].concat() };
        if name == "tests" {
            continue;
        } else if path.is_dir() {
            read_files(&path, inner, files);
        } else if path.extension().is_some_and(|end| end == "rs") {
            files.push((inner.to_vec(), fs::read_to_string(&path).unwrap()));
        }
    }
}

fn is_punct(token: &TokenTree, wanted: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == wanted)
}

fn is_separator(tokens: &[TokenTree]) -> bool {
    matches!(tokens, [first, second, ..] if is_punct(first, ':') && is_punct(second, ':'))
}

fn ends_item(token: &TokenTree) -> bool {
    is_punct(token, ';') || matches!(token, TokenTree::Group(group) if group.delimiter() == Delimiter::Brace)
}

/// The paths that `a::b` or `a::{b, c::d as e}` stands for, each with the name that it would
/// import, and how many tokens that took.
fn paths(tokens: &[TokenTree]) -> (Vec<(ItemPath, String)>, usize) {
    match tokens {
        [TokenTree::Group(list), ..] => {
            let entries = Vec::from_iter(list.stream());
            (entries.split(|token| is_punct(token, ',')).flat_map(|entry| paths(entry).0).collect(), 1)
        }
        [first, rest @ ..] if is_separator(rest) => {
            let (tails, len) = paths(&rest[2..]);
            let whole = |(tail, name): (ItemPath, String)| ([vec![first.to_string()], tail].concat(), name);
            (tails.into_iter().map(whole).collect(), 3 + len)
        }
        [last, TokenTree::Ident(word), alias, ..] if word == "as" => {
            (vec![(vec![last.to_string()], alias.to_string())], 1)
        }
        [last, ..] => (vec![(vec![last.to_string()], last.to_string())], 1),
        [] => (Vec::new(), 0),
    }
}
