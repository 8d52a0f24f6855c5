//! `#[needs(slurm, root)]` above a `#[test]` has it counted as ignored, with the reason, on a
//! machine that lacks one of those. `build.rs` lists the needs.
//!
//! Rust's test runner cannot skip a test once it has started, and a test that returns early counts
//! as passed. So the machine is examined when the tests are built.

use proc_macro::TokenStream;

/// Each need's name, and what to say if this machine lacks it.
const NEEDS: &[(&str, Option<&str>)] = include!(concat!(env!("OUT_DIR"), "/needs.rs"));

#[proc_macro_attribute]
pub fn needs(names: TokenStream, test: TokenStream) -> TokenStream {
    let attribute = ignore_attribute(&names.to_string(), NEEDS);
    attribute.parse::<TokenStream>().expect("it is valid Rust").into_iter().chain(test).collect()
}

fn ignore_attribute(names: &str, needs: &[(&str, Option<&str>)]) -> String {
    let lack = |name: &str| match needs.iter().find(|(known, _)| *known == name.trim()) {
        Some((_, lack)) => *lack,
        None => panic!("crates/needs/build.rs lists no need called {name:?}"),
    };
    let lacking: Vec<_> = names.split(',').filter_map(lack).map(|what| format!("needs {what}")).collect();
    if lacking.is_empty() { String::new() } else { format!("#[ignore = {:?}]", lacking.join("; ")) }
}

#[cfg(test)]
mod tests {
    use super::ignore_attribute;

    const NEEDS: &[(&str, Option<&str>)] = &[("met", None), ("a", Some("an A")), ("b", Some("a B"))];

    #[test]
    fn a_test_is_ignored_for_each_need_that_is_not_met() {
        assert_eq!(ignore_attribute("met", NEEDS), "");
        assert_eq!(ignore_attribute("a, met, b", NEEDS), r#"#[ignore = "needs an A; needs a B"]"#);
    }

    #[test]
    #[should_panic(expected = "no need called")]
    fn a_misspelt_need_does_not_compile() {
        ignore_attribute("mte", NEEDS);
    }
}
