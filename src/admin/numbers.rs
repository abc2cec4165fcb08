//! Business numbers for operators: reading one back, and showing some without issuing any.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Admin;
use crate::number::{Key, Numbering};
use crate::secret::random_token;
use crate::snowflake::Setups;
use crate::tag::{DEFAULT_LAYOUT, Definition, Mode, TagSpec};
use crate::text::quoted;
use crate::{ErrorKind, Result};

const EXAMPLES: usize = 3;
const EXAMPLE_KEY: &str = "acme";

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
pub(crate) struct Parsed {
    pub tag: String,
    /// The number as it is issued.
    pub text: String,
    /// The value of the counter or, for a snowflake tag, the snowflake.
    pub counter: String,
    /// Null for a tag without `reset`.
    pub period: Option<String>,
    /// Left out unless the format shows a key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
}

#[derive(Debug, Serialize)]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
pub(crate) struct Preview {
    /// The first numbers, as of now. Scrambled ones are made with a key that no tag has.
    pub examples: Vec<String>,
    /// The largest value of the counter. Null for a snowflake tag.
    pub limit: Option<String>,
}

impl Admin {
    /// Reads a business number back. It says what the number means, not whether it has been issued.
    pub async fn parse(self: &Arc<Self>, name: &str, typed: &str) -> Result<Parsed> {
        // How a tag's numbers look never changes, so memory will do, also during an outage.
        let companion = match self.catalog.get(name) {
            Some(tag) => tag.companion.clone(),
            None => self.read_tag(name).await?.companion,
        };
        let tag = Definition::of(name, companion.as_ref())?;
        let numbering = tag.numbering.as_ref().ok_or_else(|| {
            ErrorKind::WrongMode.with(format!(
                "{} has no format and is not scrambled, so its IDs are as they read",
                quoted(name)
            ))
        })?;
        let generator = self.generators.get(tag.options.layout()).ok();
        let generator = generator.filter(|_| tag.mode == Mode::Snowflake);
        let bad = |fault: String| {
            let typed = quoted(typed);
            ErrorKind::BadRequest.with(format!("{typed} is no number of {}: {fault}", quoted(name)))
        };
        let reading = numbering.read(typed).map_err(bad)?;
        if let Some(generator) = generator {
            let local = numbering.local(generator.setup.layout.time_of(reading.counter));
            if numbering.text(reading.counter, local) != reading.text {
                return Err(bad("its date is not that of its ID".into()));
            }
        }
        let period = numbering.style.reset.zip(reading.period);
        Ok(Parsed {
            tag: name.into(),
            text: reading.text,
            key: numbering.has_key().then_some(reading.key),
            counter: reading.counter.to_string(),
            period: period.map(|(reset, period)| reset.show(period)),
        })
    }
}

/// What a tag would give at this time. It needs no store.
pub(crate) fn preview(spec: &TagSpec, setups: &Setups, now_ms: i64) -> Result<Preview> {
    let bad = |fault: String| ErrorKind::BadRequest.with(fault);
    spec.check().map_err(bad)?;
    let numbering = Numbering::new(&spec.style, Key::derive(&random_token(), "")).map_err(bad)?;
    let ids: Vec<_> = if spec.mode == Mode::Snowflake {
        let layout = spec.layout.as_deref().unwrap_or(DEFAULT_LAYOUT);
        let layout = &setups.get(layout)?.layout;
        let tick = layout.tick_at(now_ms).unwrap_or(0).min(layout.end_tick - 1);
        let id = layout.compose(tick, layout.workers() - 1, 0);
        spec.check_fits(id).map_err(bad)?;
        vec![id]
    } else {
        let all = spec.start.unwrap_or(1)..=spec.limit_or_default();
        all.take(EXAMPLES).collect()
    };
    let print = |id| numbering.text_for(EXAMPLE_KEY, id, numbering.local(now_ms));
    Ok(Preview {
        examples: ids.into_iter().map(print).collect(),
        limit: (spec.mode != Mode::Snowflake).then(|| spec.limit_or_default().to_string()),
    })
}
