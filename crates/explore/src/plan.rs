//! A generated scenario, and what its processes are started with.

use std::collections::BTreeMap;
use std::fmt::Write;

use fabcheck_scenario::language::{Scenario, Spec};

pub type Variables = BTreeMap<String, String>;

/// What cannot change while a process lives.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Conditions {
    /// The variables of both sides, and of one.
    pub env: Variables,
    pub client_env: Variables,
    pub server_env: Variables,
    /// The software device's behaviour, as a case's `faults`.
    pub faults: Variables,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Plan {
    pub conditions: Conditions,
    /// The words of `setup`.
    pub setup: Vec<String>,
    pub steps: Vec<String>,
}

impl Conditions {
    /// Each map, with its key in a case.
    pub fn parts(&self) -> [(&'static str, &Variables); 4] {
        [
            ("env", &self.env),
            ("client_env", &self.client_env),
            ("server_env", &self.server_env),
            ("faults", &self.faults),
        ]
    }

    pub fn parts_mut(&mut self) -> [&mut Variables; 4] {
        [&mut self.env, &mut self.client_env, &mut self.server_env, &mut self.faults]
    }
}

impl Plan {
    /// Steps alone, separated by `;`.
    pub fn of(setup: &str, steps: &str) -> Self {
        let setup = setup.split_whitespace().map(str::to_owned).collect();
        Self { setup, steps: steps.split(';').map(|step| step.trim().to_owned()).collect(), ..Self::default() }
    }

    pub fn scenario(&self) -> Result<Scenario, String> {
        let spec = Spec { setup: Some(self.setup.join(" ")), steps: self.steps.clone(), ..Spec::default() };
        spec.expand().map(|mut list| list.remove(0)).map_err(|mistake| mistake.cause)
    }

    /// Its keys of a case in a suite, without indentation.
    pub fn yaml(&self) -> String {
        let mut text = String::new();
        for (key, values) in self.conditions.parts().into_iter().filter(|(_, values)| !values.is_empty()) {
            let values: Vec<_> = values.iter().map(|(name, value)| format!("{name}: {}", quoted(value))).collect();
            writeln!(text, "{key}: {{{}}}", values.join(", ")).ok();
        }
        text += "scenario:\n";
        if !self.setup.is_empty() {
            writeln!(text, "  setup: {}", self.setup.join(" ")).ok();
        }
        self.steps.iter().fold(text + "  steps:\n", |text, step| format!("{text}    - {step}\n"))
    }
}

fn quoted(value: &str) -> String {
    let is_number = value.parse::<f64>().is_ok();
    if is_number { value.to_owned() } else { format!("'{}'", value.replace('\'', "''")) }
}
