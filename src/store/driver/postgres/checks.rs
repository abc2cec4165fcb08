//! What PostgreSQL's own settings, its schemas and its kinds of table mean for IDs.

use super::Schemas;
use crate::findings::Report;
use crate::store::Examination;
use crate::store::driver::Survey;
use crate::store::examination::{Remedies, ServerFacts};
use crate::text::quoted;

/// Any user may read these. It may also count the rows of `pg_stat_replication`.
pub(super) const SETTINGS: &str = "SELECT name, setting FROM pg_settings WHERE name IN ( \
        'server_version', 'server_encoding', 'fsync', 'full_page_writes', \
        'synchronous_standby_names', 'transaction_read_only') \
    UNION ALL VALUES \
        ('is_standby', pg_is_in_recovery()::int::text), \
        ('standbys', (SELECT count(*) FROM pg_stat_replication)::text), \
        ('started', extract(epoch FROM pg_postmaster_start_time())::text), \
        ('schema', quote_ident(current_schema())), \
        ('user', quote_ident(current_user)), \
        ('other_stores', (SELECT string_agg(relnamespace::regnamespace::text, ', ' ORDER BY oid) \
            FROM pg_class WHERE relname = 'idmint_store' AND NOT pg_table_is_visible(oid)))";

/// What stands for the engine is how a table falls short, if it does.
pub(super) const TABLE_ENGINES: &str = "SELECT relname, CASE \
            WHEN relkind = 'v' THEN NULL \
            WHEN relkind NOT IN ('r', 'p') THEN 'foreign' \
            WHEN relpersistence <> 'p' THEN 'unlogged' \
            WHEN NOT EXISTS (SELECT FROM pg_index WHERE indrelid = pg_class.oid AND indisprimary) \
                THEN 'keyless' \
            ELSE 'plain' END, 0 \
    FROM pg_class WHERE relname IN (?) AND pg_table_is_visible(oid)";

pub(super) fn judge(
    survey: &Survey,
    found: &Examination,
    schemas: &Schemas,
    shows_timeline: bool,
) -> ServerFacts {
    let mut report = Report::default();
    encoding(survey, &mut report);
    other_stores(survey, found, schemas, &mut report);
    tables(survey, &mut report);
    durability(survey, &mut report);
    replication(survey, shows_timeline, &mut report);
    ServerFacts {
        version: format!("PostgreSQL {}", survey.setting("server_version")),
        outage: outage(survey),
        fingerprint: Some(vec![survey.setting("started").into()]),
        report,
        remedies: remedies(survey, found, schemas),
    }
}

fn remedies(survey: &Survey, found: &Examination, schemas: &Schemas) -> Remedies {
    let (schema, user) = (survey.setting("schema"), survey.setting("user"));
    let table = format!("\"{}\"", found.leaf.table.name());
    let wanted = quoted(schemas.0.first().map_or("public", |name| name));
    let create = if schema.is_empty() {
        format!(
            "the schema {wanted} does not exist, or this user lacks USAGE on it; correct the URL, \
             or run CREATE SCHEMA and GRANT USAGE"
        )
    } else {
        format!(
            "run `idmint migrate` once as a user who may, or GRANT CREATE ON SCHEMA {schema} TO {user}"
        )
    };
    Remedies {
        grant: format!(
            "GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA {schema} TO {user}, \
             and keep row-level security off these tables"
        ),
        create: Some(create),
        add_unique_key: format!("ALTER TABLE {table} ADD PRIMARY KEY (biz_tag)"),
        widen_counter: format!("ALTER TABLE {table} ALTER max_id TYPE BIGINT"),
    }
}

fn outage(survey: &Survey) -> Option<String> {
    let cause = if survey.is_on("is_standby") {
        "as a standby"
    } else {
        "by default_transaction_read_only"
    };
    let is_read_only = survey.is_on("transaction_read_only");
    is_read_only.then(|| format!("this server is read-only, {cause}"))
}

/// In any other encoding, a name may not fit, and names do not sort by their UTF-8 bytes.
fn encoding(survey: &Survey, report: &mut Report) {
    let encoding = survey.setting("server_encoding");
    if !matches!(encoding, "UTF8" | "SQL_ASCII") {
        let detail = format!("this database is in {encoding}, which cannot hold every tag's name");
        let remedy = "CREATE DATABASE idmint ENCODING 'UTF8' LOCALE 'C' TEMPLATE template0, and name that in the URL";
        report.fail("schema", detail, remedy);
    }
}

/// The search path differs from user to user, and leaves out in silence a schema that one may not use.
/// So a process can miss the store that the others have.
fn other_stores(survey: &Survey, found: &Examination, schemas: &Schemas, report: &mut Report) {
    let others = survey.setting("other_stores");
    if !found.has_store() && !found.is_unreadable && !others.is_empty() && schemas.0.len() != 1 {
        let detail = format!(
            "this database has a store in the schema {others}, which this user's search_path does \
             not reach; a new store could repeat its IDs"
        );
        let remedy = "add schema=NAME to the URL, to name either that store's schema or the new one's, and GRANT USAGE on it";
        report.fail("schema", detail, remedy);
    }
}

fn tables(survey: &Survey, report: &mut Report) {
    const CHECK: &str = "engine";
    for kept in &survey.tables {
        let table = &kept.table;
        let (fault, remedy) = match &*kept.engine {
            "unlogged" => (
                "is unlogged, so a crash empties it",
                format!("ALTER TABLE \"{table}\" SET LOGGED"),
            ),
            "keyless" => (
                "has no primary key, so two rows could give the same IDs",
                "if a restore is under way, wait for its end; if one has failed, run it again"
                    .into(),
            ),
            "foreign" => (
                "is not kept in this database, so a reservation may not be atomic",
                "use a plain table".into(),
            ),
            _ => continue,
        };
        report.fail(CHECK, format!("{table} {fault}"), remedy);
    }
    report.otherwise(
        CHECK,
        "each of the tables that exist is logged, and has its key",
    );
}

/// `synchronous_commit` is not among these, because each write sets it.
fn durability(survey: &Survey, report: &mut Report) {
    const CHECK: &str = "durability";
    let remedy = |name| {
        format!(
            "ALTER SYSTEM SET {name} = on, and SELECT pg_reload_conf(), unless the storage makes up for it"
        )
    };
    if !survey.is_on("fsync") {
        let detail = "fsync is off, so a power cut can lose reservations";
        report.fail(CHECK, detail, remedy("fsync"));
    }
    if !survey.is_on("full_page_writes") {
        let detail = "full_page_writes is off, so a power cut can damage the tables";
        report.warn(CHECK, detail, remedy("full_page_writes"));
    }
    report.otherwise(CHECK, "a crash loses no commit");
}

fn replication(survey: &Survey, shows_timeline: bool, report: &mut Report) {
    const CHECK: &str = "replication";
    if let Some(fault) = outage(survey) {
        let remedy = "name the primary in the URL, or list every server";
        report.fail(CHECK, fault, remedy);
    }
    if !shows_timeline {
        let detail = "this server does not show its timeline, so only running nodes would notice a failover or a rollback";
        report.warn(CHECK, detail, "add a witness, with witness_url");
    }
    if !survey.setting("synchronous_standby_names").is_empty() {
        let kind = "synchronous: a failover to a standby that confirms commits loses none";
        return report.otherwise(CHECK, kind);
    }
    if survey.is_on("standbys") {
        let detail = "any standby is asynchronous, so a failover can lose reservations";
        let remedy = "set synchronous_standby_names, or add a witness, or keep rewind_skip above what a tag reserves while one lags";
        report.warn(CHECK, detail, remedy);
    }
    report.otherwise(CHECK, "this server has no standby");
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::findings::Verdict::{self, Fail, Warn};

    #[test]
    fn each_kind_of_replication_is_judged_by_what_a_failover_can_lose() {
        for (settings, status, words) in [
            ("standbys=0", Verdict::Ok, "no standby"),
            ("standbys=2", Warn, "asynchronous"),
            (
                "standbys=1 synchronous_standby_names=*",
                Verdict::Ok,
                "loses none",
            ),
            (
                "is_standby=1 transaction_read_only=on",
                Fail,
                "as a standby",
            ),
            ("is_standby=0 transaction_read_only=on", Fail, "default_"),
        ] {
            let mut report = Report::default();
            replication(&Survey::of(settings), true, &mut report);
            let [only] = &report.findings[..] else {
                panic!("{settings}: {report:?}");
            };
            assert!(
                only.status == status && only.detail.contains(words),
                "{only:?}"
            );
        }
    }
}
