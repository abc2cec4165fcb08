//! Whether a database is fit to hold a store: the verdicts on an [`Examination`].
//!
//! `idmint doctor` prints them. A node, and a command that sets up a store or takes IDs, refuses to
//! go on after a failure. So the two cannot disagree. The driver has judged the server's own settings.

mod tables;

use crate::findings::{Finding, Report, Verdict};
use crate::store::{Examination, StoreError, StoreResult};

/// A server may make its commits durable in a way that its settings do not show, as hosted ones do.
/// So a failure of this check stops no node.
const DURABILITY: &str = "durability";

/// Every finding on a database and its tables.
pub(crate) fn check(found: &Examination, report: &mut Report) {
    let version = &found.server.version;
    report.ok("connection", format!("the server is {version}"));
    tables::grants(found, report);
    let of_server = found.server.report.findings.iter().cloned();
    let (on_schema, others): (Vec<_>, Vec<_>) =
        of_server.partition(|finding| finding.check == tables::SCHEMA);
    report.findings.extend(on_schema);
    tables::schema(found, report);
    report.findings.extend(others);
}

/// Fails with the cause and the remedy of each failed check.
///
/// A server that takes no writes is waited for instead. It may be a replica that lags, and it gives
/// no IDs, so the next attempt can examine the primary.
pub(crate) fn require(found: &Examination) -> StoreResult<()> {
    if let Some(fault) = &found.server.outage {
        return Err(StoreError::Unavailable(fault.clone()));
    }
    let mut report = Report::default();
    check(found, &mut report);
    let mut failures = Vec::new();
    for finding in report.findings {
        let Finding {
            check,
            status,
            detail,
            remedy,
        } = finding;
        match status {
            Verdict::Fail if check == DURABILITY => {
                tracing::warn!(detail, remedy, "the database may lose commits");
            }
            Verdict::Fail => failures.push(format!("{detail}; {}", remedy.unwrap_or_default())),
            Verdict::Warn | Verdict::Ok => {}
        }
    }
    if failures.is_empty() {
        return Ok(());
    }
    Err(StoreError::Unfit(failures.join(". Also, ")))
}
