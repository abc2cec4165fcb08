//! The text of statements for MySQL.
//!
//! Text is sent as hex literals, so it cannot be read as SQL under any character set or `sql_mode`.

use crate::store::driver::{Assignment, Condition, RowUpdate, Value};

/// The column by which a statement for many tags tells them apart.
const TAG_NAME: &str = "idmint_tag.name";

pub(super) fn literal(value: &Value<'_>) -> String {
    match value {
        Value::Int(number) => number.to_string(),
        Value::Text(text) => format!("_utf8mb4 X'{}'", hex::encode(text)),
        Value::Bytes(bytes) => format!("X'{}'", hex::encode(bytes)),
        Value::Null => "NULL".into(),
    }
}

/// A statement that fails at once if one of the rows to be written is locked. It commits by itself,
/// so it keeps no lock.
pub(super) fn lock_test(rows: &[RowUpdate<'_>]) -> String {
    let update = Update::of(rows.iter().filter(|row| !row.assignments.is_empty()));
    // The three comments are for MySQL 5.7, MySQL 8 and MariaDB. A server ignores the others'.
    format!(
        "SELECT /*+ MAX_EXECUTION_TIME(20) */ 1 FROM {} WHERE {} \
         FOR UPDATE /*!80001 NOWAIT */ /*M!100300 NOWAIT */",
        update.tables.join(", "),
        update.conditions.join(" AND ")
    )
}

/// One UPDATE over the join of some rows, which is empty if any of them fails its conditions.
#[derive(Default)]
pub(super) struct Update<'a> {
    tables: Vec<&'a str>,
    assignments: Vec<String>,
    conditions: Vec<String>,
    /// How many rows the server reports as matched, if all conditions hold.
    pub rows_to_write: u64,
}

impl<'a> Update<'a> {
    pub fn of(rows: impl IntoIterator<Item = &'a RowUpdate<'a>>) -> Self {
        let mut update = Self::default();
        for row in rows {
            update.tables.push(row.table);
            for (column, condition, value) in &row.conditions {
                update.require(row.table, column, *condition, &literal(value));
            }
            for (column, assignment, value) in &row.assignments {
                update.assign(row.table, column, *assignment, &literal(value));
            }
            update.rows_to_write += u64::from(!row.assignments.is_empty());
        }
        update
    }

    /// Adds the rows of many tags, as [`Driver::update_tags`](crate::store::driver::Driver::update_tags) takes them.
    /// The join then has one result for each tag that meets its conditions.
    pub fn and_tags(mut self, tags: &'a [Vec<RowUpdate<'a>>]) -> Self {
        let name = |rows: &Vec<RowUpdate<'_>>| literal(&rows[0].conditions[0].2);
        let names: Vec<_> = tags.iter().map(name).collect();
        for (place, first) in tags[0].iter().enumerate() {
            let table = first.table;
            let rows = || tags.iter().map(|rows| &rows[place]);
            let key = format!("{table}.{}", first.conditions[0].0);
            self.conditions
                .push(format!("{key} IN ({})", names.join(", ")));
            if key == TAG_NAME {
                // By its index on `revision`, the server would read and lock other tags too.
                self.tables.push("idmint_tag FORCE INDEX (PRIMARY)");
            } else {
                self.tables.push(table);
                self.conditions.push(match first.conditions[0].1 {
                    Condition::Exact => is_exactly(&key, TAG_NAME),
                    _ => format!("{key} = {TAG_NAME}"),
                });
            }
            for (at, (column, condition, _)) in first.conditions.iter().enumerate().skip(1) {
                let value = by_name(&names, rows().map(|row| &row.conditions[at].2));
                self.require(table, column, *condition, &value);
            }
            for (at, (column, assignment, _)) in first.assignments.iter().enumerate() {
                let value = by_name(&names, rows().map(|row| &row.assignments[at].2));
                self.assign(table, column, *assignment, &value);
            }
            self.rows_to_write += tags.len() as u64;
        }
        self
    }

    pub fn sql(&self) -> String {
        format!(
            "UPDATE {} SET {} WHERE {}",
            self.tables.join(", "),
            self.assignments.join(", "),
            self.conditions.join(" AND ")
        )
    }

    fn require(&mut self, table: &str, column: &str, condition: Condition, value: &str) {
        let column = format!("{table}.{column}");
        self.conditions.push(match condition {
            Condition::Equal => format!("{column} = {value}"),
            Condition::AtMost => format!("{column} <= {value}"),
            Condition::AtLeast => format!("{column} >= {value}"),
            // The first half finds the row by its index.
            Condition::Exact => format!("{column} = {value} AND {}", is_exactly(&column, value)),
        });
    }

    fn assign(&mut self, table: &str, column: &str, assignment: Assignment, value: &str) {
        let column = format!("{table}.{column}");
        self.assignments.push(match assignment {
            Assignment::Set => format!("{column} = {value}"),
            Assignment::Raise => format!("{column} = GREATEST({column}, {value})"),
        });
    }
}

fn is_exactly(column: &str, value: &str) -> String {
    format!("CAST(CONVERT({column} USING utf8mb4) AS BINARY) = {value}")
}

/// An expression that gives each of the named tags its own value.
fn by_name<'a>(names: &[String], values: impl Iterator<Item = &'a Value<'a>>) -> String {
    let mut values: Vec<_> = values.map(literal).collect();
    if values.iter().all(|value| *value == values[0]) {
        return values.swap_remove(0);
    }
    let cases = names.iter().zip(values);
    let cases = cases.map(|(name, value)| format!(" WHEN {name} THEN {value}"));
    format!("CASE {TAG_NAME}{} END", cases.collect::<String>())
}
