//! Chooses cases by name and tag.

use super::Case;

#[derive(Debug, Clone, Default)]
pub struct Selection {
    /// A case must match one of these, if there are any.
    pub keywords: Vec<String>,
    /// A case must have one of these, if there are any.
    pub tags: Vec<String>,
}

impl Selection {
    /// A keyword or a tag that no case has, as its flag.
    pub fn idle(&self, cases: &[Case]) -> Option<String> {
        let keyword =
            self.keywords.iter().find(|word| !cases.iter().any(|case| case.name == **word || matches(word, case)));
        let tag = self.tags.iter().find(|tag| !cases.iter().any(|case| case.tags.contains(tag)));
        keyword.map(|word| format!("`-k {word}`")).or(tag.map(|tag| format!("`--tag {tag}`")))
    }

    /// A keyword that is a case's whole name selects that case alone, so that `again:` is exact.
    pub fn apply(&self, mut cases: Vec<Case>) -> Vec<Case> {
        let exact: Vec<bool> =
            self.keywords.iter().map(|keyword| cases.iter().any(|case| case.name == *keyword)).collect();
        cases.retain(|case| {
            let named = |(keyword, exact): (&String, &bool)| {
                if *exact { case.name == *keyword } else { matches(keyword, case) }
            };
            (self.keywords.is_empty() || self.keywords.iter().zip(&exact).any(named))
                && (self.tags.is_empty() || self.tags.iter().any(|tag| case.tags.contains(tag)))
        });
        cases
    }
}

/// Parts of a name, or tags, joined by `and`, `or` and `not`.
fn matches(keyword: &str, case: &Case) -> bool {
    let name = case.name.to_lowercase();
    let has = |term: &str| name.contains(term) || case.tags.iter().any(|tag| tag.eq_ignore_ascii_case(term));
    let holds =
        |term: &str| term.trim().strip_prefix("not ").map_or_else(|| has(term.trim()), |negated| !has(negated.trim()));
    keyword.to_lowercase().split(" or ").any(|all| all.split(" and ").all(holds))
}
