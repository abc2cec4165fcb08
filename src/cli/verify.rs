//! `idmint verify`: loads running nodes, and checks what they give against their mode's promise.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Duration;

use futures_util::future::join_all;
use hdrhistogram::Histogram;
use hyper::HeaderMap;
use hyper::body::Bytes;
use hyper::header::AUTHORIZATION;
use indicatif::ProgressBar;
use tokio::time::{Instant, sleep, timeout};

use super::output;
use crate::config::bad_config;
use crate::text::path_segment;
use crate::transport::{self, Authorities, Transport};
use crate::{Config, ErrorKind, Result, value};

/// 160 MB. The run ends early when it has this many.
const MAX_IDS: usize = 20_000_000;
const KEYS: usize = 16;
const MAX_CAUSES: usize = 20;
const SHOWN_REPEATS: usize = 10;
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(20);
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub(super) struct Verify {
    #[command(flatten)]
    token: super::remote::TokenFlags,
    /// The nodes, such as http://10.0.0.5:8080. The IDs that they give are used up
    #[arg(value_name = "URL", required = true, value_parser = transport::base)]
    urls: Vec<String>,
    /// A tag of any mode
    #[arg(long, value_name = "NAME")]
    tag: String,
    /// How long to run
    #[arg(long, default_value = "10s", value_parser = duration)]
    duration: Duration,
    /// Connections to each URL
    #[arg(long, value_name = "N", default_value_t = 8, value_parser = clap::value_parser!(u16).range(1..=256))]
    connections: u16,
    /// The URLs lead to load balancers, so IDs need not rise on each
    #[arg(long)]
    balanced: bool,
}

fn duration(text: &str) -> Result<Duration, String> {
    value::duration(&text.into(), Duration::from_millis(10))
}

struct Audit {
    /// Every ID, by the key within which it must be unique.
    ids: [Vec<i64>; KEYS],
    /// The highest ID of any finished call, by key for a sequence and otherwise by URL.
    finished: Vec<i64>,
    /// Whether `ids` has the hashes of business numbers, which promise no order.
    is_hashed: bool,
    out_of_order: u64,
    fallbacks: u64,
    errors: BTreeMap<String, u64>,
    latency_us: Histogram<u64>,
}

struct Caller {
    transport: Transport,
    headers: HeaderMap,
}

impl Caller {
    async fn post(&self, url: String) -> transport::Verdict<(HeaderMap, Bytes)> {
        let answer = timeout(
            PATIENCE,
            self.transport.post(url, self.headers.clone(), Bytes::new()),
        );
        answer
            .await
            .map_err(|_| format!("no answer within {PATIENCE:?}"))?
    }

    /// Asks the first node that answers whether the tag is a sequence.
    async fn is_sequence(&self, urls: &[String], tag: &str) -> Result<bool> {
        let mut causes = Vec::new();
        for url in urls {
            match self
                .post(format!("{url}/routes/{}", path_segment(tag)))
                .await
            {
                Ok(Err(error)) if error.kind() == ErrorKind::WrongMode => return Ok(false),
                Ok(answer) => return answer.map(|_| true),
                Err(cause) => causes.push(format!("{url}: {cause}")),
            }
        }
        Err(ErrorKind::StoreUnavailable.with(format!("no node answered: {}", causes.join("; "))))
    }
}

impl Verify {
    /// Returns whether the promise held.
    pub async fn run(self, config: &Config) -> Result<bool> {
        let mut headers = HeaderMap::new();
        if let Some(token) = self
            .token
            .secret("api_token", config.server.api_token.as_ref())?
        {
            headers.insert(AUTHORIZATION, token);
        }
        let uses_tls = self.urls.iter().any(|url| url.starts_with("https"));
        let transport = Transport::new(&Authorities::new(
            config.server.tls_ca.as_deref(),
            uses_tls,
        )?);
        let caller = Caller { transport, headers };
        let is_sequence = caller.is_sequence(&self.urls, &self.tag).await?;
        let audit = RefCell::new(Audit {
            ids: Default::default(),
            finished: vec![0; KEYS.max(self.urls.len())],
            is_hashed: false,
            out_of_order: 0,
            fallbacks: 0,
            errors: BTreeMap::new(),
            latency_us: Histogram::new(3).map_err(|error| bad_config(error.to_string()))?,
        });
        let began = Instant::now();
        let bar = ProgressBar::new(self.duration.as_secs());
        let nodes = (0..self.urls.len())
            .cycle()
            .take(self.urls.len() * usize::from(self.connections));
        let load = async |node| {
            while began.elapsed() < self.duration
                && audit.borrow().latency_us.len() < MAX_IDS as u64
            {
                let key = is_sequence.then(|| fastrand::usize(..KEYS));
                if !self.call(&caller, node, key, &audit).await {
                    sleep(PAUSE_AFTER_ERROR).await;
                }
                bar.set_position(began.elapsed().as_secs());
            }
        };
        join_all(nodes.map(load)).await;
        bar.finish_and_clear();
        audit.into_inner().report(began.elapsed())
    }

    async fn call(
        &self,
        caller: &Caller,
        node: usize,
        key: Option<usize>,
        audit: &RefCell<Audit>,
    ) -> bool {
        let url = &self.urls[node];
        let tag = path_segment(&self.tag);
        let (path, order) = match key {
            Some(key) => (format!("{url}/sequence/{tag}/idmint-verify-{key}"), key),
            None => (format!("{url}/segment/{tag}"), node),
        };
        let before = audit.borrow().finished[order];
        let began = Instant::now();
        let answer = caller.post(path).await.and_then(|verdict| {
            let (headers, body) =
                verdict.map_err(|error| format!("{error} [{}]", error.kind().code()))?;
            let is_number = headers.contains_key(transport::NUMBERS);
            let id = if is_number {
                // Among 20 million, two share a hash once in 90,000 runs.
                BuildHasherDefault::<DefaultHasher>::new().hash_one(&body) as i64
            } else {
                transport::numbers(&body, 1).ok_or("the answer is not an ID")?[0]
            };
            Ok((id, headers.contains_key("idmint-fallback"), is_number))
        });
        let audit = &mut *audit.borrow_mut();
        let (id, is_fallback, is_number) = match answer {
            Ok(answer) => answer,
            Err(cause) => {
                let cause = if audit.errors.len() < MAX_CAUSES {
                    format!("{url}: {cause}")
                } else {
                    "others".into()
                };
                *audit.errors.entry(cause).or_default() += 1;
                return false;
            }
        };
        let _ = audit.latency_us.record(began.elapsed().as_micros() as u64);
        audit.ids[key.unwrap_or(0)].push(id);
        audit.fallbacks += u64::from(is_fallback);
        audit.is_hashed |= is_number;
        if !is_fallback && !is_number && (key.is_some() || !self.balanced) {
            audit.out_of_order += u64::from(id <= before);
            audit.finished[order] = audit.finished[order].max(id);
        }
        true
    }
}

impl Audit {
    fn report(mut self, took: Duration) -> Result<bool> {
        self.ids.iter_mut().for_each(|ids| ids.sort_unstable());
        let repeats = || {
            self.ids
                .iter()
                .flat_map(|ids| ids.windows(2))
                .filter(|pair| pair[0] == pair[1])
        };
        let count = self.latency_us.len();
        let repeated = repeats().count();
        let ms = |quantile| self.latency_us.value_at_quantile(quantile) as f64 / 1e3;
        let mut lines = vec![
            format!("ids           {count}"),
            format!("per second    {:.0}", count as f64 / took.as_secs_f64()),
            format!(
                "latency ms    p50 {:.2}, p99 {:.2}, p99.9 {:.2}, max {:.2}",
                ms(0.5),
                ms(0.99),
                ms(0.999),
                ms(1.0)
            ),
            format!("fallbacks     {}", self.fallbacks),
            format!("errors        {}", self.errors.values().sum::<u64>()),
        ];
        lines.extend(
            self.errors
                .iter()
                .map(|(cause, times)| format!("  {times} times {}", cause.escape_debug())),
        );
        lines.push(format!("out of order  {}", self.out_of_order));
        lines.push(format!("repeats       {repeated}"));
        lines.extend(
            repeats()
                .take(if self.is_hashed { 0 } else { SHOWN_REPEATS })
                .map(|pair| format!("  {}", pair[0])),
        );
        output::lines(lines)?;
        if count == 0 {
            return Err(
                ErrorKind::StoreUnavailable.with("no node gave an ID, so nothing was checked")
            );
        }
        Ok(repeated == 0 && self.out_of_order == 0)
    }
}
