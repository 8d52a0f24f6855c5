use std::process::ExitCode;

fn main() -> ExitCode {
    ExitCode::from(fabcheck::cli::main(std::env::args_os()))
}
