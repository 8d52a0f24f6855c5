//! `fabcheck matrix`.

use std::path::PathBuf;

use super::again;
use super::list::ChoiceArgs;
use super::run::ConditionArgs;
use super::session::{self, SessionArgs};
use super::site::SiteArgs;
use crate::base::error::{InputError, Result, Status};
use crate::base::print::{note, say};
use crate::base::quote::printable;
use crate::base::secrets::Secrets;
use crate::engine::testbed::Pick;
use crate::spec::de::from_word;
use crate::spec::env::Env;
use crate::spec::matrix::Matrix;
use crate::spec::matrix::file::{Cells, Pairing};
use crate::spec::plan::Case;
use crate::spec::workload::{Memory, word};
use crate::store::shard;

#[derive(clap::Args)]
pub struct Args {
    /// A matrix file, suites to run in place of its own, or both
    #[arg(value_name = "FILE", default_value = "matrix.yaml")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    site: SiteArgs,
    #[command(flatten)]
    choice: ChoiceArgs,
    #[command(flatten)]
    overrides: ConditionArgs,
    #[command(flatten)]
    pub session: SessionArgs,
    /// Add cells, such as instance_type=p5,memory=cuda
    #[arg(long, value_name = "CELLS", value_parser = cells)]
    include: Vec<(String, Cells)>,
    /// Leave cells out, such as provider=shm,pairing=mixed
    #[arg(long, value_name = "CELLS", value_parser = cells)]
    exclude: Vec<(String, Cells)>,
    /// Print a job matrix for GitHub Actions, and run nothing [default: a job for each instance type]
    #[arg(long, value_name = "JOBS", num_args = 0..=1, require_equals = true, conflicts_with = "shard")]
    github_matrix: Option<Option<usize>>,
    #[command(flatten)]
    axes: Box<AxisArgs>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Axes, each in place of the file's")]
struct AxisArgs {
    /// Such as p5,c5n.18xlarge
    #[arg(long, value_name = "TYPES", value_delimiter = ',', value_parser = filled)]
    instance_type: Vec<String>,
    /// Such as efa,tcp,shm
    #[arg(long, value_name = "NAMES", value_delimiter = ',', value_parser = filled)]
    provider: Vec<String>,
    /// The builds of both sides. Each is a name from the file, `system`, NAME=PREFIX or a prefix
    #[arg(long, value_name = "BUILDS", value_delimiter = ',')]
    libfabric: Vec<String>,
    /// The server's builds
    #[arg(long, value_name = "BUILDS", value_delimiter = ',')]
    server_libfabric: Vec<String>,
    /// The client's builds
    #[arg(long, value_name = "BUILDS", value_delimiter = ',')]
    client_libfabric: Vec<String>,
    /// Only pairs whose builds are the `same`, or `mixed`
    #[arg(long, value_name = "WHICH", value_parser = from_word::<Pairing>)]
    pairing: Option<Pairing>,
    /// Of host, cuda and neuron
    #[arg(long, value_name = "KINDS", value_delimiter = ',', value_parser = from_word::<Memory>)]
    memory: Vec<Memory>,
    /// One value of the `env` axis: a name from the file, `default`, or 'NAME=VALUE ...'
    #[arg(long, value_name = "ENV")]
    environment: Vec<String>,
}

/// Keeps the text, for the command that runs a case again.
fn cells(text: &str) -> Result<(String, Cells), String> {
    Ok((text.to_owned(), text.parse()?))
}

fn filled(text: &str) -> Result<String, &'static str> {
    Some(text.trim().to_owned()).filter(|text| !text.is_empty()).ok_or("it is empty")
}

impl Args {
    fn matrix(&self) -> Result<Matrix, InputError> {
        let parsed = |flags: &[(String, Cells)]| flags.iter().map(|(_, cells)| cells.clone()).collect();
        let mut matrix = Matrix {
            axes: Cells {
                instance_type: self.axes.instance_type.clone(),
                provider: self.axes.provider.clone(),
                libfabric: self.axes.libfabric.clone(),
                server_libfabric: self.axes.server_libfabric.clone(),
                client_libfabric: self.axes.client_libfabric.clone(),
                pairing: self.axes.pairing,
                memory: self.axes.memory.clone(),
                env: self.axes.environment.clone(),
                ..Cells::default()
            },
            include: parsed(&self.include),
            exclude: parsed(&self.exclude),
            overrides: self.overrides.overrides(),
            ..Matrix::default()
        };
        self.files.iter().try_for_each(|path| matrix.add(path))?;
        Ok(matrix)
    }

    /// The words that plan the same cases again.
    fn words(&self) -> Vec<String> {
        let texts = |flags: &[(String, Cells)]| flags.iter().map(|(text, _)| text.clone()).collect();
        let flags = [
            ("instance-type", self.axes.instance_type.clone()),
            ("provider", self.axes.provider.clone()),
            ("libfabric", self.axes.libfabric.clone()),
            ("server-libfabric", self.axes.server_libfabric.clone()),
            ("client-libfabric", self.axes.client_libfabric.clone()),
            ("pairing", self.axes.pairing.iter().map(word).collect()),
            ("memory", self.axes.memory.iter().map(word).collect()),
            ("environment", self.axes.environment.clone()),
            ("include", texts(&self.include)),
        ];
        let axes = flags.iter().flat_map(|(flag, values)| values.iter().map(move |value| format!("--{flag}={value}")));
        let files = self.files.iter().map(|file| file.display().to_string());
        files.chain(axes).chain(self.site.words()).chain(self.overrides.words()).collect()
    }
}

pub fn execute(args: Args) -> Result<Status> {
    args.session.retire_earlier(&Vec::from_iter(args.files.iter().chain(&args.site.hosts)))?;
    let expansion = args.matrix()?.expand()?;
    expansion.gaps.iter().for_each(|gap| note(printable(&format!("warning: {gap}"))));
    let cases = args.choice.apply(expansion.cases)?;
    if let Some(jobs) = args.github_matrix {
        if cases.is_empty() {
            return Ok(Status::NothingRan);
        }
        say(shard::github_matrix(&cases, jobs)?);
        return Ok(Status::Success);
    }
    // An --include can hold variables too.
    let (mut words, mut secrets) = (again::line(args.words()), Secrets::default());
    cases.iter().for_each(|case| secrets.add(&case.env.client, &Env::new()));
    secrets.scrub(&mut words);
    let again = |case: &Case| format!("fabcheck matrix {words} {}", session::select(case));
    Ok(args.session.run(&cases, args.site.load()?, Pick::AllPairs, &again)?.0)
}
