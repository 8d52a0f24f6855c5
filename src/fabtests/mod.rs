//! What is known of fabtests, libfabric's own test programs. It is pure.
//!
//! Start at [`Command`], which reads a command line. [`output`] says what its statuses and messages mean, and
//! [`results`] reads its figures. [`ports`] moves a case's command to an out-of-band port. A pytest suite's command
//! must keep its way of exchanging addresses, so [`free_ports`] changes only the numbers.

pub mod free_ports;
pub mod output;
pub mod ports;
pub mod results;

use std::time::Duration;

/// How long a server that gives no sign of readiness has before its client starts. The suites sleep as long.
pub const BLIND_WAIT: Duration = Duration::from_secs(1);

/// A program whose name starts with `fi_`, and its arguments.
#[derive(Debug, Clone, Copy)]
pub struct Command<'a> {
    /// How many words of a wrapper, such as taskset, come before it.
    pub start: usize,
    pub words: &'a [String],
}

/// One-way bandwidth, as `fi_rdm_tagged_bw` and `fi_rdm_bw` measure it.
pub struct OneWay {
    pub tagged: bool,
    pub size: u128,
    /// With the warm-up.
    pub messages: u128,
    pub window: u128,
    pub delivery: bool,
    pub device_memory: bool,
}

fn file_name(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or_default()
}

/// Whether a command, or the shell line in it, runs `fi_info`, which opens devices and transfers nothing.
pub fn only_queries(argv: &[String]) -> bool {
    let words = argv.iter().flat_map(|word| word.split(|c: char| c.is_whitespace() || ";|&".contains(c)));
    let mut programs = words.map(file_name).filter(|name| name.starts_with("fi_")).peekable();
    programs.peek().is_some() && programs.all(|name| name == "fi_info")
}

impl<'a> Command<'a> {
    pub fn find(argv: &'a [String]) -> Option<Self> {
        let is_program =
            |name: &str| name.starts_with("fi_") && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let is_script = |word: &str| word.contains(' ') && !word.starts_with('/');
        let start = argv.iter().position(|word| !is_script(word) && is_program(file_name(word)))?;
        // `sh -c fi_rdm` would not pass on what is added.
        (start == 0 || argv[start - 1] != "-c").then(|| Self { start, words: &argv[start..] })
    }

    pub fn name(&self) -> &'a str {
        file_name(&self.words[0])
    }

    /// The value of `-p efa` or `-pefa`. The last one counts.
    fn option(&self, flag: &str) -> Option<&'a str> {
        let at = self.words.iter().rposition(|word| word.starts_with(flag))?;
        let joined = Some(&self.words[at][flag.len()..]).filter(|joined| !joined.is_empty());
        joined.or(self.words.get(at + 1).map(String::as_str))
    }

    pub fn has(&self, flag: &str) -> bool {
        self.words.iter().any(|word| word == flag)
    }

    pub fn provider(&self) -> Option<&'a str> {
        self.option("-p")
    }

    /// `tcp` for `-p 'tcp;ofi_rxm'`.
    pub fn core_provider(&self) -> Option<&'a str> {
        self.provider()?.split(';').next()
    }

    /// The fabric and the domain that it names.
    pub fn fabric_and_domain(&self) -> [Option<&'a str>; 2] {
        ["-f", "-d"].map(|flag| self.option(flag).filter(|_| !ports::OWN_OPTIONS.contains(&self.name())))
    }

    /// From libfabric 2.1 on, a program that names no fabric may land on efa-direct, which has none of the
    /// provider's protocols. These words, after the program's name, keep it off. `fabrics` are those of its libfabric.
    pub fn words_to_stay_on_efa(&self, fabrics: &[String]) -> Option<[String; 2]> {
        let takes_fabric = !ports::OWN_OPTIONS.contains(&self.name()) && self.name() != "fi_info";
        let may_stray = self.core_provider() == Some("efa") && fabrics.iter().any(|fabric| fabric == "efa-direct");
        (takes_fabric && may_stray && self.option("-f").is_none()).then(|| ["-f".into(), "efa".into()])
    }

    /// Whether it exits with ENODATA when a datagram is lost, which is no fault of an unreliable endpoint.
    pub fn may_lose_packets(&self) -> bool {
        self.name().starts_with("fi_dgram")
    }

    /// fabtests prints one table for latency and for bandwidth, so only the name tells which it is.
    pub fn measures_latency(&self) -> bool {
        self.name().contains("pingpong")
    }

    /// The sizes for which a benchmark must print a result: those of `-S`, or else none in particular.
    /// `None` for a program that prints no results.
    fn sizes(&self) -> Option<Vec<u64>> {
        let listed = self.option("-S").map(|sizes| sizes.strip_prefix("l:").unwrap_or(sizes)).unwrap_or_default();
        let numbers = listed.split(',').map(|size| size.parse().ok()).collect::<Option<_>>().unwrap_or_default();
        ((self.measures_latency() || self.name().ends_with("_bw")) && !self.has("-h")).then_some(numbers)
    }

    /// A benchmark passes over a size that its endpoint cannot send, and exits with 0. Given the sizes that its results
    /// have `shown`, this says what it lacks.
    pub fn missing_result(&self, shown: &[u64]) -> Option<String> {
        match self.sizes()?.iter().find(|size| !shown.iter().any(|shown| results::shows_size(*shown, **size))) {
            Some(size) => Some(format!("{} ended well, but has no result for {size} bytes", self.name())),
            None => shown.is_empty().then(|| format!("{} ended well, but has no result", self.name())),
        }
    }

    /// The error says why counters cannot name this command's protocol.
    pub fn one_way(&self) -> Result<OneWay, &'static str> {
        let tagged = match self.name() {
            "fi_rdm_tagged_bw" => true,
            "fi_rdm_bw" => false,
            _ => return Err(NOT_ONE_WAY),
        };
        let number = |flag| self.option(flag).and_then(|text| text.parse::<u32>().ok()).map(u128::from);
        let (Some(size), Some(iterations), Some(warmup)) = (number("-S"), number("-I"), number("-w")) else {
            return Err("the command must give -S, -I and -w, each as a plain number");
        };
        Ok(OneWay {
            tagged,
            size,
            messages: iterations + warmup,
            window: number("-W").unwrap_or(64).max(1),
            delivery: self.has("-U"),
            device_memory: self.option("-D").is_some(),
        })
    }
}

pub const NOT_ONE_WAY: &str = "it needs a built-in workload, fi_rdm_tagged_bw or fi_rdm_bw";

#[cfg(test)]
mod tests {
    use super::*;

    fn words(line: &str) -> Vec<String> {
        line.split(' ').map(str::to_owned).collect()
    }

    #[test]
    fn a_program_is_kept_on_efa_unless_it_names_a_fabric_or_cannot_stray() {
        for (line, fabrics, kept) in [
            ("taskset 1 fi_rdm -p efa", "efa-direct efa", true),
            ("fi_rdm -p efa -f efa-direct", "efa-direct efa", false),
            ("fi_rdm -p efa", "efa", false),
            ("fi_rdm -p tcp", "efa-direct efa", false),
            ("fi_ubertest -p efa", "efa-direct efa", false),
        ] {
            let argv = words(line);
            assert_eq!(Command::find(&argv).unwrap().words_to_stay_on_efa(&words(fabrics)).is_some(), kept, "{line}");
        }
    }

    #[test]
    fn only_fi_info_itself_transfers_nothing() {
        assert!(only_queries(&["sh".into(), "-c".into(), "/x/fi_info -p efa|head".into()]));
        assert!(!only_queries(&words("/fi_info_fix/bin/fi_rdm")) && !only_queries(&words("sh -c fi_info;fi_rdm")));
    }

    #[test]
    fn only_a_benchmark_owes_results() {
        let sizes = |line| Command::find(&words(line)).unwrap().sizes();
        assert_eq!(sizes("fi_pingpong -S 65536"), Some(vec![65536]));
        assert_eq!(sizes("fi_rma_bw -S l:1,8"), Some(vec![1, 8]));
        assert_eq!(sizes("fi_rma_bw -S r:1,1,8"), Some(vec![]));
        assert_eq!(sizes("fi_rdm -S 8"), None);
    }
}
