//! What MySQL's own settings, and its storage engines, mean for IDs.

use super::session::READ_ONLY_FLAGS;
use crate::findings::Report;
use crate::store::driver::Survey;
use crate::store::examination::{Remedies, ServerFacts};
use crate::store::{Examination, LeafTable};

pub(super) fn judge(survey: &Survey, found: &Examination) -> ServerFacts {
    let mut report = Report::default();
    key_length(survey, found, &mut report);
    engines(survey, &found.leaf.table, &mut report);
    durability(survey, &mut report);
    replication(survey, &mut report);
    let fingerprint = ["hostname", "port", "datadir", "server_uuid"];
    let table = found.leaf.table.in_sql();
    ServerFacts {
        version: survey.setting("version").into(),
        outage: outage(survey),
        fingerprint: Some(fingerprint.map(|name| survey.setting(name).into()).into()),
        report,
        remedies: Remedies {
            grant: "GRANT SELECT, INSERT, UPDATE, DELETE on the whole database".into(),
            create: None,
            add_unique_key: format!("ALTER TABLE {table} ADD UNIQUE KEY (biz_tag)"),
            widen_counter: format!("ALTER TABLE {table} MODIFY max_id BIGINT NOT NULL DEFAULT 1"),
        },
    }
}

/// Why the server takes no writes just now, if it does not.
fn outage(found: &Survey) -> Option<String> {
    if let Some(flag) = READ_ONLY_FLAGS.into_iter().find(|name| found.is_on(name)) {
        return Some(format!("this server is read-only, by {flag}"));
    }
    let is_cut_off = found.is_on("wsrep_on") && found.setting("wsrep_cluster_status") != "Primary";
    is_cut_off.then(|| "this Galera member is outside the primary component".into())
}

fn key_length(survey: &Survey, found: &Examination, report: &mut Report) {
    let has_short_keys = survey.setting("innodb_large_prefix") == "OFF"
        || survey.setting("innodb_file_format") == "Antelope";
    if has_short_keys && found.missing_migrations != Some(0) {
        let detail =
            "this server limits a key to 767 bytes, which is too short for idmint's tables";
        let remedy = "SET GLOBAL innodb_large_prefix = ON, innodb_file_format = Barracuda, and the same in my.cnf";
        report.fail("schema", detail, remedy);
    }
}

fn engines(found: &Survey, leaf: &LeafTable, report: &mut Report) {
    const CHECK: &str = "engine";
    for kept in &found.tables {
        let (table, engine) = (&kept.table, &kept.engine);
        let is_leafs = table == leaf.name();
        let in_sql = if is_leafs { leaf.in_sql() } else { table };
        let remedy = format!("ALTER TABLE {in_sql} ENGINE = InnoDB");
        if kept.is_unsafe {
            let detail = format!(
                "{table} is {engine}, where a reservation may not be atomic or survive a crash"
            );
            report.fail(CHECK, detail, remedy);
        } else if !engine.eq_ignore_ascii_case("InnoDB") {
            let detail = format!("{table} is {engine}, whose durability this check cannot judge");
            report.warn(CHECK, detail, remedy);
        }
    }
    report.otherwise(CHECK, "each of the tables that exist is InnoDB");
}

fn durability(found: &Survey, report: &mut Report) {
    // MariaDB's 3 flushes more often than 1.
    for (name, applies, safe) in [
        ("innodb_flush_log_at_trx_commit", true, &["1", "3"][..]),
        ("sync_binlog", found.is_on("log_bin"), &["1"]),
    ] {
        let value = found.setting(name);
        if applies && !safe.contains(&value) {
            let detail = format!(
                "{name} is {value}, so a crash can lose reservations, and only running nodes would notice"
            );
            let remedy = format!("SET GLOBAL {name} = 1, and the same in my.cnf");
            report.warn("durability", detail, remedy);
        }
    }
    report.otherwise("durability", "a crash loses no commit");
}

fn replication(found: &Survey, report: &mut Report) {
    const CHECK: &str = "replication";
    if let Some(fault) = outage(found) {
        let remedy = "name the primary in the URL, or list every server";
        report.fail(CHECK, fault, remedy);
    }
    // MySQL has renamed "master" to "source" in these.
    let semi_sync = |what| ["master", "source"].map(|role| format!("rpl_semi_sync_{role}_{what}"));
    let in_group = !found.setting("group_replication_group_name").is_empty();
    let kind = if found.is_on("wsrep_on") {
        "Galera: a failover loses no commit"
    } else if in_group {
        if !found.is_on("group_replication_single_primary_mode") {
            let detail = "multi-primary group replication is not supported";
            report.fail(CHECK, detail, "switch the group to single-primary mode");
        }
        "group replication with one primary"
    } else if semi_sync("status").iter().any(|name| found.is_on(name)) {
        let is_late = |name: &String| found.setting(name) == "AFTER_COMMIT";
        if let Some(name) = semi_sync("wait_point").into_iter().find(is_late) {
            let detail =
                format!("{name} is AFTER_COMMIT, so others see a commit before a replica has it");
            report.warn(CHECK, detail, format!("SET GLOBAL {name} = AFTER_SYNC"));
        }
        "semi-synchronous: a failover loses no commit while a replica keeps up"
    } else {
        // Only MariaDB counts its replicas for a user without special rights.
        if found.is_on("log_bin") && found.setting("slaves_connected") != "0" {
            let detail = "any replica is asynchronous, so a failover can lose reservations";
            let remedy = "if it has replicas, make them semi-synchronous, or keep rewind_skip above what a tag reserves while one lags";
            report.warn(CHECK, detail, remedy);
        }
        "this server has no replica"
    };
    report.otherwise(CHECK, kind);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::findings::Verdict::{self, Fail, Warn};

    #[test]
    fn each_kind_of_replication_is_judged_by_what_a_failover_can_lose() {
        for (settings, status, words) in [
            ("log_bin=OFF", Verdict::Ok, "no replica"),
            ("log_bin=ON slaves_connected=0", Verdict::Ok, "no replica"),
            ("log_bin=ON slaves_connected=1", Warn, "asynchronous"),
            ("log_bin=ON", Warn, "asynchronous"),
            (
                "rpl_semi_sync_source_status=ON",
                Verdict::Ok,
                "semi-synchronous",
            ),
            (
                "rpl_semi_sync_master_status=ON rpl_semi_sync_master_wait_point=AFTER_COMMIT",
                Warn,
                "AFTER_COMMIT",
            ),
            (
                "wsrep_on=ON wsrep_cluster_status=Primary",
                Verdict::Ok,
                "Galera",
            ),
            (
                "wsrep_on=ON wsrep_cluster_status=non-Primary",
                Fail,
                "outside",
            ),
            (
                "group_replication_group_name=g group_replication_single_primary_mode=OFF",
                Fail,
                "multi-primary",
            ),
        ] {
            let mut report = Report::default();
            replication(&Survey::of(settings), &mut report);
            assert!(
                matches!(&report.findings[..], [only] if only.status == status && only.detail.contains(words)),
                "{settings}: {report:?}"
            );
        }
    }
}
