//! What every layer uses: errors and exit statuses, Ctrl-C, units, quoting and the embedded programs.

pub mod cancel;
pub mod digest;
pub mod error;
pub mod log;
pub mod payload;
pub mod print;
pub mod process;
pub mod quote;
pub mod role;
pub mod secrets;
pub mod side;
pub mod temp;
pub mod text;
pub mod units;
