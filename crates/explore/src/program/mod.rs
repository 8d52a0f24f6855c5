//! Writes the calls of a failed run as a C program that needs only libfabric. Start at [`Recorder`] and [`write`].
//!
//! The program makes the same calls in the same order, with addresses and keys as variables. Where the run polled, it
//! waits for the completions that the run saw. It ends with the one check that the model found broken, so it passes on
//! a build that is mended. `runtime.c` is the part that all programs share.

mod calls;
mod claims;
mod names;
mod post;
mod record;
mod waits;

use std::fmt::Write;

use fabcheck_scenario::allocator;
use fabcheck_scenario::language::Step;
use fabcheck_scenario::model::{Finding, Rule};
use fabcheck_scenario::wire::{Call, Reply};

use self::names::Names;
use self::record::{Made, Moment};
pub use self::record::{Recorder, Transcript};
use self::waits::Wait;
use crate::{Family, Plan};

const RUNTIME: &str = include_str!("runtime.c");

struct Writer<'a> {
    finding: &'a Finding,
    transcript: &'a Transcript,
    names: Names,
    /// The polls since the last call.
    wait: Wait,
    body: String,
    /// The process whose block is open.
    block: Option<usize>,
    /// The step to announce before the next statement.
    step: Option<&'a str>,
}

/// A C string literal.
fn literal(bytes: impl AsRef<[u8]>) -> String {
    let escaped = bytes.as_ref().iter().map(|&byte| match byte {
        b' '..=b'~' if !b"\"\\?".contains(&byte) => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    });
    format!("\"{}\"", escaped.collect::<String>())
}

/// `setting` says where the run was made, for the opening comment.
pub fn write(family: Family, plan: &Plan, finding: &Finding, transcript: &Transcript, setting: &str) -> String {
    let (names, wait, body, block, step) = Default::default();
    let mut writer = Writer { finding, transcript, names, wait, body, block, step };
    writer.body();
    let about = format!("{finding}\n\nSeen on {setting}, with:\n\n{}", plan.yaml());
    let usage = "cc -o finding finding.c -lfabric -pthread && ./finding\n\n\
                 It runs all ranks on one host, and exits with 1 if it meets the fault. On a host without EFA, run it as\n\
                 `fabcheck lab exec -- ./finding`.";
    let mut text = String::from("/*\n");
    for line in format!("{about}\n{usage}").replace("*/", "* /").lines() {
        writeln!(text, "{}", format!(" * {line}").trim_end()).ok();
    }
    let processes = Vec::from_iter((0..transcript.ranks.len()).map(|process| transcript.name(process))).join(", ");
    let (variables, declarations) = (variables(family, plan, transcript), writer.names.declarations());
    format!(
        "{text} */\n\n{RUNTIME}enum {{ {processes} }};\nconst int ranks = {};\n{declarations}\n\
         static void set_variables(int rank)\n{{\n{variables}}}\n\nstatic void scenario(void)\n{{{}}}\n",
        transcript.ranks.len(),
        writer.body
    )
}

fn variables(family: Family, plan: &Plan, transcript: &Transcript) -> String {
    let (conditions, mut text) = (&plan.conditions, String::new());
    let set = |name: &str, value: &str| format!("setenv({}, {}, 1);", literal(name), literal(value));
    let since = allocator::FILLED_SINCE.replace('.', ", ");
    let [filling, keeping] = [true, false].map(|filled| set(allocator::VARIABLE, &allocator::tunables(filled)));
    writeln!(text, "\t/* glibc fills new and freed memory. */\n\tif (fi_version() >= FI_VERSION({since}))").ok();
    writeln!(text, "\t\t{filling}\n\telse\n\t\t{keeping}").ok();
    let steps = plan.steps.iter().filter_map(|text| Step::parse(text).ok());
    let crosses =
        steps.filter_map(|step| step.subject.zip(step.peer())).any(|(from, to)| (from.rank + to.rank) % 2 == 1);
    if family == Family::Efa && crosses {
        let sides = Vec::from_iter(transcript.ranks.iter().map(|rank| (rank % 2).to_string())).join(", ");
        writeln!(text, "\tplay_two_hosts((int[]) {{ {sides} }}[rank]);").ok();
    }
    if !conditions.faults.is_empty() {
        let faults = Vec::from_iter(conditions.faults.iter().map(|(name, value)| format!("{name}={value}"))).join(",");
        writeln!(
            text,
            "\t/* Only fabcheck's software device reads this. */\n\t{}",
            set("FABCHECK_DEVICE_FAULTS", &faults)
        )
        .ok();
    }
    conditions.env.iter().for_each(|(name, value)| _ = writeln!(text, "\t{}", set(name, value)));
    for (process, rank) in transcript.ranks.iter().enumerate() {
        for (name, value) in [&conditions.client_env, &conditions.server_env][rank % 2] {
            writeln!(text, "\tif (rank == {})\n\t\t{}", transcript.name(process), set(name, value)).ok();
        }
    }
    text
}

impl<'a> Writer<'a> {
    fn body(&mut self) {
        let (transcript, mut is_asked_for) = (self.transcript, false);
        let last = transcript.calls().filter(|made| made.calls_libfabric()).last();
        for moment in &transcript.moments {
            match moment {
                Moment::Step { text, asks } => (self.step, is_asked_for) = (Some(text.as_str()), *asks),
                Moment::Call(made) => {
                    let is_last = last.is_some_and(|last| std::ptr::eq(last, &**made));
                    if is_last || is_asked_for || !matches!(made.call, Call::GetOpt { .. } | Call::AtomicValid { .. }) {
                        self.call(made, is_last);
                    }
                }
            }
        }
        self.claim();
        self.on_main("PROGRESS(0, 0, 1, 0);");
    }

    fn call(&mut self, made: &Made, is_last: bool) {
        if let Call::Poll { .. } = made.call {
            return self.polled(made);
        }
        let statements = self.statements(made, is_last);
        if !statements.is_empty() {
            self.end_wait();
            self.on(made.process, &statements);
        }
        if made.blocks() {
            self.end_block();
            self.wait.blocked.insert(made.process);
            made.reply.iter().for_each(|reply| self.saw(made.process, reply));
        }
        if let (Call::Exit, Some(Reply::Done { .. })) = (&made.call, &made.reply) {
            self.end_block();
        }
    }

    /// Whether the fault lies in what bytes hold, so that it matters what is written to them.
    fn is_about_bytes(&self) -> bool {
        matches!(self.finding.rule, Rule::Bytes | Rule::Guard)
    }

    fn announce(&mut self) {
        if let Some(step) = self.step.take() {
            self.end_block();
            write!(self.body, "\n\tSTEP({});\n", literal(step)).ok();
        }
    }

    fn end_block(&mut self) {
        self.body += self.block.take().map_or("", |_| "\t}\n");
    }

    fn on(&mut self, process: usize, statements: &[String]) {
        self.announce();
        if self.block != Some(process) {
            self.end_block();
            writeln!(self.body, "\tON({}) {{", self.transcript.name(process)).ok();
            self.block = Some(process);
        }
        statements.iter().for_each(|statement| _ = writeln!(self.body, "\t\t{statement}"));
    }

    fn on_main(&mut self, statement: &str) {
        self.end_block();
        writeln!(self.body, "\t{statement}").ok();
    }
}
