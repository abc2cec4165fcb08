//! The text of statements for PostgreSQL.
//!
//! Text is sent as an `E'…'` literal, which means the same under any `standard_conforming_strings`.

use crate::store::driver::{self, Assignment, Condition, RowUpdate, Value};

/// A literal. No text in PostgreSQL has a NUL, so the server refuses a statement with one.
pub(super) fn quoted(text: &str) -> String {
    let escaped = text.replace('\\', r"\\").replace('\'', "''");
    format!("E'{}'", escaped.replace('\0', r"\000"))
}

fn literal(value: &Value<'_>) -> String {
    match value {
        Value::Int(number) => number.to_string(),
        Value::Text(text) => quoted(text),
        // No listing gives such a cursor here, so any place near it will do.
        Value::Bytes(bytes) => quoted(&String::from_utf8_lossy(bytes).replace('\0', "")),
        Value::Null => "NULL".into(),
    }
}

/// The statement, with PostgreSQL's quotes around names, and a value in the place of each `?`.
pub(super) fn render(sql: &str, values: &[Value<'_>]) -> String {
    driver::render(&sql.replace('`', "\""), values, literal)
}

/// A statement that fails, and so undoes an insert, if the table has no primary key.
///
/// A restore adds the keys last. A row that was inserted twice before then could be claimed twice,
/// and would keep its table from ever getting the key.
pub(super) fn require_key(table: &str) -> String {
    let table = quoted(&render(table, &[]));
    let code = format!(
        "BEGIN \
         IF NOT EXISTS (SELECT FROM pg_index WHERE indrelid = {table}::regclass AND indisprimary) THEN \
         RAISE undefined_table USING MESSAGE = {table} || ' has no primary key, as during a restore'; \
         END IF; END"
    );
    format!("DO {}", quoted(&code))
}

/// One statement that writes the `shared` rows and those of the `tags`, or none of them. It returns
/// one row if it wrote them.
///
/// It first locks every row that meets its conditions, and counts them. Only if none is missing do
/// its updates find any. The tags are as [`Driver::update_tags`](driver::Driver::update_tags) takes them.
pub(super) fn update(shared: &[RowUpdate<'_>], tags: &[Vec<RowUpdate<'_>>]) -> String {
    let mut parts: Vec<_> = shared.iter().map(|row| Part::of(&[row])).collect();
    for place in 0..tags.first().map_or(0, Vec::len) {
        let rows: Vec<_> = tags.iter().map(|rows| &rows[place]).collect();
        parts.push(Part::of(&rows));
    }
    // `CASE` fixes the order of the locks, so that two such statements cannot wait for each other.
    let misses: String = parts.iter().map(Part::case_of_a_miss).collect();
    let mut steps = vec![format!(
        "locked AS MATERIALIZED (SELECT WHERE CASE {misses}ELSE true END)"
    )];
    let writes = parts.iter().filter_map(Part::write).zip(1..);
    steps.extend(writes.map(|(sql, number)| format!("write_{number} AS ({sql})")));
    format!("WITH {} SELECT 1 FROM locked", steps.join(", "))
}

/// The rows of one table in an update. They all have the same columns in their conditions and their
/// assignments, and take the values for those from a list that is called `given`.
struct Part {
    table: String,
    given: String,
    count: usize,
    key: &'static str,
    conditions: String,
    assignments: Vec<String>,
}

impl Part {
    fn of(rows: &[&RowUpdate<'_>]) -> Self {
        let first = rows[0];
        // PostgreSQL calls the columns of a list `column1`, `column2` and so on.
        let mut values = (1..).map(|number| format!("given.column{number}"));
        let conditions = first.conditions.iter().zip(&mut values);
        let conditions = conditions.map(|((column, condition, _), value)| match condition {
            Condition::Equal | Condition::Exact => format!("stored.{column} = {value}"),
            Condition::AtMost => format!("stored.{column} <= {value}"),
            Condition::AtLeast => format!("stored.{column} >= {value}"),
        });
        let conditions = conditions.collect::<Vec<_>>().join(" AND ");
        let assignments = first.assignments.iter().zip(values);
        let assignments = assignments.map(|((column, assignment, _), value)| match assignment {
            Assignment::Set => format!("{column} = {value}"),
            Assignment::Raise => format!("{column} = GREATEST(stored.{column}, {value})"),
        });
        let lists: Vec<_> = rows.iter().map(|row| values_of(row)).collect();
        Self {
            table: render(first.table, &[]),
            given: format!("(VALUES {}) given", lists.join(", ")),
            count: rows.len(),
            key: first.conditions[0].0,
            conditions,
            assignments: assignments.collect(),
        }
    }

    /// Locks the rows that meet their conditions, and gives `false` unless all do.
    fn case_of_a_miss(&self) -> String {
        let Self {
            table,
            given,
            count,
            key,
            conditions,
            assignments,
        } = self;
        let lock = if assignments.is_empty() {
            "SHARE"
        } else {
            "NO KEY UPDATE"
        };
        format!(
            "WHEN (SELECT count(*) FROM (SELECT FROM {table} stored, {given} WHERE {conditions} \
             ORDER BY stored.{key} FOR {lock} OF stored) found) <> {count} THEN false "
        )
    }

    /// `None` if the rows are only conditions.
    fn write(&self) -> Option<String> {
        let Self {
            table,
            given,
            conditions,
            ..
        } = self;
        let assignments = self.assignments.join(", ");
        (!assignments.is_empty()).then(|| {
            format!(
                "UPDATE {table} stored SET {assignments} FROM {given} \
                 WHERE {conditions} AND EXISTS (SELECT FROM locked)"
            )
        })
    }
}

fn values_of(row: &RowUpdate<'_>) -> String {
    let compared = row.conditions.iter().map(|(_, _, value)| value);
    let assigned = row.assignments.iter().map(|(_, _, value)| value);
    let literals: Vec<_> = compared.chain(assigned).map(literal).collect();
    format!("({})", literals.join(", "))
}
