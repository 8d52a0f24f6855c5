//! A finished case on its way to the run folder.

use super::record::CaseRecord;
use crate::base::role::Roles;
use crate::base::secrets::Secrets;
use crate::judge::trace::Trace;

/// A finished case, with what goes into files of its own.
#[derive(Debug, Clone, Default)]
pub struct Outcome {
    pub record: CaseRecord,
    pub logs: Roles<Option<Vec<u8>>>,
    pub trace: Option<Trace>,
    /// Other files, by their names.
    pub attachments: Vec<(String, Vec<u8>)>,
}

impl Outcome {
    pub fn scrub(&mut self, secrets: &Secrets) {
        let record = &mut self.record;
        [&mut record.reason, &mut record.hint].into_iter().flatten().for_each(|text| secrets.scrub_message(text));
        let mut texts: Vec<_> = record.notes.iter_mut().collect();
        for program in record.programs.iter_mut().filter_map(|(_, program)| program.as_mut()) {
            texts.extend(program.argv.iter_mut().chain(program.env.values_mut()).chain([&mut program.command]));
        }
        for check in &mut record.assertions {
            texts.extend([&mut check.part, &mut check.problem].into_iter().flatten().chain([&mut check.expr]));
            for value in [&mut check.left, &mut check.right].into_iter().flatten().chain(check.values.values_mut()) {
                texts.extend(if let serde_json::Value::String(text) = value { Some(text) } else { None });
            }
        }
        texts.into_iter().for_each(|text| secrets.scrub(text));
        self.logs.iter_mut().filter_map(|(_, log)| log.as_mut()).for_each(|log| secrets.scrub_log(log));
    }
}
