//! The `idmint` binary: a shell around the library.

fn main() -> std::process::ExitCode {
    idmint::cli::main()
}
