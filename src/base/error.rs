//! What ends a command early, and the exit statuses.

use std::fmt;
use std::path::{Path, PathBuf};

use crate::base::cancel::Interrupted;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Status {
    Success = 0,
    Failed = 1,
    BadInput = 2,
    CouldNotTell = 3,
    NothingRan = 4,
    /// What `git bisect run` takes for a commit that cannot be tested.
    Untestable = 125,
    Interrupted = 130,
}

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Input(#[from] InputError),
    /// A host could not be reached, was lost, or could not do what was asked.
    #[error("host {host}: {cause}")]
    Host { host: String, cause: String },
    /// Anything else that keeps the harness from telling.
    #[error("{0}")]
    Harness(String),
    #[error(transparent)]
    Interrupted(#[from] Interrupted),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub fn usage(cause: impl Into<String>) -> Self {
        InputError::new(cause).into()
    }

    /// For `map_err` on a write to this machine's disk.
    pub fn writing(path: &Path) -> impl Fn(std::io::Error) -> Self {
        move |e| Self::Harness(format!("cannot write {}: {e}", path.display()))
    }

    pub fn status(&self) -> Status {
        match self {
            Self::Input(_) => Status::BadInput,
            Self::Host { .. } | Self::Harness(_) => Status::CouldNotTell,
            Self::Interrupted(_) => Status::Interrupted,
        }
    }
}

/// A fault in what the user wrote: where, why, and what to do.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub struct InputError {
    pub file: Option<PathBuf>,
    /// 0 for what comes from flags or from Python, and so is in no file.
    pub line: Option<usize>,
    pub cause: String,
    pub cure: Option<String>,
}

impl InputError {
    pub fn new(cause: impl Into<String>) -> Self {
        Self { file: None, line: None, cause: cause.into(), cure: None }
    }

    /// The innermost place wins, so callers add theirs without looking.
    pub fn at(mut self, line: usize) -> Self {
        self.line.get_or_insert(line);
        self
    }

    pub fn in_file(mut self, file: &Path) -> Self {
        self.file.get_or_insert_with(|| file.to_owned());
        self
    }

    pub fn cure(mut self, cure: impl Into<String>) -> Self {
        self.cure = Some(cure.into());
        self
    }

    /// `what` is a noun such as "key". The cure is the nearest known name, or else all of them.
    pub fn unknown<S: AsRef<str>>(what: &str, name: &str, known: impl IntoIterator<Item = S>) -> Self {
        const MOST_LISTED: usize = 24;
        let known: Vec<S> = known.into_iter().collect();
        let known: Vec<&str> = known.iter().map(AsRef::as_ref).collect();
        let error = Self::new(format!("unknown {what} `{name}`"));
        match nearest(name, known.iter().copied()) {
            Some(near) => error.cure(format!("Did you mean `{near}`?")),
            None if (1..=MOST_LISTED).contains(&known.len()) => {
                error.cure(format!("Use one of: {}.", known.join(", ")))
            }
            None => error,
        }
    }
}

/// The known name that `name` is probably a slip for.
pub fn nearest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name: String = name.chars().take(100).flat_map(char::to_lowercase).collect();
    let scored = known.into_iter().map(|known| (strsim::damerau_levenshtein(&name, &known.to_lowercase()), known));
    scored.min().filter(|(distance, _)| *distance <= (name.len() / 3).clamp(1, 3)).map(|(_, known)| known)
}

impl fmt::Display for InputError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.file, self.line) {
            (_, Some(0)) | (None, _) => {}
            (Some(file), Some(line)) => write!(f, "{}:{line}: ", file.display())?,
            (Some(file), None) => write!(f, "{}: ", file.display())?,
        }
        f.write_str(&self.cause)?;
        self.cure.iter().try_for_each(|cure| write!(f, "\n  {cure}"))
    }
}
