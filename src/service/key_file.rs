//! A file of keys and their last numbers, as a spreadsheet saves it.

use csv::{ReaderBuilder, StringRecord, Trim};

use crate::ledger::{Raise, date_in};
use crate::text::quoted;
use crate::{ErrorKind, Result};

const DELIMITERS: [u8; 3] = [b'\t', b';', b','];

/// Which column has what.
#[derive(Clone, Copy)]
struct Columns {
    key: usize,
    last: usize,
    date: Option<usize>,
    /// Whether a header has named them. Other columns are then ignored.
    are_named: bool,
}

impl Columns {
    const IN_ORDER: Self = Self {
        key: 0,
        last: 1,
        date: Some(2),
        are_named: false,
    };

    /// `None` if the row is no header.
    fn named_in(row: &StringRecord) -> Result<Option<Self>, String> {
        let find = |names: &[&str]| {
            row.iter()
                .position(|cell| names.contains(&&*cell.to_lowercase()))
        };
        let last = find(&["last", "value"]);
        // A header has a name that we know and no number, so that no faulty row can pass for one.
        let has_number = row
            .iter()
            .skip(1)
            .any(|cell| cell.contains(char::is_numeric));
        if has_number || find(&["key", "last", "value", "next"]).is_none() {
            return Ok(None);
        }
        if last.is_none() && find(&["next"]).is_some() {
            return Err(
                "has the next numbers; give the last that each key has used, under the header last"
                    .into(),
            );
        }
        let key = find(&["key"]).unwrap_or(usize::from(last == Some(0)));
        let last = last.unwrap_or(usize::from(key == 0));
        let date = find(&["date"]);
        if find(&["period"]).is_some() && date.is_none() {
            return Err(
                "has periods; give any day of each, such as 2026-03-31, under the header date"
                    .into(),
            );
        }
        if date == Some(key) {
            return Err("has no column for the keys; name it key".into());
        }
        let are_named = find(&["key"]).is_some();
        Ok(Some(Self {
            key,
            last,
            date: date.or((!are_named).then_some(2)),
            are_named,
        }))
    }

    fn read(self, row: &StringRecord) -> Result<Raise, String> {
        let cell = |column| row.get(column).unwrap_or_default();
        if !self.are_named && row.iter().skip(3).any(|cell| !cell.is_empty()) {
            return Err("has more than a key, its last number and a date".into());
        }
        let last = cell(self.last);
        let Some(to) = last
            .parse::<i64>()
            .ok()
            .filter(|&last| last >= 0)
            .and_then(|last| last.checked_add(1))
        else {
            return Err(format!(
                "has {} for the last number; write digits alone, and in a header the words key and last",
                quoted(last)
            ));
        };
        let date = self
            .date
            .map(cell)
            .filter(|date| !date.is_empty())
            .map(date_in);
        let date = date
            .transpose()
            .map_err(|error| format!("has a third column, and {error}"))?;
        Ok(Raise {
            key: cell(self.key).into(),
            to,
            date,
        })
    }
}

/// The raises that a file asks for. Each key goes on after its last number.
pub(crate) fn raises_in(file: &[u8]) -> Result<Vec<Raise>> {
    let bad = |fault: String| ErrorKind::BadRequest.with(fault);
    let (text, _, has_errors) = encoding_rs::UTF_8.decode(file);
    if has_errors || text.contains('\0') {
        return Err(bad(
            "the file is not UTF-8 text; save it as \"CSV UTF-8\"".into()
        ));
    }
    // Excel may begin with a line that names the delimiter.
    let has_hint = text.starts_with("sep=");
    let reader = |delimiter| {
        let mut builder = ReaderBuilder::new();
        builder
            .has_headers(has_hint)
            .flexible(true)
            .trim(Trim::All)
            .delimiter(delimiter);
        builder.from_reader(text.as_bytes()).into_records()
    };
    let has_cells = |row: &StringRecord| row.iter().any(|cell| !cell.is_empty());
    let splits = |&delimiter: &u8| {
        reader(delimiter)
            .flatten()
            .find(has_cells)
            .is_some_and(|row| row.len() > 1)
    };
    let delimiter = DELIMITERS.into_iter().find(splits).unwrap_or(b',');

    let mut columns = None;
    let mut raises = Vec::new();
    for row in reader(delimiter) {
        let row = row.map_err(|error| bad(format!("the file is not CSV: {error}")))?;
        let start = row
            .position()
            .map_or(0, |position| position.byte() as usize);
        let at_line = |fault: String| bad(format!("line {} {fault}", line_at(&text, start)));
        if !has_cells(&row) {
            continue;
        }
        if columns.is_none() {
            columns = Columns::named_in(&row).map_err(at_line)?;
            if columns.is_some() {
                continue;
            }
        }
        raises.push(
            columns
                .get_or_insert(Columns::IN_ORDER)
                .read(&row)
                .map_err(at_line)?,
        );
    }
    if raises.is_empty() {
        return Err(bad(
            "the file has no keys; each row needs a key and its last number".into(),
        ));
    }
    Ok(raises)
}

/// The line of the row that follows this byte. The reader's own count is off after CRLF or a blank line.
fn line_at(text: &str, byte: usize) -> usize {
    let row = text[byte..].trim_start_matches(['\r', '\n']);
    text[..text.len() - row.len()].matches('\n').count() + 1
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(file: &[u8]) -> Result<String, String> {
        let raises = raises_in(file).map_err(|error| error.to_string())?;
        let show = |it: Raise| {
            format!(
                "{}>{}{}",
                it.key,
                it.to,
                it.date.map(|date| format!("@{date}")).unwrap_or_default()
            )
        };
        Ok(raises.into_iter().map(show).collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn a_file_is_read_as_spreadsheets_save_it() {
        let utf16: Vec<u8> = "\u{feff}Key\tLast\r\na,b\t7\r\n北京\t0012\r\n"
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect();
        for file in [
            "\"a,b\",7\n北京,12".as_bytes(),
            "\u{feff}key,last\r\n\"a,b\",7\r\n\r\n北京 , 12\r\n,\r\n".as_bytes(),
            "Mandant;Last\ra,b;7\r北京;12\r".as_bytes(),
            "sep=;\nVALUE;Note;KEY\n7;paid;a,b\n\"12\";;北京\n".as_bytes(),
            &utf16,
        ] {
            assert_eq!(read(file).unwrap(), "a,b>8 北京>13");
        }
        assert_eq!(read(b"a,0,2025-03-31\na,4,").unwrap(), "a>1@2025-03-31 a>5");
    }

    #[test]
    fn what_could_be_misread_is_refused_with_its_line() {
        for (file, words) in [
            (
                &b"key,last\r\n\r\na,1.23E+11\r\n"[..],
                "line 3 has \"1.23E+11\"",
            ),
            (b"a,\"1,234\"", "line 1 has \"1,234\""),
            (b"a,1,234", "line 1 has a third column"),
            (b"a,\nb,2", "line 1 has \"\""),
            (b"a,n/a\nb,2", "line 1 has \"n/a\""),
            (b"a,1\nb,-1", "line 2"),
            (b"a,1,3/31/2026", "such as 2026-03-31"),
            (b"key,next\na,5", "has the next numbers"),
            (b"key,period,last\na,2025,5", "has periods"),
            (b"last,date\n5,2026-03-31", "no column for the keys"),
            (b"M\xfcller,5", "CSV UTF-8"),
            (b"key,last\n", "no keys"),
        ] {
            let error = read(file).unwrap_err();
            assert!(error.contains(words), "{error}");
        }
    }
}
