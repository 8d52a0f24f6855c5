//! The cost model as files give it: a file of parameters, or a case's `model`.

use serde::Deserialize;

use super::{Cost, Curve, Line, Model, Parameters, Path};
use crate::base::error::InputError;
use crate::spec::de::from_node;
use crate::spec::yaml::{self, Node, Value};

const PARAMETERS: &str = include_str!("parameters.yaml");

/// The built-in parameters, overridden by those of `file`.
pub fn load(file: Option<&std::path::Path>) -> Result<Parameters, InputError> {
    file.map_or_else(|| from_node(yaml::parse(PARAMETERS)?), |file| yaml::load(file, parameters))
}

fn parameters(mut own: Node) -> Result<Parameters, InputError> {
    own.fill_from(&yaml::parse(PARAMETERS)?);
    from_node(own)
}

/// A case's `model`: a path's name, or a map of a curve and of parameters.
pub fn from_tree(mut node: Node) -> Result<Model, InputError> {
    /// The parameters are listed too, so that a typo gets the right suggestion.
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Keys {
        path: Option<Path>,
        fixed_us: Option<Cost>,
        ns_per_byte: Option<Cost>,
        #[serde(rename = "line_gbit_per_sec")]
        _line: Option<serde::de::IgnoredAny>,
        #[serde(rename = "rdma")]
        _rdma: Option<serde::de::IgnoredAny>,
        #[serde(rename = "tcp")]
        _tcp: Option<serde::de::IgnoredAny>,
    }
    if matches!(node.value, Value::Text(_)) {
        node = Node::map_of("path", node);
    }
    let Keys { path, fixed_us, ns_per_byte, .. } = from_node(node.clone())?;
    let curve = match (path, fixed_us, ns_per_byte) {
        (path, None, None) => Curve::Path(path.unwrap_or(Path::Rdma)),
        (None, Some(Cost(fixed_us)), Some(Cost(ns_per_byte))) => Curve::Line(Line { fixed_us, ns_per_byte }),
        _ => {
            return Err(InputError::new("the model is neither a path nor a line")
                .at(node.line)
                .cure("Give either `path`, or both `fixed_us` and `ns_per_byte`."));
        }
    };
    for key in ["path", "fixed_us", "ns_per_byte"] {
        node.remove(key);
    }
    Ok(Model { curve, parameters: parameters(node)? })
}
