//! Scenarios as users write them. Start at [`Spec`], which [expands](Spec::expand) into [`Scenario`]s of [`Step`]s.
//!
//! `docs/scenarios.md` describes the language.

mod action;
pub mod expr;
mod step;
#[cfg(test)]
mod tests;
mod verb;

use std::collections::BTreeSet;

pub use action::{Action, call_name};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use step::{Expected, Name, RANKS, Step};

use crate::abi;
use crate::wire::Verb;

/// The most that one `for` may make.
pub const MAX_SCENARIOS: usize = 10_000;
pub const MAX_STEPS: usize = 1_000;
const MAX_STEP_BYTES: usize = 2_000;
/// What `close` takes besides a label.
pub const OBJECTS: [&str; 5] = ["cq", "counter", "av", "domain", "fabric"];

/// Steps that endpoints take, judged by what libfabric's manual allows. `T` is a step's text, with or without its line.
#[derive(Debug, Clone, Default, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, bound(deserialize = "T: Deserialize<'de>"))]
#[schemars(rename = "Scenario")]
pub struct Spec<T = String> {
    /// The page and section that the check rests on, such as `fi_tagged(3) FLAGS`.
    pub manual: Option<String>,
    /// How every endpoint is opened, as KEY=VALUE words.
    pub setup: Option<T>,
    /// Open new endpoints for each combination of `for`, so that it runs before any handshake.
    #[serde(default)]
    pub fresh: bool,
    /// Lists of values by name. The steps run once for each combination, with `$name` filled in.
    #[serde(default, rename = "for")]
    pub values: IndexMap<String, Vec<Value>>,
    /// Lines such as `a tsend size=8K tag=7`.
    pub steps: Vec<T>,
}

/// One value of a list in `for`.
#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
#[serde(untagged, expecting = "a value in `for` is text, which may be \"\", or a map of names to text")]
pub enum Value {
    /// Text, or a range of whole numbers with both ends, such as `0..63`.
    One(#[schemars(with = "Scalar")] String),
    /// Several names that change together.
    Several(#[schemars(with = "IndexMap<String, Scalar>")] IndexMap<String, String>),
}

#[derive(JsonSchema)]
#[schemars(untagged)]
#[expect(dead_code, reason = "only its schema is used")]
enum Scalar {
    Text(String),
    Number(f64),
    Truth(bool),
}

/// One combination of a [`Spec`]'s values.
#[derive(Debug, Clone, PartialEq)]
pub struct Scenario {
    /// Such as `call=tsendv size=8K`. Empty without `for`.
    pub label: String,
    /// An `open` step, whose keys every endpoint takes.
    pub setup: Step,
    pub fresh: bool,
    pub steps: Vec<Step>,
}

/// Why a [`Spec`] cannot be read, and in which of its texts.
#[derive(Debug)]
pub struct Mistake<'a, T> {
    pub place: Option<&'a T>,
    pub cause: String,
}

type Choice = Vec<(String, String)>;

impl<T: AsRef<str>> Spec<T> {
    pub fn expand(&self) -> Result<Vec<Scenario>, Mistake<'_, T>> {
        let whole = |cause| Mistake { place: None, cause };
        if !(1..=MAX_STEPS).contains(&self.steps.len()) {
            return Err(whole(format!("a scenario has 1 to {MAX_STEPS} steps")));
        }
        let axes: Vec<_> =
            self.values.iter().map(|(name, values)| choices(name, values)).collect::<Result<_, _>>().map_err(whole)?;
        let count = axes.iter().fold(1usize, |count, axis| count.saturating_mul(axis.len()));
        if count > MAX_SCENARIOS || count * self.steps.len() > 20 * MAX_SCENARIOS {
            return Err(whole(format!(
                "`for` may make {MAX_SCENARIOS} scenarios, of {} steps in all",
                20 * MAX_SCENARIOS
            )));
        }
        let used: BTreeSet<_> =
            self.setup.iter().chain(&self.steps).flat_map(|text| placeholders(text.as_ref())).collect();
        if let Some((name, _)) =
            axes.iter().flatten().flatten().find(|(name, _)| !used.contains(name) && name != "repeat")
        {
            return Err(whole(format!(
                "no step uses `${name}`. To run the steps several times, call the list `repeat`"
            )));
        }
        let scenario = |index: usize| {
            let mut stride = count;
            let chosen = axes.iter().flat_map(|axis| {
                stride /= axis.len();
                &axis[index / stride % axis.len()]
            });
            self.scenario(&chosen.collect::<Vec<_>>())
        };
        (0..count).map(scenario).collect()
    }

    fn scenario(&self, values: &[&(String, String)]) -> Result<Scenario, Mistake<'_, T>> {
        let read = |before: &str, text: &str| {
            let text = fill(text, values)?;
            // A value may leave a step out altogether.
            let parse = || Step::parse(&format!("{before}{text}")).map_err(|why| format!("in `{text}`: {why}"));
            (!text.trim().is_empty() || !before.is_empty()).then(parse).transpose()
        };
        let setup = read("a open ", self.setup.as_ref().map_or("", T::as_ref));
        let setup = setup.map_err(|cause| Mistake { place: self.setup.as_ref(), cause })?.expect("it has an action");
        let mut steps = Vec::new();
        for text in &self.steps {
            let step =
                read("", text.as_ref()).and_then(|step| step.map(|step| labels_are_known(step, &steps)).transpose());
            steps.extend(step.map_err(|cause| Mistake { place: Some(text), cause })?);
        }
        let shown = values.iter().filter(|(_, value)| !value.is_empty());
        let label = shown.map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(", ");
        let scenario = Scenario { label, setup, fresh: self.fresh, steps };
        if scenario.endpoints().is_empty() && scenario.steps.iter().all(|step| step.action != Action::GetInfo) {
            return Err(Mistake {
                place: None,
                cause: "no step names an endpoint, so nothing would be checked".to_owned(),
            });
        }
        Ok(scenario)
    }
}

/// How a scenario's endpoints are opened before its other steps.
#[derive(Debug, PartialEq)]
pub struct Opening<'a> {
    pub steps: Vec<Step>,
    setup: &'a Step,
    /// What else decides the hints and the addresses.
    uses: (u64, bool, Vec<Name>),
}

impl Scenario {
    /// The steps behind the `open` steps at the start.
    pub fn body(&self) -> &[Step] {
        &self.steps[self.steps.iter().take_while(|step| step.action == Action::Open).count()..]
    }

    /// An `open` step for each endpoint, but for those that are first named by a later `open`.
    pub fn opening(&self) -> Opening<'_> {
        let leading = &self.steps[..self.steps.len() - self.body().len()];
        let open = |name: Name| {
            let first = self.steps.iter().find(|step| step.names().any(|other| other == name))?;
            let usual =
                || Step { text: format!("{name} open"), subject: Some(name), keys: Vec::new(), ..self.setup.clone() };
            if first.action == Action::Open { leading.contains(first).then(|| first.clone()) } else { Some(usual()) }
        };
        let steps = self.endpoints().into_iter().filter_map(open).collect();
        Opening { steps, setup: &self.setup, uses: (self.caps(), self.is_threaded(), self.loopbacks()) }
    }

    /// Whether it leaves its endpoints as it found them, and does not need new ones.
    pub fn keeps_endpoints(&self) -> bool {
        let closes_region = |step: &Step| {
            step.action == Action::Close && step.what.first().is_some_and(|what| !OBJECTS.contains(&what.as_str()))
        };
        !self.fresh && self.body().iter().all(|step| step.action.keeps_endpoints() || closes_region(step))
    }

    /// Whether a second thread calls libfabric.
    pub fn is_threaded(&self) -> bool {
        self.steps
            .iter()
            .any(|step| step.action == Action::ProgressThread || step.get("signal").or(step.get("adderr")).is_some())
    }

    pub fn chooses_a_device(&self) -> bool {
        self.steps.iter().chain([&self.setup]).any(|step| step.get("device").is_some())
    }

    /// The endpoints that send to themselves.
    pub fn loopbacks(&self) -> Vec<Name> {
        let itself =
            |&name: &Name| self.steps.iter().any(|step| step.subject == Some(name) && step.peer() == Some(name));
        self.endpoints().into_iter().filter(itself).collect()
    }

    /// Every endpoint that a step names, or sends to by default.
    pub fn endpoints(&self) -> BTreeSet<Name> {
        self.steps.iter().flat_map(Step::names).collect()
    }

    /// The capabilities that the steps use, which every endpoint asks for.
    pub fn caps(&self) -> u64 {
        let of = |step: &Step| match step.action {
            Action::Post(verb, _) => {
                let flags = step.get("flags").and_then(|flags| expr::evaluate(flags, &|_| 0).ok()).unwrap_or(0);
                let multi = if verb == Verb::Trecv { abi::TAGGED_MULTI_RECV } else { abi::MULTI_RECV };
                let when = |used: bool, cap| if used { cap } else { 0 };
                verb.family()
                    | flags & abi::FENCE
                    | when(flags & abi::MULTI_RECV != 0, multi)
                    | when(step.get("from").is_some(), abi::DIRECTED_RECV)
            }
            Action::QueryAtomic => abi::ATOMIC,
            _ => 0,
        };
        self.steps.iter().map(of).fold(0, |all, caps| all | caps)
    }
}

fn choices(name: &str, values: &[Value]) -> Result<Vec<Choice>, String> {
    let mut choices = Vec::new();
    for value in values {
        match value {
            Value::Several(values) => choices.push(values.clone().into_iter().collect()),
            Value::One(text) => {
                let range =
                    text.split_once("..").and_then(|(from, to)| Some(from.parse::<u64>().ok()?..=to.parse().ok()?));
                let texts = range.map_or_else(
                    || vec![text.clone()],
                    |range| range.take(MAX_SCENARIOS + 1).map(|n| n.to_string()).collect(),
                );
                choices.extend(texts.into_iter().map(|text| vec![(name.to_owned(), text)]));
            }
        }
        if choices.len() > MAX_SCENARIOS {
            break;
        }
    }
    if choices.is_empty() { Err(format!("`{name}` has no value, so the steps would never run")) } else { Ok(choices) }
}

/// The name that follows a `$`, with or without braces, and the text after it.
fn placeholder(after_dollar: &str) -> (&str, &str) {
    let end = after_dollar.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(after_dollar.len());
    after_dollar.strip_prefix('{').and_then(|rest| rest.split_once('}')).unwrap_or(after_dollar.split_at(end))
}

fn placeholders(text: &str) -> impl Iterator<Item = String> {
    text.split('$').skip(1).map(|part| placeholder(part).0.to_owned())
}

fn fill(text: &str, values: &[&(String, String)]) -> Result<String, String> {
    let mut parts = text.split('$');
    let mut filled = parts.next().unwrap_or_default().to_owned();
    for (name, rest) in parts.map(placeholder) {
        let known = values.iter().map(|(name, _)| name);
        filled += &values.iter().find(|value| value.0 == name).ok_or_else(|| unknown("name in `for`", name, known))?.1;
        filled += rest;
        if filled.len() > MAX_STEP_BYTES {
            break;
        }
    }
    if filled.len() > MAX_STEP_BYTES { Err(format!("a step may have {MAX_STEP_BYTES} characters")) } else { Ok(filled) }
}

fn labels_are_known(step: Step, earlier: &[Step]) -> Result<Step, String> {
    let bare = matches!(step.action, Action::Wait | Action::Cancel | Action::Remap | Action::Close);
    let bare = step
        .what
        .iter()
        .map(String::as_str)
        .filter(|word| bare && !(step.action == Action::Close && OBJECTS.contains(word)));
    let given = || earlier.iter().filter_map(|step| step.get("as"));
    let mut used = bare.chain(["buffer", "region", "claim"].into_iter().filter_map(|key| step.get(key)));
    let missing =
        used.find(|label| !given().any(|known| known == *label)).map(|label| unknown("label", label, given()));
    drop(used);
    missing.map_or(Ok(()), |why| Err(format!("in `{}`: {why}", step.text))).map(|()| step)
}

/// Says that `word` is no known `what`, and names the nearest that is.
fn unknown(what: &str, word: &str, known: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let distance = |name: &str| strsim::damerau_levenshtein(abi::bare(name), abi::bare(word));
    let known: Vec<_> = known.into_iter().map(|name| name.as_ref().to_owned()).collect();
    match known.iter().min_by_key(|name| distance(name)) {
        Some(name) if distance(name) <= 2 => format!("`{word}` is no known {what}. Did you mean `{name}`?"),
        Some(_) if known.len() <= 20 => format!("`{word}` is no known {what}. There are: {}", known.join(", ")),
        _ => format!("`{word}` is no known {what}"),
    }
}
