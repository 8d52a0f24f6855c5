//! The module `fabcheck._native`. `_native.pyi` describes it; records cross as JSON.

mod broker;
mod counters;
mod site;
mod waiting;

use std::ffi::OsString;

use pyo3::prelude::*;

#[pyfunction]
fn is_masked(name: &str) -> bool {
    fabcheck::base::secrets::is_masked(name)
}

#[pyfunction]
#[pyo3(name = "main")]
fn command_line(py: Python<'_>, argv: Vec<OsString>) -> u8 {
    py.detach(|| fabcheck::cli::main(argv))
}

#[pyfunction]
fn cure(output: &str, on_efa: bool) -> Option<String> {
    fabcheck::judge::diagnosis::cure(output, on_efa)
}

#[pyfunction]
fn look_for_agents_in(dir: std::path::PathBuf) {
    fabcheck::hosts::also_look_in(dir);
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add("CALL_VARIABLE", crate::frame::CALL_VARIABLE)?;
    module.add("InputError", module.py().get_type::<waiting::InputError>())?;
    module.add("HarnessError", module.py().get_type::<waiting::HarnessError>())?;
    module.add_class::<site::PySite>()?;
    module.add_class::<counters::PySnapshot>()?;
    module.add_class::<counters::PyDelta>()?;
    module.add_class::<broker::PyBroker>()?;
    module.add_function(wrap_pyfunction!(counters::check, module)?)?;
    module.add_function(wrap_pyfunction!(cure, module)?)?;
    module.add_function(wrap_pyfunction!(look_for_agents_in, module)?)?;
    module.add_function(wrap_pyfunction!(is_masked, module)?)?;
    module.add_function(wrap_pyfunction!(command_line, module)?)
}
