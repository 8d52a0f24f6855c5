//! What the cost model is expected to show, as assertions on its figures.

use crate::base::units::Bytes;
use crate::spec::expr::{Assertion, Check, Type, Value};
use crate::spec::model::{Parameters, Path};

/// A name is one of [`figures`], then `_at_` and a size.
const CLAIMS: [(&str, &str); 5] = [
    ("RDMA is several times quicker for a small message", "tcp_us_at_8 / rdma_us_at_8 > 2.5"),
    ("A small RDMA message takes about a microsecond", "rdma_us_at_8 < 1.5"),
    ("A large RDMA message comes close to line rate", "rdma_percent_of_line_at_16MiB > 90"),
    ("Copies and interrupts keep TCP below RDMA's rate", "tcp_gb_per_sec_at_16MiB < rdma_gb_per_sec_at_16MiB"),
    ("They cost TCP more than double by 64 KiB", "tcp_us_at_64KiB / rdma_us_at_64KiB > 2"),
];

pub fn figures(parameters: &Parameters, bytes: u64) -> [(&'static str, f64); 5] {
    let [tcp_us, rdma_us] = [Path::Tcp, Path::Rdma].map(|path| parameters.latency_us(path, bytes));
    let mb_per_sec = |time_us: f64| bytes as f64 / time_us;
    [
        ("tcp_us", tcp_us),
        ("rdma_us", rdma_us),
        ("tcp_gb_per_sec", mb_per_sec(tcp_us) / 1e3),
        ("rdma_gb_per_sec", mb_per_sec(rdma_us) / 1e3),
        ("rdma_percent_of_line", 100.0 * mb_per_sec(rdma_us) / parameters.line_mb_per_sec()),
    ]
}

pub fn check(parameters: &Parameters) -> [(&'static str, Check); 5] {
    let value = |name: &str| {
        let (figure, size) = name.split_once("_at_")?;
        let figures = figures(parameters, size.parse::<Bytes>().ok()?.0);
        Value::measured(figures.into_iter().find(|(name, _)| *name == figure)?.1)
    };
    CLAIMS.map(|(claim, text)| {
        let assertion = Assertion::parse(text, &|_| Ok(Type::Number)).expect("the claims are valid assertions");
        (claim, assertion.evaluate(&|name| value(name).ok_or_else(|| format!("{name} is too large"))))
    })
}
