//! Placeholders in a suite's text: `${name}` or `$name`.
//!
//! Commands are often shell scripts with dollars of their own. So a name that is not known stays
//! text, unless it can only be a typo; and `$${` is a literal `${`.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::base::error::InputError;

static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$\$\{|\$\{([A-Za-z_][A-Za-z0-9_]*)\}|\$([A-Za-z_][A-Za-z0-9_]*)").expect("the pattern is valid")
});

fn name<'t>(found: &Captures<'t>) -> Option<&'t str> {
    Some(found.get(1).or_else(|| found.get(2))?.as_str())
}

pub fn names(text: &str) -> impl Iterator<Item = &str> {
    PLACEHOLDER.captures_iter(text).filter_map(|found| name(&found))
}

/// Refuses a lower-case name in braces, or one that is the whole text, if it is not known.
pub fn check(text: &str, known: &[&str]) -> Result<(), InputError> {
    for found in PLACEHOLDER.captures_iter(text) {
        let Some(name) = name(&found).filter(|name| !known.contains(name)) else { continue };
        if !name.contains(|c: char| c.is_ascii_uppercase()) && (found.get(1).is_some() || found[0].len() == text.len())
        {
            let error = InputError::unknown("placeholder", name, known);
            let cure = error.cure.iter().map(|cure| format!("{cure} ")).collect::<String>();
            return Err(error.cure(format!("{cure}For a literal `${{`, write `$${{`.")));
        }
    }
    Ok(())
}

/// Fills in each name that `value` knows. What it puts in is not searched again.
pub fn fill(text: &str, value: impl Fn(&str) -> Option<String>) -> String {
    let replace = |found: &Captures<'_>| {
        name(found).map_or_else(|| "${".to_owned(), |name| value(name).unwrap_or_else(|| found[0].to_owned()))
    };
    PLACEHOLDER.replace_all(text, replace).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_known_names_are_filled() {
        let filled =
            fill("${size}K $size $$ $i ${HOME} $${size} $sizes", |name| (name == "size").then(|| "$size".into()));
        assert_eq!(filled, "$sizeK $size $$ $i ${HOME} ${size} $sizes");
    }

    #[test]
    fn a_slip_is_refused_but_a_script_is_not() {
        assert!(check("for i in 1; do echo $i ${HOME} $${x}; done", &["size"]).is_ok());
        for text in ["$szie", "-S ${szie}"] {
            assert!(check(text, &["size"]).unwrap_err().to_string().contains("Did you mean `size`"));
        }
    }
}
