//! `fabcheck bench`: [`measure`] is one workload, [`model`] the cost model and its fit to a
//! [`sweep`], and [`gate`] the comparison of two builds.

pub mod baseline;
pub mod claims;
pub mod gate;
pub mod measure;
pub mod model;
pub mod ratio;
pub mod sweep;

use crate::judge::results::Row;

/// Printed above a table from the lab, and looked for when saved output is read as a sweep.
pub const EMULATED_MARK: &str = "emulated device";

/// A row of results. A figure that is not finite is left out, as JSON cannot hold it.
pub fn row<'a>(bytes: u64, figures: impl IntoIterator<Item = (&'a str, f64)>) -> Row {
    let figures =
        figures.into_iter().filter_map(|(name, value)| Some((name.to_owned(), serde_json::Number::from_f64(value)?)));
    [("bytes".to_owned(), bytes.into())].into_iter().chain(figures).collect()
}
