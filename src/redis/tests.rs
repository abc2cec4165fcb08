use super::request::{Fault, MAX_BYTES, read};
use super::request_properties::{check, encoded};

fn random_arguments(random: &mut fastrand::Rng) -> Vec<Vec<u8>> {
    let mut argument = |_| {
        let length = random.usize(..14);
        (0..length)
            .map(|_| random.choice(*b"*$\r\n-019a \0\xff").unwrap())
            .collect()
    };
    (0..5)
        .map(&mut argument)
        .collect::<Vec<_>>()
        .split_off(random.usize(..6))
}

#[test]
fn any_requests_are_read_back_one_after_another() {
    let mut random = fastrand::Rng::with_seed(19);
    for _ in 0..2_000 {
        let requests: Vec<_> = (0..3).map(|_| random_arguments(&mut random)).collect();
        let bytes: Vec<_> = requests
            .iter()
            .flat_map(|request| encoded(request))
            .collect();
        let (mut rest, mut arguments) = (&bytes[..], Vec::new());
        for request in requests {
            rest = &rest[read(rest, &mut arguments).unwrap()..];
            assert_eq!(arguments, request);
        }
        assert_eq!(read(rest, &mut arguments), Err(Fault::Incomplete));
    }
}

#[test]
fn a_damaged_request_is_read_alike_however_it_is_split() {
    let mut random = fastrand::Rng::with_seed(20);
    for _ in 0..5_000 {
        let mut bytes = encoded(&random_arguments(&mut random));
        for _ in 0..random.usize(..3) {
            let at = random.usize(..bytes.len());
            let other = random.choice(*b"*$\r\n-019a ").unwrap();
            bytes.splice(at..at + random.usize(..2), [other]);
        }
        check(&bytes);
    }
}

#[test]
fn what_is_too_large_or_nested_is_refused_before_the_rest_has_come() {
    let (long_line, long_list) = (vec![b'a'; MAX_BYTES], encoded(&[[b'a'; 5_000]; 2]));
    for bytes in [
        &b"*33"[..],
        b"*1\r\n$8193",
        b"*1\r\n$0000000",
        b"*1\r\n*",
        b"*-1",
        b"*1\r\n$1\r\nab",
        b"\x16\x03",
        b"POST / HTTP/1.1\r\n",
        &long_line,
        &long_list,
    ] {
        check(bytes);
        assert!(
            matches!(read(bytes, &mut Vec::new()), Err(Fault::Invalid(_))),
            "{bytes:?}"
        );
    }
}
