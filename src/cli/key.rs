//! `idmint key`.

use std::path::{Path, PathBuf};

use hyper::Method;
use jiff::civil::Date;
use serde_json::json;

use super::backend::{Backend, ServerFlags, path_of};
use super::output;
use super::remote::Remote;
use crate::admin::{Imported, KeyPage};
use crate::ledger::{KeyState, Raise, date_in};
use crate::machine::own_actor;
use crate::role::IfMissing;
use crate::service::raises_in;
use crate::text::{self, path_segment, quoted};
use crate::{Config, ErrorKind, Result};

const KEYS_PER_PAGE: u32 = 500;
/// With the longest keys, this many rows fit a request's body.
const ROWS_PER_REQUEST: usize = 900;

#[derive(clap::Args)]
pub(super) struct KeyCommand {
    #[command(flatten)]
    server: ServerFlags,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    key: Key,
}

#[derive(clap::Subcommand)]
enum Key {
    /// List the keys that have been used, with a row for each period
    List {
        /// An exact sequence
        tag: String,
    },
    /// Show where a key stands; consumes nothing
    Show(OneKey),
    /// Raise a key, so that it gives nothing below this value; never lowers it
    Advance {
        #[command(flatten)]
        key: OneKey,
        /// The least value to give from now on
        #[arg(value_name = "VALUE", value_parser = clap::value_parser!(i64).range(1..))]
        to: i64,
    },
    /// Let keys go on after their last numbers, from a CSV file with the columns key, last and date
    Import {
        /// An exact sequence
        tag: String,
        /// The date may be left out, and so may the header
        file: PathBuf,
        /// Check the file, count what would change, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
}

#[derive(clap::Args)]
struct OneKey {
    /// An exact sequence
    tag: String,
    /// The key, or '' for a tag whose format shows none
    key: String,
    /// Any day of the period [default: today]
    #[arg(long, value_name = "YYYY-MM-DD", value_parser = date_in)]
    date: Option<Date>,
}

impl KeyCommand {
    pub async fn run(self, config: Config) -> Result<()> {
        let run = async |backend: &Backend<'_>| {
            let state = match &self.key {
                Key::Import { tag, file, dry_run } => {
                    let imported = import(backend, tag, file, *dry_run).await?;
                    let verb = if *dry_run { "would raise" } else { "raised" };
                    backend.say_changed(format_args!(
                        "{verb} {} of {} keys",
                        imported.raised, imported.rows
                    ));
                    return if self.json {
                        output::json(&imported)
                    } else {
                        Ok(())
                    };
                }
                Key::List { tag } => {
                    let keys = list(backend, tag).await?;
                    return if self.json {
                        output::json(&json!({ "keys": keys }))
                    } else {
                        table(keys)
                    };
                }
                Key::Show(key) => key.show(backend).await?,
                Key::Advance { key, to } => key.advance(backend, *to).await?,
            };
            if self.json {
                output::json(&state)
            } else {
                table(vec![state])
            }
        };
        self.server
            .with_backend(config, IfMissing::Refuse, run)
            .await
    }
}

fn table(keys: Vec<KeyState>) -> Result<()> {
    let row =
        |it: KeyState| [Some(it.key), it.period, it.last, it.next].map(Option::unwrap_or_default);
    output::table(["KEY", "PERIOD", "LAST", "NEXT"], keys.into_iter().map(row))
}

impl OneKey {
    /// The route of this key.
    fn path(&self) -> String {
        let date = self
            .date
            .map(|date| format!("&date={date}"))
            .unwrap_or_default();
        format!(
            "{}/key?key={}{date}",
            path_of(&self.tag),
            path_segment(&self.key)
        )
    }

    async fn show(&self, backend: &Backend<'_>) -> Result<KeyState> {
        match backend {
            Backend::Store(node) => node.admin.read_key(&self.tag, &self.key, self.date).await,
            Backend::Server(remote) => remote.get(&self.path()).await,
        }
    }

    async fn advance(&self, backend: &Backend<'_>, to: i64) -> Result<KeyState> {
        let state = match backend {
            Backend::Store(node) => {
                let raise = Raise {
                    key: self.key.clone(),
                    to,
                    date: self.date,
                };
                node.admin
                    .advance_key(&self.tag, raise, own_actor())
                    .await?
            }
            Backend::Server(remote) => {
                remote
                    .call(Method::POST, &self.path(), Some(json!({ "to": to })))
                    .await?
            }
        };
        backend.say_changed(format_args!(
            "advanced the key {} of {}",
            quoted(&self.key),
            quoted(&self.tag)
        ));
        Ok(state)
    }
}

async fn list(backend: &Backend<'_>, tag: &str) -> Result<Vec<KeyState>> {
    let mut keys = Vec::new();
    let mut next = Some(String::new());
    while let Some(cursor) = next {
        let page: KeyPage = match backend {
            Backend::Store(node) => node.admin.list_keys(tag, &cursor, KEYS_PER_PAGE).await?,
            Backend::Server(remote) => {
                remote
                    .get(&format!(
                        "{}/keys?limit={KEYS_PER_PAGE}&cursor={cursor}",
                        path_of(tag)
                    ))
                    .await?
            }
        };
        keys.extend(page.keys);
        next = page.next;
    }
    Ok(keys)
}

async fn import(backend: &Backend<'_>, tag: &str, file: &Path, dry_run: bool) -> Result<Imported> {
    let bytes = text::read_bytes(file).map_err(|fault| ErrorKind::BadRequest.with(fault))?;
    let raises = raises_in(&bytes)
        .map_err(|error| error.kind().with(format!("{}: {error}", file.display())))?;
    match backend {
        Backend::Store(node) => {
            node.admin
                .import_keys(tag, raises, dry_run, own_actor())
                .await
        }
        Backend::Server(remote) => {
            let checked = upload(remote, tag, &raises, true).await?;
            if dry_run {
                Ok(checked)
            } else {
                upload(remote, tag, &raises, false).await
            }
        }
    }
}

/// Sends the raises in as many requests as it takes. The rows of one key stay together.
async fn upload(remote: &Remote, tag: &str, raises: &[Raise], dry_run: bool) -> Result<Imported> {
    let mut sorted: Vec<_> = raises.iter().collect();
    sorted.sort_by_key(|raise| &raise.key);
    let path = format!("{}/keys?dry_run={dry_run}", path_of(tag));
    let mut total = Imported::default();
    let mut rest = &sorted[..];
    while !rest.is_empty() {
        let mut count = rest.len().min(ROWS_PER_REQUEST);
        if let Some(next) = rest.get(count) {
            count = Some(rest.partition_point(|raise| raise.key < next.key))
                .filter(|&count| count > 0)
                .unwrap_or(count);
        }
        let mut file = csv::Writer::from_writer(b"key,last,date\n".to_vec());
        for Raise { key, to, date } in rest.split_off(..count).unwrap_or_default() {
            let date = date.map(|date| date.to_string()).unwrap_or_default();
            file.write_record([key, &(to - 1).to_string(), &date])
                .expect("a vector takes any bytes");
        }
        let file = file.into_inner().expect("a vector takes any bytes");
        let imported: Imported = remote.send(Method::POST, &path, file).await?;
        total.rows += imported.rows;
        total.raised += imported.raised;
    }
    Ok(total)
}
