//! The commands of `driver`, for the Rust client.

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use idmint::Result;
use idmint::client::Client;

#[derive(Default)]
pub struct RustDriver(Option<Client>);

impl RustDriver {
    pub fn reply(&mut self, command: &str) -> String {
        match self.run(&command.split('\t').collect::<Vec<_>>()) {
            Ok(values) => [vec!["ok".into()], values].concat().join("\t"),
            Err(error) => {
                let (code, is_transient) = (error.kind().code(), error.kind().is_transient());
                let wait = error.retry_after().unwrap_or_default().as_millis();
                format!("error\t{code}\t{is_transient}\t{wait}\t{error}")
            }
        }
    }

    fn run(&mut self, command: &[&str]) -> Result<Vec<String>> {
        match command {
            ["open", settings @ ..] => self.0 = Some(open(settings)?),
            ["close"] => self.0 = None,
            _ => return call(self.0.as_ref().unwrap(), command),
        }
        Ok(Vec::new())
    }
}

fn given(field: &str) -> Option<&str> {
    Some(field).filter(|field| !field.is_empty())
}

fn count(field: &str) -> usize {
    field.parse().unwrap()
}

fn open(settings: &[&str]) -> Result<Client> {
    let &[urls, token, tls_ca, step, window, timeout, node_timeout] = settings else {
        panic!("{settings:?}");
    };
    let time = |field| Duration::from_millis(count(field) as u64);
    let mut builder = Client::builder(urls.split_terminator(','))
        .step(count(step) as u64)
        .buffer_window(time(window))
        .timeout(time(timeout))
        .node_timeout(time(node_timeout));
    if let Some(token) = given(token) {
        builder = builder.token(token);
    }
    if let Some(tls_ca) = given(tls_ca) {
        builder = builder.tls_ca(tls_ca);
    }
    builder.build()
}

fn call(client: &Client, command: &[&str]) -> Result<Vec<String>> {
    let ids = match *command {
        ["next", tag, times] => {
            let mut handle = client.handle(tag);
            (0..count(times)).map(|_| handle.next_blocking()).collect()
        }
        ["batch", tag, size] => client.handle(tag).batch_blocking(count(size)),
        ["snowflake", tag] => client.snowflake_blocking(given(tag)).map(|id| vec![id]),
        ["snowflakes", tag, size] => client.snowflakes_blocking(given(tag), count(size)),
        ["sequence", tag, key] => client.sequence_blocking(tag, key).map(|id| vec![id]),
        ["race", tag, threads, turns] => Ok(race(client, tag, count(threads), count(turns))),
        ["text", tag] => return Ok(vec![client.next_text_blocking(tag)?]),
        ["texts", tag, size] => return client.batch_text_blocking(tag, count(size)),
        ["number", tag, key, idempotency_key, date] => {
            let mut request = client.number(tag, key);
            if let Some(key) = given(idempotency_key) {
                request = request.idempotency_key(key);
            }
            if let Some(date) = given(date) {
                request = request.date(date);
            }
            return Ok(vec![request.send_blocking()?]);
        }
        _ => panic!("{command:?}"),
    };
    Ok(ids?.iter().map(i64::to_string).collect())
}

fn race(client: &Client, tag: &str, threads: usize, turns: usize) -> Vec<i64> {
    let highest = AtomicI64::new(0);
    let run = || {
        let (mut handle, mut ids) = (client.handle(tag), Vec::new());
        for call in 0..10 * turns {
            let before = highest.load(SeqCst);
            let taken = match call % 10 {
                0 => handle.batch_blocking(3).unwrap(),
                _ => vec![handle.next_blocking().unwrap()],
            };
            highest.fetch_max(taken[taken.len() - 1], SeqCst);
            ids.extend(taken.iter().map(|&id| if id > before { id } else { -id }));
        }
        ids
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..threads).map(|_| scope.spawn(run)).collect();
        threads
            .into_iter()
            .flat_map(|it| it.join().unwrap())
            .collect()
    })
}
