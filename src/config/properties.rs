//! Java's `.properties` files, by the rules of `java.util.Properties.load`.

/// The pairs of a file in their order, or the line that is malformed.
pub(super) fn parse(bytes: &[u8]) -> Result<Vec<(String, String)>, String> {
    let text = decode(bytes).replace("\r\n", "\n").replace('\r', "\n");
    let (mut pairs, mut lines) = (Vec::new(), text.split('\n').zip(1..));
    while let Some((line, number)) = lines.next() {
        let mut line = line.trim_start_matches(is_blank).to_owned();
        if line.is_empty() || line.starts_with(['#', '!']) {
            continue;
        }
        while line.bytes().rev().take_while(|&byte| byte == b'\\').count() % 2 == 1 {
            line.pop();
            line += lines
                .next()
                .map_or("", |next| next.0.trim_start_matches(is_blank));
        }
        let (key, value) = split(&line);
        let pair = unescape(key).zip(unescape(value));
        let malformed =
            || format!("line {number}: \\u needs four hex digits; write a backslash as \\\\");
        pairs.push(pair.ok_or_else(malformed)?);
    }
    Ok(pairs)
}

/// Java reads ISO 8859-1. Editors save UTF-8 or UTF-16, and the ASCII of a setting survives in all.
fn decode(bytes: &[u8]) -> String {
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<_> = rest.as_chunks().0.iter().copied().map(unit).collect();
        String::from_utf16_lossy(&units)
    };
    match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] => decode(rest),
        _ => str::from_utf8(bytes).map_or_else(
            |_| bytes.iter().copied().map(char::from).collect(),
            String::from,
        ),
    }
}

fn is_blank(c: char) -> bool {
    matches!(c, ' ' | '\t' | '\u{c}')
}

/// A key ends at the first `=`, `:` or blank that is not escaped.
fn split(line: &str) -> (&str, &str) {
    let mut escaped = false;
    let end = line.find(|c| {
        let ends = !escaped && (is_blank(c) || c == '=' || c == ':');
        escaped = !escaped && c == '\\';
        ends
    });
    let (key, rest) = line.split_at(end.unwrap_or(line.len()));
    let rest = rest.trim_start_matches(is_blank);
    let rest = rest.strip_prefix(['=', ':']).unwrap_or(rest);
    (key, rest.trim_start_matches(is_blank))
}

fn unescape(text: &str) -> Option<String> {
    // As UTF-16, since a character may be written as two escapes.
    let (mut units, mut chars) = (Vec::new(), text.chars());
    while let Some(c) = chars.next() {
        let c = match (c == '\\').then(|| chars.next()).flatten() {
            Some('u') => {
                let digit = |unit: u32, _| Some(unit << 4 | chars.next()?.to_digit(16)?);
                units.push((0..4).try_fold(0, digit)? as u16);
                continue;
            }
            Some('t') => '\t',
            Some('n') => '\n',
            Some('r') => '\r',
            Some('f') => '\u{c}',
            other => other.unwrap_or(c),
        };
        units.extend_from_slice(c.encode_utf16(&mut [0; 2]));
    }
    Some(String::from_utf16_lossy(&units))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_read_as_java_reads_them() {
        for (line, key, value) in [
            ("a=b", "a", "b"),
            ("  a : b ", "a", "b "),
            ("a b", "a", "b"),
            ("a", "a", ""),
            ("a==b # c", "a", "=b # c"),
            ("a\\:b\\ c=d\\:e", "a:b c", "d:e"),
            ("a=b\\\r\n   #c\\\\", "a", "b#c\\"),
            ("# a \\\nb=c", "b", "c"),
            ("! a\rb=\\ c\\t\\q", "b", " c\tq"),
            ("a=\\u5bc6\\uD83D\\uDCE6", "a", "密📦"),
            ("a=b\\", "a", "b"),
        ] {
            assert_eq!(
                parse(line.as_bytes()),
                Ok(vec![(key.into(), value.into())]),
                "{line:?}"
            );
        }
        assert!(parse(b"\na=C:\\users").unwrap_err().starts_with("line 2"));
    }

    #[test]
    fn any_usual_encoding_gives_the_same_pairs() {
        let utf16 =
            |unit: fn(u16) -> [u8; 2]| "\u{feff}a=é".encode_utf16().flat_map(unit).collect();
        let files: [Vec<u8>; 5] = [
            "a=é".into(),
            "\u{feff}a=é".into(),
            b"#\xca\xfd\xbe\xdd\xbf\xe2\na=\xe9".into(),
            utf16(u16::to_le_bytes),
            utf16(u16::to_be_bytes),
        ];
        for file in files {
            assert_eq!(parse(&file), Ok(vec![("a".into(), "é".into())]), "{file:?}");
        }
    }
}
