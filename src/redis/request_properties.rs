//! What must hold of the reader for any bytes. The property tests and `tests/fuzz` both check it.

use super::request::{Fault, MAX_ARGUMENTS, MAX_BYTES, read};

/// A request as clients send it.
pub fn encoded(arguments: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let mut bytes = format!("*{}\r\n", arguments.len()).into_bytes();
    for argument in arguments.iter().map(AsRef::as_ref) {
        bytes.extend(
            [
                format!("${}\r\n", argument.len()).as_bytes(),
                argument,
                b"\r\n",
            ]
            .concat(),
        );
    }
    bytes
}

/// Panics unless the reader keeps its bounds, and gives the same however the bytes are split.
pub fn check(input: &[u8]) {
    let mut arguments = Vec::new();
    let whole = read(input, &mut arguments);
    let mut of_part = Vec::new();
    for cut in (0..input.len()).step_by(1 + input.len() / 64) {
        match (read(&input[..cut], &mut of_part), whole) {
            (Err(Fault::Incomplete), Ok(length)) => assert!(cut < length),
            (Err(Fault::Incomplete), Err(_)) => assert!(cut < MAX_BYTES),
            (part, _) => assert_eq!(part, whole),
        }
    }
    let Ok(length) = whole else {
        assert!(whole != Err(Fault::Incomplete) || input.len() < MAX_BYTES);
        return;
    };
    assert!((1..=MAX_BYTES).contains(&length) && arguments.len() <= MAX_ARGUMENTS);
    let again = encoded(&arguments);
    let mut read_again = Vec::new();
    if again.len() <= MAX_BYTES {
        assert_eq!(read(&again, &mut read_again), Ok(again.len()));
        assert_eq!(read_again, arguments);
    }
}
