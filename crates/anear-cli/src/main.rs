//! The `anear` command.

fn main() -> std::process::ExitCode {
    anear_cli::run(std::env::args_os()).into()
}
