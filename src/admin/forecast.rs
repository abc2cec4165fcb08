//! When a tag runs out, from how fast its stored counter has been rising.
//!
//! The counter rises with every reservation of every node, used or wasted, and also with Leaf's. The
//! store keeps a few earlier values of it, which any node adds to.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Admin, View, views};
use crate::counter::present_values;
use crate::lane::Lane;
use crate::number::Period;
use crate::store::{Sample, Share, StoreResult};
use crate::tag::Definition;
use crate::text;

const DAY_MS: i64 = 24 * 3_600_000;
/// With these two, a rate covers the last 7 to 14 days, and so at least one whole week.
const SAMPLE_EVERY_MS: i64 = DAY_MS * 7 / 2;
const KEEP_SAMPLES_MS: i64 = DAY_MS * 11;
const SHORTEST_SPAN_MS: i64 = 1_000;
/// A tag with this many IDs left would last 3,000 years at a million a second.
const OUT_OF_REACH: i64 = 100_000_000_000_000_000;
/// A node reads this many tags at a time, with this pause between, however many it has.
const TAGS_PER_READ: usize = 500;
const PAUSE: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
pub(crate) struct Forecast {
    /// The IDs that no node has reserved. With lanes, those of the lane that is furthest.
    pub ids_left: String,
    /// The share of the IDs up to the limit that is reserved, or was below the start.
    pub used: f64,
    /// Null until the counter has been watched for a moment.
    pub ids_per_day: Option<f64>,
    /// Null if the counter is not rising, or will start again or outlast the year 9999.
    pub runs_out: Option<String>,
    #[serde(skip)]
    pub runs_out_ms: Option<i64>,
}

impl Forecast {
    /// How much is used, in whole percent. It is 100 only if nothing is left.
    pub fn percent(&self) -> u8 {
        let most = if self.ids_left == "0" { 100 } else { 99 };
        ((self.used * 100.0).round() as u8).min(most)
    }
}

/// Where a tag's counter stands, in the lane that is furthest.
struct Standing<'a> {
    name: &'a str,
    tag: &'a Definition,
    period: Period,
    counter: i64,
    share: Share,
}

impl Standing<'_> {
    /// Whether the counter has got here from the sample by use. An advance is no use.
    fn follows(&self, sample: &Sample) -> bool {
        let floor = self.tag.floor.max(self.tag.floors().of(self.period));
        sample.period == self.period && (floor..=self.counter).contains(&sample.counter)
    }

    /// `samples` are the tag's own, oldest first.
    fn forecast(&self, samples: &[Sample], now_ms: i64) -> Forecast {
        let limit = self.tag.options.limit();
        let left = self.share.between(self.counter, limit).count;
        let is_old_enough = |sample: &&Sample| now_ms - sample.at_ms >= SHORTEST_SPAN_MS;
        let oldest = samples
            .iter()
            .find(|it| self.follows(it))
            .filter(is_old_enough);
        let per_ms = oldest.map(|oldest| {
            let ids = (self.counter - oldest.counter) as f64 / self.share.stride as f64;
            ids / (now_ms - oldest.at_ms) as f64
        });
        let lasts_ms = match per_ms {
            _ if left == 0 => Some(0),
            Some(per_ms) if per_ms > 0.0 => Some((left as f64 / per_ms) as i64),
            _ => None,
        };
        let runs_out_ms = lasts_ms.map(|lasts_ms| now_ms.saturating_add(lasts_ms));
        let runs_out_ms = runs_out_ms.filter(|&end_ms| period_at(self.tag, end_ms) == self.period);
        Forecast {
            ids_left: left.to_string(),
            used: self.tag.options.used(self.counter),
            ids_per_day: per_ms.map(|per_ms| (per_ms * DAY_MS as f64).round()),
            runs_out: runs_out_ms.and_then(text::rfc3339),
            runs_out_ms,
        }
    }

    /// The sample to add, if none of the tag's own `samples` is recent and still holds.
    fn due_sample(&self, samples: &[Sample], now_ms: i64) -> Option<Sample> {
        let is_recent = |it: &Sample| self.follows(it) && now_ms - it.at_ms < SAMPLE_EVERY_MS;
        (!samples.iter().any(is_recent)).then(|| Sample {
            tag: self.name.into(),
            at_ms: now_ms,
            period: self.period,
            counter: self.counter,
        })
    }
}

fn period_at(tag: &Definition, unix_ms: i64) -> Period {
    let numbering = tag.numbering.as_ref();
    numbering.map_or(0, |numbering| numbering.period_at(unix_ms))
}

/// Whether the tag has a counter, and a limit that it could ever reach.
fn can_run_out(view: &View) -> bool {
    let tag = view.definition.as_ref().filter(|tag| !tag.retired);
    let left = tag.zip(view.counter_value());
    left.is_some_and(|(tag, counter)| tag.options.limit() - counter < OUT_OF_REACH)
}

impl Admin {
    /// Gives a forecast to each of the tags that can run out. Returns the samples that are due.
    pub async fn forecast(&self, views: &mut [View]) -> StoreResult<Vec<Sample>> {
        let mut views: Vec<_> = views.iter_mut().filter(|view| can_run_out(view)).collect();
        let mut others: Vec<_> = self.lanes.usable().filter(|lane| !lane.is_first).collect();
        let mut due = Vec::new();
        for views in views.chunks_mut(TAGS_PER_READ) {
            let now_ms = self.clock.store_ms();
            let mut standings: Vec<_> = views
                .iter()
                .filter_map(|view| self.standing(view))
                .collect();
            for lane in std::mem::take(&mut others) {
                // A lane that does not answer is not asked again.
                if self.raise_to_lane(lane, &mut standings).await.is_ok() {
                    others.push(lane);
                }
            }
            let names: Vec<_> = standings.iter().map(|it| it.name).collect();
            let mut samples = HashMap::<String, Vec<Sample>>::new();
            for sample in self.store().samples(&names).await? {
                samples.entry(sample.tag.clone()).or_default().push(sample);
            }
            let mut forecasts = Vec::new();
            for standing in standings {
                let own = samples.remove(standing.name).unwrap_or_default();
                forecasts.push(standing.forecast(&own, now_ms));
                due.extend(standing.due_sample(&own, now_ms));
            }
            for (view, forecast) in views.iter_mut().zip(forecasts) {
                view.forecast = Some(forecast);
            }
        }
        Ok(due)
    }

    fn standing<'a>(&self, view: &'a View) -> Option<Standing<'a>> {
        let tag = view.definition.as_ref()?;
        Some(Standing {
            name: &view.name,
            tag,
            period: period_at(tag, self.clock.wall_ms()),
            counter: view.counter_value()?,
            share: self.lanes.first.share,
        })
    }

    async fn raise_to_lane(&self, lane: &Lane, standings: &mut [Standing<'_>]) -> StoreResult<()> {
        let store = lane.store_alone();
        let names: Vec<_> = standings.iter().map(|it| it.name).collect();
        let tags: Vec<_> = standings.iter().map(|it| (it.name, it.tag)).collect();
        let rows = store.find_tags(&names).await?;
        let counters: HashMap<_, _> = rows.iter().map(|row| (&*row.name, row.counter())).collect();
        let of_periods = present_values(store, &tags, self.clock.wall_ms()).await?;
        for (standing, of_period) in standings.iter_mut().zip(of_periods) {
            let own = counters.get(standing.name).copied();
            let counter = of_period.map(|(_, next)| next).or(own).unwrap_or(0);
            if counter > standing.counter {
                standing.counter = counter;
                standing.share = lane.share;
            }
        }
        Ok(())
    }

    /// Gives the tags their forecasts, remembers those, and stores the samples that are due.
    pub(super) async fn sample(&self, views: &mut [View]) -> StoreResult<()> {
        let due = self.forecast(views).await?;
        for view in views {
            let mut known = self.forecasts.lock();
            match &view.forecast {
                Some(forecast) => known.insert(view.name.as_str().into(), forecast.clone()),
                None => known.remove(&*view.name),
            };
        }
        if due.is_empty() {
            return Ok(());
        }
        let keep_from_ms = self.clock.store_ms() - KEEP_SAMPLES_MS;
        self.store().insert_samples(&due, keep_from_ms).await
    }

    /// The task that keeps [`Self::forecasts`] up to date. It asks the store nothing while no tag can
    /// run out.
    pub async fn keep_forecasting(self: Arc<Self>) {
        let arrivals = self.catalog.watch();
        let mut watched: BTreeSet<_> = self.catalog.tags().map(|tag| tag.name.clone()).collect();
        loop {
            watched.append(&mut arrivals.lock());
            watched.retain(|name| self.is_worth_watching(name));
            self.forecasts
                .lock()
                .retain(|name, _| watched.contains(name));
            let names: Vec<_> = watched.iter().map(|name| &**name).collect();
            for names in names.chunks(TAGS_PER_READ) {
                if self.lanes.first.is_up()
                    && let Err(error) = self.sample_named(names).await
                {
                    tracing::debug!(%error, "cannot update the forecasts");
                }
                tokio::time::sleep(PAUSE).await;
            }
            if names.is_empty() {
                tokio::time::sleep(PAUSE).await;
            }
        }
    }

    fn is_worth_watching(&self, name: &str) -> bool {
        self.catalog.get(name).is_some_and(|tag| {
            tag.has_counter()
                && tag.limit() - tag.known_counter(self.clock.wall_ms()) < OUT_OF_REACH
        })
    }

    async fn sample_named(&self, names: &[&str]) -> StoreResult<()> {
        let store = self.lanes.first.store_alone();
        let rows = store.find_tags(names).await?;
        self.sample(&mut views(store, &rows, self.clock.wall_ms()).await?)
            .await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::Companion;
    use crate::tag::plain_companion;

    /// 2027-01-15, at 08:00 UTC.
    const NOW_MS: i64 = 1_800_000_000_000;

    /// For how many days the tag lasts, given samples by their ages in days.
    fn days_left(options: &str, floor: i64, stride: i64, samples: &[(f64, i64)]) -> Option<f64> {
        let companion = Companion {
            options: options.into(),
            floor,
            ..plain_companion()
        };
        let tag = Definition::of("a", Some(&companion)).unwrap();
        let standing = Standing {
            name: "a",
            tag: &tag,
            period: period_at(&tag, NOW_MS),
            counter: 601,
            share: Share { stride, offset: 0 },
        };
        let sample = |&(days, counter): &(f64, i64)| {
            let at_ms = NOW_MS - (days * DAY_MS as f64) as i64;
            Sample {
                tag: "a".into(),
                at_ms,
                period: period_at(&tag, at_ms),
                counter,
            }
        };
        let samples: Vec<_> = samples.iter().map(sample).collect();
        let end_ms = standing.forecast(&samples, NOW_MS).runs_out_ms?;
        Some((((end_ms - NOW_MS) as f64 / DAY_MS as f64) * 100.0).round() / 100.0)
    }

    #[test]
    fn a_forecast_goes_by_the_oldest_sample_that_only_use_has_followed() {
        const LIMITED: &str = r#"{"limit":1000}"#;
        const DAILY: &str = r#"{"format":"{date}{id:03}","reset":"day","timezone":"UTC"}"#;
        let samples = [(10.0, 101), (2.0, 581)];
        assert_eq!(days_left(LIMITED, 1, 1, &samples), Some(8.0));
        assert_eq!(days_left(LIMITED, 1, 2, &samples), Some(8.0));
        assert_eq!(days_left(LIMITED, 500, 1, &samples), Some(40.0));
        assert_eq!(days_left(LIMITED, 1, 1, &[(3.0, 900), (2.0, 601)]), None);
        assert_eq!(days_left(r#"{"limit":600}"#, 1, 1, &[]), Some(0.0));
        // Yesterday's sample does not count, and a counter that reaches midnight does not run out.
        assert_eq!(days_left(DAILY, 1, 1, &[(1.0, 1), (0.25, 202)]), Some(0.25));
        assert_eq!(days_left(DAILY, 1, 1, &[(0.25, 500)]), None);
    }
}
