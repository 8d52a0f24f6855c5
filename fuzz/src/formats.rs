//! Each format that fabcheck parses, what is then made of it, and what must hold besides "no panic".
//!
//! Nothing here reaches a host or starts a program.

use std::fs;
use std::path::{Path, PathBuf};

use fabcheck::base::error::InputError;
use fabcheck::base::side::Side;
use fabcheck::base::units::{Bytes, Time, Version};
use fabcheck::judge::protocol::map::Map;
use fabcheck::judge::{results, trace};
use fabcheck::spec::expr::{Assertion, Type, Value};
use fabcheck::spec::faults::Faults;
use fabcheck::spec::hosts::HostSource;
use fabcheck::spec::matrix::Matrix;
use fabcheck::spec::matrix::file::{Cells, MatrixFile};
use fabcheck::spec::model;
use fabcheck::spec::plan::{self, Wiring};
use fabcheck::spec::{hostlist, yaml};
use fabcheck::store::folder;
use fabcheck::store::shard::Shard;
use fabcheck::tools::bench;
use fabcheck::tools::bench::baseline::Baseline;
use fabcheck::tools::checker::render::{self, Measure, RenderOptions};
use fabcheck::tools::checker::sample;
use fabcheck::tools::checker::sheet::Sheet;
use fabcheck::tools::compare::Comparison;
use fabcheck::tools::report::{self, html, junit, markdown};
use fabcheck_agent::wire::{self, Reply};

use crate::command::{Remote, Ssh};
use crate::{forced, shell};

pub struct Format {
    pub name: &'static str,
    /// `None` if the bytes are refused.
    pub read: fn(&[u8]) -> Option<()>,
    /// Files and folders of the project that are seeds, besides those in `fuzz/seeds/NAME`.
    shipped: &'static [&'static str],
}

pub const FORMATS: [Format; 15] = [
    Format { name: "suite", read: suite, shipped: &["suites"] },
    Format { name: "hosts", read: hosts, shipped: &["hosts.yaml"] },
    Format { name: "matrix", read: matrix, shipped: &[] },
    Format { name: "model", read: parameters, shipped: &["src/spec/model/parameters.yaml"] },
    Format { name: "assertion", read: assertion, shipped: &[] },
    Format { name: "flag", read: flag, shipped: &[] },
    Format { name: "run", read: run, shipped: &[] },
    Format { name: "snapshot", read: snapshot, shipped: &["tests/cli/counters/fixtures"] },
    Format { name: "map", read: map, shipped: &[] },
    Format { name: "baseline", read: baseline, shipped: &[] },
    Format { name: "sweep", read: sweep, shipped: &[] },
    Format { name: "output", read: output, shipped: &[] },
    Format { name: "trace", read: packets, shipped: &["src/judge/trace/fixtures"] },
    Format { name: "reply", read: reply, shipped: &[] },
    Format { name: "ssh-line", read: ssh_line, shipped: &[] },
];

impl Format {
    /// Files that are read without a fault.
    pub fn seeds(&self) -> Vec<PathBuf> {
        let own = format!("fuzz/seeds/{}", self.name);
        let places = self.shipped.iter().copied().chain([own.as_str()]).map(|place| project().join(place));
        let files = |place: PathBuf| match place.read_dir() {
            Ok(entries) => entries.flatten().map(|entry| entry.path()).collect(),
            Err(_) => Vec::from_iter(place.exists().then_some(place)),
        };
        let mut seeds: Vec<_> = places.flat_map(files).filter(|file| file.is_file()).collect();
        seeds.sort();
        seeds
    }
}

fn project() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the crate is within the project")
}

/// Gives the bytes to a reader of files. A refusal must name the file, and no line beyond its end.
fn from_file<T>(bytes: &[u8], read: impl FnOnce(&Path) -> Result<T, InputError>) -> Option<T> {
    let file = tempfile::NamedTempFile::new().expect("a scratch file can be made");
    fs::write(&file, bytes).expect("a scratch file can be written");
    let lines = bytes.iter().filter(|byte| b"\r\n".contains(byte)).count() + 2;
    let check = |e: &InputError| {
        assert!(e.file.is_some(), "no file is named: {e}");
        assert!(e.file.as_deref() != Some(file.path()) || e.line.is_none_or(|line| line <= lines), "no such line: {e}");
    };
    read(file.path()).inspect_err(check).ok()
}

fn suite(bytes: &[u8]) -> Option<()> {
    let load = |file: &Path| plan::load(&[file.to_owned()], &Default::default());
    for case in from_file(bytes, load)? {
        assert!(case.program.argv(Side::Client.into(), case.provider.as_deref(), &Wiring::UNKNOWN).is_some());
        _ = (case.traffic(), fabcheck::spec::plan::fingerprint(&case));
    }
    Some(())
}

fn hosts(bytes: &[u8]) -> Option<()> {
    if let HostSource::Hosts(file) = from_file(bytes, HostSource::load)? {
        assert!(
            file.pairs.iter().all(|pair| [&pair.server, &pair.client].iter().all(|name| file.find(name).is_some()))
        );
        assert!(file.hosts.values().all(|host| !host.address().starts_with('-')));
    }
    Some(())
}

fn matrix(bytes: &[u8]) -> Option<()> {
    let expand = |path: &Path| {
        let file = yaml::load(path, |root| MatrixFile::from_tree(root, project()))?;
        let suites = vec![project().join("suites/efa-runt.yaml")];
        Matrix { file, path: Some(path.to_owned()), suites, ..Matrix::default() }.expand()
    };
    from_file(bytes, expand).map(drop)
}

fn parameters(bytes: &[u8]) -> Option<()> {
    from_file(bytes, |file| model::file::load(Some(file))).map(|parameters| drop(bench::claims::check(&parameters)))
}

fn assertion(bytes: &[u8]) -> Option<()> {
    let is_text = |name: &str| name.ends_with("out");
    let type_of = |name: &str| Ok(if is_text(name) { Type::Text } else { Type::Number });
    let assertion = Assertion::parse(str::from_utf8(bytes).ok()?, &type_of).ok()?;
    for number in [0, 196_608, u64::MAX] {
        let check =
            assertion.evaluate(&|name| Ok(if is_text(name) { Value::written("a b") } else { Value::integer(number) }));
        assert_eq!(check.held.is_none(), check.problem.is_some());
    }
    Some(())
}

/// The small languages of flags and keys, a line each.
fn flag(bytes: &[u8]) -> Option<()> {
    let is_read = |text: &str| {
        if let Ok(faults) = text.parse::<Faults>() {
            assert!(faults.is_empty() || faults.to_string().parse::<Faults>().is_ok(), "{faults}");
        }
        let read = [
            text.parse::<Bytes>().is_ok(),
            text.parse::<Time>().is_ok(),
            text.parse::<Version>().is_ok(),
            text.parse::<Shard>().is_ok(),
            text.parse::<Cells>().is_ok(),
            hostlist::expand(text).is_ok(),
        ];
        read.contains(&true)
    };
    str::from_utf8(bytes).ok()?.lines().all(is_read).then_some(())
}

fn run(bytes: &[u8]) -> Option<()> {
    let run = from_file(bytes, folder::load)?;
    let dir = tempfile::tempdir().expect("a scratch folder can be made");
    let report = dir.path().join("report");
    let [page, xml, _] = [html::write, junit::write, markdown::write].map(|write| {
        write(&run, dir.path(), &report).expect("a run that loads has a report");
        fs::read_to_string(&report).expect("a report is text")
    });
    assert_eq!(page.matches("</script").count(), 2, "the run's text has become markup");
    roxmltree::Document::parse(&xml).expect("JUnit is XML");
    run.cases.iter().for_each(|case| drop(report::details(case, dir.path())));
    let mut other = run.clone();
    other.cases.iter_mut().zip(run.cases.iter().rev()).for_each(|(case, named)| case.name.clone_from(&named.name));
    let comparison = Comparison::between(&run, &other, false);
    _ = (comparison.terminal(), comparison.markdown());
    Some(())
}

fn snapshot(bytes: &[u8]) -> Option<()> {
    use render::Format::{Csv, Json, Prometheus, Table};
    let samples = from_file(bytes, sample::load)?;
    let stored = sample::store(&samples);
    assert_eq!(from_file(stored.as_bytes(), sample::load).map(|again| sample::store(&again)), Some(stored));
    let values: Vec<_> = samples.iter().map(Sheet::values).collect();
    let changes: Vec<_> = samples.iter().zip(samples.iter().rev()).map(|(old, new)| Sheet::change(old, new)).collect();
    for (sheets, measure) in [(&values, Measure::Value), (&changes, Measure::Change)] {
        for (format, per_device) in [(Table, false), (Table, true), (Json, false), (Csv, true), (Prometheus, true)] {
            render::render(sheets, measure, RenderOptions { format, per_device, all: true });
        }
    }
    Some(())
}

fn map(bytes: &[u8]) -> Option<()> {
    let map = from_file(bytes, Map::load)?;
    assert!(map.differences(&map).is_empty() && map.shared_sizes(&map).is_some());
    Some(())
}

fn baseline(bytes: &[u8]) -> Option<()> {
    from_file(bytes, Baseline::load).map(drop)
}

fn sweep(bytes: &[u8]) -> Option<()> {
    let fit = model::fit::fit(&from_file(bytes, |file| bench::sweep::load(file, None))?.points).ok()?;
    assert!(fit.line.fixed_us.is_finite() && fit.line.ns_per_byte.is_finite());
    Some(())
}

/// What a program printed.
fn output(bytes: &[u8]) -> Option<()> {
    let rows = results::parse(&String::from_utf8_lossy(bytes));
    rows.iter().for_each(|row| _ = results::time_us(row));
    rows.first().map(drop)
}

fn packets(bytes: &[u8]) -> Option<()> {
    let (server, client) = bytes.split_at(bytes.len() / 2);
    let trace = trace::decode(server, client);
    _ = trace.sequence();
    trace.packets.first().map(drop)
}

/// The header of a frame from the agent.
fn reply(bytes: &[u8]) -> Option<()> {
    let frame = [&(bytes.len() as u32).to_be_bytes(), &[0; 4], bytes].concat();
    if let Reply::Counters(snapshot) = wire::read(&mut &frame[..]).ok()?.message {
        _ = (
            fabcheck::judge::counters::totals(&snapshot),
            fabcheck::judge::counters::cache_time(&snapshot, Default::default()),
        );
    }
    Some(())
}

/// A pytest suite's call of ssh.
fn ssh_line(bytes: &[u8]) -> Option<()> {
    let line = str::from_utf8(bytes).ok()?.trim_end_matches('\n');
    let values: Vec<_> = shell::words(line)?.into_iter().map(|word| word.value).collect();
    assert_eq!(Some(values), shlex::split(line));
    let line = Ssh::in_line(line)?.line;
    _ = forced::override_assignments(&line, &[("A".to_owned(), String::new())].into());
    let mut remote = Remote::parse(&line);
    remote.edit_arguments(Vec::clear);
    _ = remote.argv("sh", Some("/lab"));
    Some(())
}
