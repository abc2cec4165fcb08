//! What a database's tables, and this user's grants on them, mean for IDs.

use crate::findings::Report;
use crate::store::Examination;
use crate::text::quoted;

pub(super) const SCHEMA: &str = "schema";

pub(super) fn grants(found: &Examination, report: &mut Report) {
    const CHECK: &str = "grants";
    const SHOWN: usize = 4;
    let remedy = &found.server.remedies.grant;
    // Leaf's own user needs no such grant.
    let new_tags = format!("INSERT on {}", found.leaf.table.name());
    if found.denied == [new_tags.as_str()] {
        let detail = format!("this user lacks {new_tags}, so idmint cannot add segment tags");
        report.warn(CHECK, detail, remedy);
    } else if !found.denied.is_empty() {
        let shown = found.denied[..found.denied.len().min(SHOWN)].join(", ");
        let mut detail = format!("this user lacks {shown}");
        if found.denied.len() > SHOWN {
            detail += &format!(" and {} more", found.denied.len() - SHOWN);
        }
        report.fail(CHECK, detail, remedy);
    }
    if found.cannot_create {
        let detail = "this user may not create tables, so `serve` cannot set up a store";
        let usual = "run `idmint migrate` once as a user who may create tables";
        let remedy = found.server.remedies.create.as_deref().unwrap_or(usual);
        report.fail(CHECK, detail, remedy);
    }
    report.otherwise(
        CHECK,
        "this user may read and write each of the tables that exist",
    );
}

pub(super) fn schema(found: &Examination, report: &mut Report) {
    own_tables(found, report);
    choice_of_table(found, report);
    leaf_table(found, report);
    report.otherwise(SCHEMA, "every migration is applied");
}

fn own_tables(found: &Examination, report: &mut Report) {
    const MIGRATE: &str = "run `idmint migrate`; without lanes, `serve` does the same";
    match found.missing_migrations {
        None if found.is_unreadable => {
            report.warn(SCHEMA, "it cannot be read", "mend the grants first")
        }
        None => {
            let detail = match &found.leaf.tags {
                Some(tags) => format!("there is no idmint store here yet; {} has {} tags", found.leaf.table.name(), tags.len()),
                None => "there is no idmint store here yet, and no table of Leaf's: if one is in use, this is the wrong database".into(),
            };
            report.warn(SCHEMA, detail, MIGRATE);
        }
        Some(missing @ 1..) => {
            report.warn(
                SCHEMA,
                format!("{missing} of the migrations are missing"),
                MIGRATE,
            );
        }
        Some(0) if !found.missing_tables.is_empty() => {
            let detail = format!("these tables are gone: {}", found.missing_tables.join(", "));
            let remedy =
                "rename them back, or restore the whole database; empty tables would repeat IDs";
            report.fail(SCHEMA, detail, remedy);
        }
        Some(0) => {}
    }
    if !found.emptied_tables.is_empty() {
        let detail = format!(
            "these tables have been emptied: {}",
            found.emptied_tables.join(", ")
        );
        let remedy =
            "if a restore is under way, wait for its end; otherwise run `idmint migrate --mend`";
        report.fail(SCHEMA, detail, remedy);
    }
}

/// Whether the store's table is the one that Leaf uses. In any other, its tags would start anew.
fn choice_of_table(found: &Examination, report: &mut Report) {
    let leaf = &found.leaf;
    let table = leaf.table.name();
    if let Some(clash) = &leaf.clash {
        report.fail(
            SCHEMA,
            clash,
            "correct leaf_table, or leave it out; a store keeps its table",
        );
    }
    if leaf.is_missing && !leaf.table.is_usual() && !found.has_store() {
        let detail = format!("leaf_table is {table}, and this database has no such table");
        report.fail(
            SCHEMA,
            detail,
            "correct leaf_table, with its letter case, or the database in the URL",
        );
    }
    if leaf.lookalikes.is_empty() {
        return;
    }
    let others: Vec<_> = leaf.lookalikes.iter().map(|name| quoted(name)).collect();
    let others = others.join(", ");
    if found.has_store() {
        let detail =
            format!("this store uses {table}, but Leaf may have given the same IDs from {others}");
        let remedy = format!(
            "if it has, stop Leaf and raise each tag above that table's max_id with `idmint tag advance`; \
             leaf_table = \"{table}\" ends this warning"
        );
        report.warn(SCHEMA, detail, remedy);
    } else {
        let detail =
            format!("{others} may be Leaf's table, whose IDs a new store on {table} would repeat");
        let remedy = format!(
            "set leaf_table to the table that Leaf uses, or to {table} if it uses no other"
        );
        report.fail(SCHEMA, detail, remedy);
    }
}

fn leaf_table(found: &Examination, report: &mut Report) {
    let leaf = &found.leaf;
    let (name, remedies) = (leaf.table.name(), &found.server.remedies);
    if let Some(fault) = &leaf.fault {
        let remedy = "give it the columns biz_tag, max_id and step, or use another database";
        return report.fail(
            SCHEMA,
            format!("{name} is not Leaf's table: {fault}"),
            remedy,
        );
    }
    if leaf.is_view {
        let detail = format!("{name} is a view, so its keys and its engine cannot be checked");
        report.warn(
            SCHEMA,
            detail,
            "make sure that its table is InnoDB, with a unique key on biz_tag",
        );
    }
    if leaf.lacks_unique_key {
        let detail = format!(
            "{name} has no unique key on biz_tag alone, so two rows of one tag could give the same IDs"
        );
        let add_key = &remedies.add_unique_key;
        report.fail(
            SCHEMA,
            detail,
            format!("keep each tag's row with the highest max_id, and run {add_key}"),
        );
    }
    let widen = &remedies.widen_counter;
    match leaf.counter_type.as_deref() {
        None | Some("bigint" | "decimal") => {}
        Some(kind) if kind.ends_with("int") => {
            let detail = format!("{name}.max_id is {kind}, so tags stop long before their limits");
            report.warn(SCHEMA, detail, widen);
        }
        Some(kind) => {
            let detail =
                format!("{name}.max_id is {kind}, whose sums are rounded, so IDs could repeat");
            report.fail(SCHEMA, detail, widen);
        }
    }
    if !leaf.required_columns.is_empty() {
        let columns = leaf.required_columns.join(", ");
        let detail =
            format!("{name} needs a value for {columns}, so idmint cannot add segment tags");
        report.warn(SCHEMA, detail, "give each such column a default");
    }
}
