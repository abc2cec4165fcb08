use std::collections::HashMap;

use super::*;

/// 2026-12-25T23:30:05Z.
const NOW_MS: i64 = 1_798_241_405_000;

fn numbering(format: &str, reset: Option<Reset>, digits: Option<u32>) -> Result<Numbering, String> {
    let style = Style {
        format: Some(format.into()),
        reset,
        digits,
        ..Style::default()
    };
    Numbering::new(&style, Key::derive("secret", "order"))
}

fn formatted(format: &str) -> Numbering {
    numbering(format, None, None).unwrap()
}

fn print(numbering: &Numbering, counter: i64, unix_ms: i64) -> String {
    let mut text = String::new();
    numbering.print(counter, numbering.local(unix_ms), &mut text);
    text
}

#[test]
fn each_field_prints_as_documented() {
    for (format, counter, text) in [
        ("ORD-{date:%Y%m%d}-{id:06}", 42, "ORD-20261225-000042"),
        ("{date}{ID}", 42, "2026122542"),
        (
            "{date:%F %y/%j %H:%M:%S%%}{{{id}}}",
            7,
            "2026-12-25 26/359 23:30:05%{7}",
        ),
        ("订单{id:base62}", 62 * 62 - 1, "订单zz"),
        ("{id:base32:4}", 32 * 31 + 18, "00ZJ"),
        ("{id:3:base62}", 10, "00A"),
        ("{id}", i64::MAX, "9223372036854775807"),
        // The usual examples of Luhn's check.
        ("{id}{check}", 7_992_739_871, "79927398713"),
        ("4111-{id:11}{check}", 11_111_111_111, "4111-111111111111"),
    ] {
        assert_eq!(print(&formatted(format), counter, NOW_MS), text);
    }
}

#[test]
fn a_style_that_could_repeat_a_number_is_refused_with_the_reason() {
    let day = Some(Reset::Day);
    let month = Some(Reset::Month);
    for (format, reset, digits, reason) in [
        ("ORD-{date}", None, None, "no {id}"),
        ("{{id}}", None, None, "no {id}"),
        ("{date:%Y%-m%-d}{id}", None, None, "same text"),
        ("{date:%s}{id}", None, None, "same text"),
        ("{date:yyyyMMdd}{id}", None, None, "%Y%m%d"),
        ("{id}{id}", None, None, "only once"),
        ("{id", None, None, "lone {"),
        ("{id:0}", None, None, "width from 1"),
        ("{id:base32:base62}", None, None, "base62"),
        ("{seq}", None, None, "unknown field"),
        ("{id}\n", None, None, "control"),
        (" {id}", None, None, "space"),
        ("{id}", day, None, "whole day"),
        ("{date:%m%d}{id}", day, None, "whole day"),
        ("{date:%Y%d}{id}", day, None, "whole day"),
        ("{date:%Y%M%d}{id}", None, None, "the month is %m"),
        ("{date:%Y}{id}", month, None, "whole month"),
        ("{id:09}", None, Some(10), "too narrow"),
        ("{id}", None, Some(5), "6 to 18"),
    ] {
        let refusal = numbering(format, reset, digits).unwrap_err();
        assert!(refusal.contains(reason), "{format}: {refusal}");
    }
}

#[test]
fn a_time_zone_is_an_iana_name_in_any_case() {
    let with = |zone: &str| {
        let style = Style {
            timezone: Some(zone.into()),
            ..formatted("{date}{id}").style
        };
        Numbering::new(&style, Key::default())
    };
    let shanghai = with(" asia/SHANGHAI").unwrap();
    assert_eq!(shanghai.style.timezone.as_deref(), Some("Asia/Shanghai"));
    assert_eq!(print(&shanghai, 1, NOW_MS), "202612261");
    for zone in [
        "Asia/Beijing",
        "+08:00",
        "localtime",
        "posixrules",
        "Etc/Unknown",
        "",
    ] {
        assert!(with(zone).unwrap_err().contains("IANA"), "{zone}");
    }
}

#[test]
fn what_people_type_is_read_and_a_mistake_is_named() {
    let numbering = formatted("Ord {date:%y%m%d}-{id:base32:4}{check}");
    let issued = print(&numbering, 32 * 31 + 1, NOW_MS);
    assert_eq!(issued, "Ord 261225-00Z10");
    for typed in [
        "\u{feff} ord\u{a0}261225-oozlo\r\n",
        "ＯＲＤ\u{3000}２６１２２５－００Ｚｉ０",
    ] {
        let expected = Reading {
            key: String::new(),
            text: issued.clone(),
            counter: 993,
            period: None,
        };
        assert_eq!(numbering.read(typed), Ok(expected));
    }
    for (format, typed, fault) in [
        (
            "{id}{check}",
            "79927398714",
            "check digit is 4, and the rest gives 3",
        ),
        ("A-{id:04}", "A-001", "5 characters, not 6"),
        ("A-{id:04}", "B-0001", "character 1 should be 'A'"),
        ("A-{id:base32}", "A-1U", "character 4 cannot be 'U'"),
        ("{date}{id}", "202602301", "date does not exist"),
        ("{id}", "07", "begins with 0"),
        ("{id:02}", "00", "never gives"),
        ("{id}", "9223372036854775808", "too large"),
    ] {
        let error = formatted(format).read(typed).unwrap_err();
        assert!(error.contains(fault), "{typed}: {error}");
    }
    assert_eq!(
        ["a", "A"].map(|typed| formatted("{id:base62}").read(typed).unwrap().counter),
        [36, 10]
    );
}

fn random_numbering(rng: &mut fastrand::Rng) -> Numbering {
    const PIECES: [&str; 16] = [
        "0",
        "19",
        "A",
        "z",
        "-",
        "/",
        "é",
        "号",
        "{{",
        "\"\\",
        "{date}",
        "{date:%y}",
        "{date:%m}",
        "{date:%d}",
        "{date:%Y%j}",
        "{date:%H%M%S}",
    ];
    loop {
        let mut pieces: Vec<String> = (0..rng.usize(..6))
            .map(|_| rng.choice(PIECES).unwrap().into())
            .collect();
        let width = if rng.bool() {
            format!(":{}", rng.usize(1..22))
        } else {
            String::new()
        };
        pieces.push(format!(
            "{{id{}{width}}}",
            rng.choice(["", ":base32", ":base62"]).unwrap()
        ));
        pieces.extend(rng.bool().then(|| "{check}".into()));
        rng.shuffle(&mut pieces);
        let reset = rng
            .choice([
                None,
                Some(Reset::Day),
                Some(Reset::Month),
                Some(Reset::Year),
            ])
            .unwrap();
        if let Ok(numbering) =
            numbering(&pieces.concat(), reset, rng.bool().then(|| rng.u32(DIGITS)))
        {
            return numbering;
        }
    }
}

#[test]
fn any_accepted_style_gives_each_counter_and_period_a_text_of_its_own_that_reads_back() {
    let mut rng = fastrand::Rng::with_seed(12);
    for _ in 0..600 {
        let numbering = random_numbering(&mut rng);
        let mut owners = HashMap::new();
        for _ in 0..60 {
            let most = numbering.capacity();
            let counter = [1, most, rng.i64(1..=most.min(130)), rng.i64(1..=most)][rng.usize(..4)];
            let unix_ms = NOW_MS
                + rng.i64(0..4) * [1, 31, 365][rng.usize(..3)] * 86_400_000
                + rng.i64(0..3_600_000);
            let text = print(&numbering, counter, unix_ms);
            let period = numbering.period(numbering.local(unix_ms));
            let owner = *owners.entry(text.clone()).or_insert((counter, period));
            assert_eq!(owner, (counter, period), "{numbering:?}");
            assert_eq!(
                numbering.read(&text),
                Ok(Reading {
                    key: String::new(),
                    text,
                    counter,
                    period
                }),
                "{numbering:?}"
            );
        }
    }
}

#[test]
fn the_check_digit_shows_any_one_wrong_symbol() {
    let mut rng = fastrand::Rng::with_seed(13);
    for (format, symbols) in [
        ("{date}{id:8}{check}", "0123456789"),
        ("{check}{id:base32:5}", "019AHZ"),
        ("{id:base62:4}{check}", "09AVZaz"),
    ] {
        let numbering = formatted(format);
        for _ in 0..50 {
            let text = print(&numbering, rng.i64(1..=numbering.capacity()), NOW_MS);
            for (at, symbol) in
                (0..text.len()).flat_map(|at| symbols.chars().map(move |symbol| (at, symbol)))
            {
                let typed = format!("{}{symbol}{}", &text[..at], &text[at + 1..]);
                assert!(
                    typed == text || numbering.read(&typed).unwrap_err().contains("check digit"),
                    "{typed}"
                );
            }
        }
    }
}

#[test]
fn no_text_makes_a_template_or_a_reading_panic() {
    let mut rng = fastrand::Rng::with_seed(14);
    let mut accepted = 0;
    let pieces = [
        "{", "}", "{id", "{id}", "{date:", "%", "Y", "j", ":", "9", "0", "é", "{check}", " ", "Ｚ",
    ];
    let mut noise = |most| {
        (0..rng.usize(..most))
            .map(|_| pieces[rng.usize(..pieces.len())])
            .collect::<String>()
    };
    for _ in 0..20_000 {
        if let Ok(numbering) = numbering(&noise(7), None, None) {
            accepted += 1;
            if let Ok(reading) = numbering.read(&noise(6)) {
                assert_eq!(numbering.read(&reading.text).as_ref(), Ok(&reading));
            }
        }
    }
    assert!(accepted > 500);
}

#[test]
fn each_period_and_each_tag_permutes_differently() {
    let daily = numbering("{date}{id}", Some(Reset::Day), Some(8)).unwrap();
    let other = Numbering::new(&daily.style, Key::derive("secret", "invoice")).unwrap();
    let first = |numbering, unix_ms| print(numbering, 1, unix_ms)[8..].to_owned();
    assert_eq!(first(&daily, NOW_MS), first(&daily, NOW_MS - 3_600_000));
    assert_ne!(first(&daily, NOW_MS), first(&daily, NOW_MS + 3_600_000));
    assert_ne!(first(&daily, NOW_MS), first(&other, NOW_MS));
    assert!(
        daily != other
            && !format!("{daily:?}").contains(&String::from(Key::derive("secret", "order")))
    );
}

#[test]
fn a_batch_prints_each_number_as_it_is_printed_alone() {
    let mut rng = fastrand::Rng::with_seed(7);
    for _ in 0..2_000 {
        let alphabet = rng.choice(["", ":base32", ":base62"]).unwrap();
        let width = rng
            .choice(["", "", ":1", ":7", ":12", ":19", ":32"])
            .unwrap();
        let mut parts = vec![format!("{{id{alphabet}{width}}}")];
        let others = ["{check}", "{date:%y%j}", "{date:%S}", "7", "40", "Z", "单-"];
        parts.extend(
            others
                .into_iter()
                .filter(|_| rng.u8(0..3) > 0)
                .map(String::from),
        );
        rng.shuffle(&mut parts);
        let format = parts.concat();
        let digits = (rng.u8(0..8) == 0 && width != ":1").then_some(6);
        let numbering = numbering(&format, None, digits).unwrap();

        let (mut batch, mut printed, mut expected) = (Batch::default(), Vec::new(), String::new());
        for _ in 0..4 {
            // Near a power of the radix, so that the IDs change their length.
            let radix: i64 = rng.choice([10, 32, 62]).unwrap();
            let power = radix.saturating_pow(rng.u32(0..20));
            let local = numbering.local(NOW_MS + rng.i64(0..2) * 1_000);
            for offset in [-2, -1, 0, 1, -1, rng.i64(0..power)] {
                let counter = power.saturating_add(offset).clamp(1, numbering.capacity());
                numbering.print_next(&mut batch, counter, local, &mut printed);
                numbering.print(counter, local, &mut expected);
            }
        }
        assert_eq!(String::from_utf8(printed).unwrap(), expected, "{format}");
    }
}

fn fiscal(format: &str, year_starts: &str) -> Result<Numbering, String> {
    let style = Style {
        format: Some(format.into()),
        reset: Some(Reset::Year),
        year_starts: Some(year_starts.into()),
        ..Style::default()
    };
    Numbering::new(&style, Key::default())
}

#[test]
fn a_year_that_begins_on_another_day_is_printed_and_read_as_the_year_of_that_day() {
    let numbering = fiscal("{date:%Y}-{next_year:%y}/{id}", "4-6").unwrap();
    assert_eq!(numbering.style.year_starts.as_deref(), Some("04-06"));
    let text = |date: &str| numbering.text(7, date.parse().unwrap());
    let texts = ["2026-04-05", "2026-04-06", "2027-01-01", "2100-01-01"].map(text);
    assert_eq!(texts, ["2025-26/7", "2026-27/7", "2026-27/7", "2099-00/7"]);
    assert_eq!(Reset::Year.show(20_260_406), "2026-27");
    assert!(numbering.read("2026-28/7").is_err());

    for format in ["%Y", "%y%m", "%Y%d", "%Y%j", "%y%m%d"] {
        for start in ["01-02", "03-01", "04-06", "12-31"] {
            let numbering = fiscal(&format!("{{date:{format}}}.{{id}}"), start).unwrap();
            for day in jiff::civil::date(2027, 1, 1)
                .series(jiff::Span::new().days(1))
                .take(800)
            {
                let reading = numbering.read(&numbering.text(1, day.into())).unwrap();
                assert_eq!(
                    reading.period,
                    numbering.period(day.into()),
                    "{format} {start} {day}"
                );
            }
        }
    }
    for wrong in ["02-29", "13-01", "April", "2026-04-01", ""] {
        assert!(
            fiscal("{date:%Y}{id}", wrong)
                .unwrap_err()
                .contains("04-01")
        );
    }
}

#[test]
fn no_two_keys_and_values_print_alike_in_any_format_that_is_accepted() {
    let mut random = fastrand::Rng::with_seed(18);
    let local = formatted("{id}").local(NOW_MS);
    let mut accepted = 0;
    for _ in 0..600 {
        let id = ["{id}", "{id:3}", "{id:base32}", "{id:base62}"];
        let mut parts = vec!["{key}", id[random.usize(..id.len())]];
        for extra in ["-", "1", "a", "－", "{date:%y}", "{check}"] {
            parts.extend((random.u8(..3) == 0).then_some(extra));
        }
        random.shuffle(&mut parts);
        let Ok(numbering) = numbering(&parts.concat(), None, None) else {
            continue;
        };
        accepted += 1;
        for _ in 0..60 {
            let key: String = (0..random.usize(1..4))
                .map(|_| {
                    random
                        .choice(['1', '2', '-', 'a', 'A', '京', '１'])
                        .unwrap()
                })
                .collect();
            let value = random.i64(1..200);
            // A text that reads back as what made it cannot also be that of anything else.
            let text = numbering.text_for(&key, value, local);
            let reading = numbering.read(&text).unwrap();
            assert_eq!(
                (reading.key, reading.counter, reading.text),
                (key, value, text),
                "{parts:?}"
            );
        }
    }
    assert!((200..590).contains(&accepted), "{accepted}");
}
