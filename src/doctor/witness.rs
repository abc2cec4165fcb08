//! A witness's own database, and whether it belongs with its store.

use super::Diagnosis;
use crate::findings::{Finding, Report, Verdict};
use crate::fitness;
use crate::store::{Examination, Scope, StoreError};
use crate::witness::{Bond, Pair};

const CHECK: &str = "witness";

pub(super) async fn diagnose(pair: &Pair) -> Diagnosis {
    let mut report = Report::default();
    let witness = &pair.witness;
    // Only a new connection looks for a second server that takes writes.
    witness.store.close().await;
    witness.store.allow_rivals(false);
    let examined = witness.store.examine(Scope::Doctor).await;
    let bond = pair.inspect().await;
    match examined {
        Ok(found) => {
            check_database(&found, &mut report);
            check_independence(pair, &found, &mut report).await;
            check_bond(bond, &mut report);
        }
        // A SQLite file that `idmint migrate` has yet to make.
        Err(_) if matches!(witness.store.stamp().await, Ok(None)) => check_bond(bond, &mut report),
        Err(error) => {
            let detail = format!("the witness cannot be used: {error}");
            report.fail("connection", detail, witness.location.remedy(&error));
        }
    }
    witness.store.close().await;
    Diagnosis {
        url: witness.location.to_string(),
        checks: report.findings,
    }
}

/// `idmint migrate` sets up a witness's tables, so it is no fault if it has none.
fn check_database(found: &Examination, report: &mut Report) {
    let mut all = Report::default();
    fitness::check(found, &mut all);
    let applies = |finding: &Finding| {
        found.has_store() || finding.check != "schema" || finding.status == Verdict::Fail
    };
    report
        .findings
        .extend(all.findings.into_iter().filter(applies));
}

fn is_same_server(a: &Examination, b: &Examination) -> bool {
    a.server.fingerprint.is_some() && a.server.fingerprint == b.server.fingerprint
}

fn check_bond(bond: Result<Bond, StoreError>, report: &mut Report) {
    match bond {
        Ok(Bond::Paired) => report.ok(CHECK, "it is paired with its store"),
        Ok(Bond::Unpaired) => {
            let remedy = "give every node this setting, and then run `idmint migrate`";
            report.warn(
                CHECK,
                "it is not paired, so it protects nothing yet",
                remedy,
            );
        }
        Ok(Bond::Unstamped) => {
            let detail = "the store is from before this pairing, so a process without this witness could use it";
            report.warn(CHECK, detail, "start a node, or run `idmint migrate`");
        }
        Ok(Bond::NoStore) => {
            report.warn(
                CHECK,
                "neither it nor its store is set up",
                "run `idmint migrate`",
            );
        }
        Err(error) => {
            let remedy = "mend the store first if it is down; otherwise use the settings that its nodes have";
            report.fail(CHECK, error.to_string(), remedy);
        }
    }
}

async fn check_independence(pair: &Pair, found: &Examination, report: &mut Report) {
    let store = pair.store.store.examine(Scope::Command).await;
    if store.is_ok_and(|store| is_same_server(&store, found)) {
        let detail =
            "it is on the same server as its store, so one failover or rollback can take both back";
        report.warn(
            CHECK,
            detail,
            "move it to another server with `idmint witness replace`",
        );
    }
}
