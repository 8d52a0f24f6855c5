//! `fabcheck schema`.

use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use crate::base::error::{Result, Status};
use crate::base::print::say;
use crate::spec::hosts::HostsFile;
use crate::spec::matrix::file::MatrixFile;
use crate::spec::suite::SuiteFile;

#[derive(clap::Args)]
pub struct Args {
    file: File,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum File {
    Suite,
    Hosts,
    Matrix,
}

pub fn execute(Args { file }: Args) -> Result<Status> {
    // Draft 7 is the newest that editors' YAML support reads in full.
    let generator = SchemaSettings::draft07().into_generator();
    let mut schema = match file {
        File::Suite => generator.into_root_schema_for::<SuiteFile>(),
        File::Hosts => generator.into_root_schema_for::<HostsFile>(),
        File::Matrix => generator.into_root_schema_for::<MatrixFile>(),
    }
    .to_value();
    loosen(&mut schema);
    match file {
        File::Suite => {
            // These keys may come from `defaults` or a matrix, and any value may be a placeholder.
            schema["definitions"]["Workload"].as_object_mut().map(|workload| workload.remove("required"));
            for name in ["CaseSpec", "Workload"] {
                let properties = schema["definitions"][name]["properties"].as_object_mut().into_iter().flatten();
                properties.for_each(|(_, property)| allow(property, json!({"type": "string", "pattern": "\\$"})));
            }
        }
        File::Matrix => {}
        File::Hosts => {
            for key in ["lab", "slurm"] {
                allow(&mut schema["properties"][key], json!({"type": "boolean"}));
            }
        }
    }
    say(format_args!("{schema:#}"));
    Ok(Status::Held)
}

fn allow(schema: &mut Value, also: Value) {
    let description = schema.as_object_mut().and_then(|schema| schema.remove("description"));
    *schema = json!({"anyOf": [schema.take(), also]});
    description.into_iter().for_each(|description| schema["description"] = description);
}

/// Accepts what the reader does: one value for a list of one, a number where text is wanted, and a
/// name with nothing after it.
fn loosen(schema: &mut Value) {
    match schema {
        Value::Array(items) => items.iter_mut().for_each(loosen),
        Value::Object(keys) => {
            keys.values_mut().for_each(loosen);
            if let Some(entry @ Value::Object(_)) = keys.get_mut("additionalProperties") {
                allow(entry, json!({"type": "null"}));
            }
            let is = |kind: &str| {
                keys.get("type").is_some_and(|found| {
                    found == kind || found.as_array().is_some_and(|kinds| kinds.contains(&kind.into()))
                })
            };
            match (is("array"), is("string"), keys.get("items").cloned()) {
                (true, _, Some(item @ Value::Object(_))) => allow(schema, item),
                (_, true, _) if !keys.contains_key("enum") && !keys.contains_key("const") => {
                    allow(schema, json!({"type": "number"}))
                }
                _ => {}
            }
        }
        _ => {}
    }
}
