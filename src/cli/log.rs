//! Logs, as text or JSON, on stderr.

use tracing::Level;

use crate::Config;

/// Commands other than `serve` say what they did themselves, and log only trouble.
pub(super) fn start(config: &Config, serving: bool) {
    let level = match config.server.log_level {
        Level::INFO if !serving => Level::WARN,
        level => level,
    };
    let logs = tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .with_max_level(level)
        .with_target(false)
        .with_ansi(false)
        // Reporting a closed stderr on stderr would panic.
        .log_internal_errors(false);
    // A program that calls `cli::main` may have set up its own.
    let _ = match config.server.log_json {
        true => logs.json().flatten_event(true).try_init(),
        false => logs.try_init(),
    };
}
