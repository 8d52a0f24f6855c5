//! A run as one HTML page that needs no other file and makes no request.
//!
//! The markup holds only fabcheck's own words. Everything from the run travels as JSON, and the
//! scripts in `assets/` put it on the page as text nodes.

mod data;
mod excerpts;

use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use sha2::{Digest, Sha256};

use super::overview::{EMULATED, Headline};
use super::save;
use crate::base::error::{Result, Status};
use crate::store::record::Run;

const STYLE: &str = include_str!("assets/page.css");
/// The scripts are joined into one scope, and each uses only those before it.
const SCRIPT: &str = concat!(
    include_str!("assets/dom.js"),
    include_str!("assets/view.js"),
    include_str!("assets/grid.js"),
    include_str!("assets/heat.js"),
    include_str!("assets/plots.js"),
    include_str!("assets/sequence.js"),
    include_str!("assets/case.js"),
    include_str!("assets/list.js"),
    include_str!("assets/main.js"),
);

/// `dir` is the run's folder.
pub fn write(run: &Run, dir: &Path, file: &Path) -> Result<()> {
    let headline = Headline::of(run);
    let hash = |text| STANDARD.encode(Sha256::digest(text));
    // The verdict is in the markup, so that it shows where a CI server forbids scripts.
    let page = format!(
        include_str!("assets/page.html"),
        state = match headline.status {
            Status::Success => "pass",
            Status::Failed => "fail",
            _ => "error",
        },
        word = headline.word,
        counts = run.tally(),
        caveat = headline.caveat,
        emulated = if run.emulated { EMULATED } else { "" },
        title_mark = if run.emulated { " (emulated device)" } else { "" },
        style = STYLE,
        style_hash = hash(STYLE),
        script = SCRIPT,
        script_hash = hash(SCRIPT),
        // Without a `<`, nothing can end the element or open a comment in it.
        data = data::page(run, dir).to_string().replace('<', "\\u003c"),
    );
    save(file, &page)
}
