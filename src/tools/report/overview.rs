//! What the page and the Markdown summary both open with: the verdict and the compatibility grid.

use std::collections::BTreeMap;

use indexmap::IndexSet;

use crate::base::error::Status;
use crate::base::side::{Side, Sides};
use crate::store::record::{CaseRecord, Run};
use crate::store::tally::Tally;

pub const EMULATED: &str = "Emulated device. This run used fabcheck's software EFA device. \
It shows which protocol libfabric chose, but no speed in it is that of EFA hardware.";

/// What the grid's rows are made of. Its columns are libfabric versions, and for scenarios, providers too.
const ROW_HEADINGS: [&str; 5] = ["Instance type", "Provider", "Topic", "Memory", "Environment"];
const MOST_ROWS: usize = 100;
const MOST_COLUMNS: usize = 25;

pub struct Headline {
    pub status: Status,
    pub word: &'static str,
    /// A note for a run that is incomplete or only a shard.
    pub caveat: String,
}

impl Headline {
    pub fn of(run: &Run) -> Self {
        let tally = run.tally();
        let cut_short = !run.complete || tally.not_run > 0;
        let (status, word) = match tally.status() {
            Status::Failed => (Status::Failed, "Failed"),
            _ if cut_short => (Status::CouldNotTell, "Incomplete"),
            Status::Success => (Status::Success, "Passed"),
            Status::NothingRan => (Status::NothingRan, "Nothing ran"),
            status => (status, "Could not tell"),
        };
        let caveat = if cut_short {
            format!("The run did not finish. It holds {} of {} cases.", run.cases.len(), run.planned)
        } else if let Some(shard) = &run.shard {
            let (number, count, total) = (shard.number, shard.count, shard.total);
            format!("This is only shard {number} of {count}, with {} of the plan's {total} cases.", run.planned)
        } else if status == Status::NothingRan {
            "No case passed or failed, so nothing was checked.".to_owned()
        } else {
            String::new()
        };
        Self { status, word, caveat }
    }
}

/// Where a case ran: by its matrix if it has one, else by what the hosts reported.
pub struct Place {
    pub instance_type: String,
    pub provider: String,
    pub libfabric: String,
    /// The name of its suite, if it is a case of scenarios.
    topic: Option<String>,
    memory: String,
    env: String,
}

impl Place {
    pub fn of(case: &CaseRecord, run: &Run) -> Self {
        let axis = |name: &str| case.axes.get(name).cloned();
        let host_type = |side: Side| run.hosts.get(case.hosts.first(side)?)?.instance_type.clone();
        let version = |side: Side| axis(&format!("{side}_libfabric")).or_else(|| case.version(side).cloned());
        Self {
            instance_type: axis("instance_type").unwrap_or_else(|| pair(Sides::from_fn(host_type))),
            provider: axis("target").or_else(|| axis("provider")).or_else(|| case.provider.clone()).unwrap_or_default(),
            topic: case.topic.clone(),
            libfabric: pair(Sides::from_fn(version)),
            memory: axis("memory").unwrap_or_default(),
            env: axis("env").unwrap_or_default(),
        }
    }

    fn row(&self) -> [String; 5] {
        let (provider, topic) = self.topic.as_deref().map_or((self.provider.as_str(), ""), |topic| ("", topic));
        [&self.instance_type, provider, topic, &self.memory, &self.env].map(str::to_owned)
    }

    fn column(&self) -> String {
        if self.topic.is_some() {
            format!("{} {}", self.libfabric, self.provider).trim().to_owned()
        } else {
            self.libfabric.clone()
        }
    }
}

fn pair(Sides { server, client }: Sides<Option<String>>) -> String {
    match (server, client) {
        (Some(server), Some(client)) if server != client => format!("{server} ← {client}"),
        (server, client) => server.or(client).unwrap_or_default(),
    }
}

pub struct Grid {
    /// The headings for which some case has a value.
    pub headings: Vec<&'static str>,
    pub rows: Vec<Vec<String>>,
    pub columns: Vec<String>,
    pub cells: BTreeMap<(usize, usize), Tally>,
    /// Each case's row and column. None if the grid was too large to hold it.
    pub cell_of_case: Vec<Option<(usize, usize)>>,
}

impl Grid {
    pub fn of(run: &Run) -> Self {
        let places: Vec<_> = run.cases.iter().map(|case| Place::of(case, run)).collect();
        let row_of: Vec<_> = places.iter().map(Place::row).collect();
        let column_of: Vec<_> = places.iter().map(Place::column).collect();
        let wrong: Vec<_> = run.cases.iter().map(super::went_wrong).collect();
        let rows = choose(row_of.iter(), &wrong, MOST_ROWS);
        let columns = choose(column_of.iter(), &wrong, MOST_COLUMNS);
        let cell = |(row, column)| Some((rows.get_index_of(&row)?, columns.get_index_of(&column)?));
        let cell_of_case: Vec<_> = row_of.iter().zip(&column_of).map(cell).collect();
        let mut cells = BTreeMap::<_, Tally>::new();
        for (case, cell) in run.cases.iter().zip(&cell_of_case) {
            cell.iter().for_each(|cell| cells.entry(*cell).or_default().add(case));
        }
        let used: Vec<_> = (0..ROW_HEADINGS.len()).filter(|at| rows.iter().any(|row| !row[*at].is_empty())).collect();
        Self {
            headings: used.iter().map(|at| ROW_HEADINGS[*at]).collect(),
            rows: rows.iter().map(|row| used.iter().map(|at| row[*at].clone()).collect()).collect(),
            columns: columns.into_iter().cloned().collect(),
            cells,
            cell_of_case,
        }
    }

    /// What a reader must be told if cases are missing from the grid.
    pub fn caveat(&self) -> Option<String> {
        let outside = self.cell_of_case.iter().filter(|cell| cell.is_none()).count();
        (outside > 0).then(|| {
            format!("The grid holds {MOST_ROWS} rows and {MOST_COLUMNS} columns, so {outside} cases are outside it.")
        })
    }
}

/// The distinct keys in the run's order. Beyond `most`, those of cases that went wrong are kept first.
fn choose<'a, K: Eq + std::hash::Hash>(
    keys: impl Iterator<Item = &'a K> + Clone,
    wrong: &[bool],
    most: usize,
) -> IndexSet<&'a K> {
    let urgent = keys.clone().zip(wrong).filter_map(|(key, wrong)| wrong.then_some(key));
    let mut kept: IndexSet<_> = urgent.chain(keys.clone()).collect();
    kept.truncate(most);
    keys.filter(|key| kept.contains(key)).collect()
}
