//! The log of connections, locks and counter reads, on stderr.

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::error::InputError;

const VARIABLE: &str = "FABCHECK_LOG";

/// Starts logging if `verbose`, or if the variable asks for it, as in `debug` or `fabcheck::engine=debug`.
pub fn start(verbose: bool) -> Result<(), InputError> {
    let wrong = |e| InputError::new(format!("{VARIABLE}: {e}")).cure("Write `debug`, or `fabcheck::hosts=debug`.");
    let targets = match std::env::var(VARIABLE).ok().filter(|text| !text.is_empty()) {
        _ if verbose => Targets::new().with_default(Level::DEBUG),
        Some(text) => text.parse().map_err(wrong)?,
        None => return Ok(()),
    };
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).log_internal_errors(false);
    // A second call finds the first one's subscriber, which serves as well.
    let _ = tracing_subscriber::registry().with(lines).with(targets).try_init();
    Ok(())
}
