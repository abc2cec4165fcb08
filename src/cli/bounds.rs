//! `idmint bounds`.

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;
use serde_json::json;

use super::output;
use crate::tag::DEFAULT_LAYOUT;
use crate::{Config, ErrorKind, Result, text};

#[derive(clap::Args)]
pub(super) struct Bounds {
    /// The start: a time with its offset, such as 2026-03-31T09:00:00+08:00, or a day in UTC
    #[arg(long, value_name = "TIME", value_parser = unix_ms)]
    from: i64,
    /// The end, which is not included
    #[arg(long, value_name = "TIME", value_parser = unix_ms)]
    to: i64,
    /// A built-in layout, or one from the settings
    #[arg(long, value_name = "NAME", default_value = DEFAULT_LAYOUT)]
    layout: String,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn unix_ms(text: &str) -> Result<i64, &'static str> {
    let text = text.trim();
    let as_day = || {
        let day: Date = Some(text)
            .filter(|text| text.len() == "2026-03-31".len())?
            .parse()
            .ok()?;
        Offset::UTC.to_timestamp(day.into()).ok()
    };
    let time = text
        .parse()
        .ok()
        .or_else(as_day)
        .map(Timestamp::as_millisecond);
    time.ok_or(
        "write a day such as 2026-03-31, or a time with its offset such as 2026-03-31T09:00:00Z",
    )
}

impl Bounds {
    pub fn run(self, config: &Config) -> Result<()> {
        let bad = |fault: String| ErrorKind::BadRequest.with(fault);
        if self.from >= self.to {
            return Err(bad("--to must be later than --from".into()));
        }
        let setups = config.setups()?;
        let layout = &setups.get(&self.layout)?.layout;
        let (first, last) = layout.bounds(self.from, self.to).ok_or_else(|| {
            let [start, end] = [layout.epoch_ms, layout.end_ms()].map(text::time);
            bad(format!(
                "the layout {} has only the times from {start} to {end}",
                layout.name
            ))
        })?;
        let [first, last] = [first, last].map(|id| id.to_string());
        if self.json {
            return output::json(&json!({"layout": layout.name, "first": first, "last": last}));
        }
        output::table(["FIRST", "LAST"], [[first, last]])
    }
}
