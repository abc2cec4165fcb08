//! What the settings of a SQLite file mean for IDs.

use crate::findings::Report;
use crate::store::Examination;
use crate::store::driver::Survey;
use crate::store::examination::{Remedies, ServerFacts};

pub(super) fn judge(survey: &Survey, found: &Examination) -> ServerFacts {
    let mut report = Report::default();
    match survey.setting("journal_mode") {
        "wal" => report.ok("durability", "WAL, with synchronous = FULL"),
        mode => {
            let detail = format!("journal_mode is {mode}");
            report.warn("durability", detail, "PRAGMA journal_mode = WAL");
        }
    }
    let table = found.leaf.table.in_sql();
    ServerFacts {
        version: survey.setting("version").into(),
        report,
        remedies: Remedies {
            grant: "let it write the file and its folder".into(),
            add_unique_key: format!("CREATE UNIQUE INDEX one_row_for_a_tag ON {table} (biz_tag)"),
            ..Remedies::default()
        },
        ..ServerFacts::default()
    }
}
