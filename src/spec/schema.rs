//! JSON Schemas of the files that users write, for editors. They accept all that [`super::de`] does.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use super::hosts::HostsFile;
use super::matrix::file::MatrixFile;
use super::suite::SuiteFile;

pub fn suite() -> Value {
    let mut schema = of::<SuiteFile>();
    // These keys may come from `defaults` or a matrix, and any value may be a placeholder.
    schema["definitions"]["Workload"].as_object_mut().map(|workload| workload.remove("required"));
    for name in ["CaseSpec", "Workload"] {
        let properties = schema["definitions"][name]["properties"].as_object_mut().into_iter().flatten();
        properties.for_each(|(_, property)| allow(property, json!({"type": "string", "pattern": "\\$"})));
    }
    schema
}

pub fn hosts() -> Value {
    let mut schema = of::<HostsFile>();
    for key in ["lab", "slurm"] {
        allow(&mut schema["properties"][key], json!({"type": "boolean"}));
    }
    schema
}

pub fn matrix() -> Value {
    of::<MatrixFile>()
}

fn of<T: JsonSchema>() -> Value {
    // Draft 7 is the newest that editors' YAML support reads in full.
    let mut schema = SchemaSettings::draft07().into_generator().into_root_schema_for::<T>().to_value();
    loosen(&mut schema);
    schema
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
