//! A faulty HTTP proxy in front of one node.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::thread::{sleep, spawn};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Http;

/// What a gateway does with a request.
#[derive(Debug, Clone, Default)]
pub enum Fault {
    #[default]
    None,
    /// Closes the connection.
    Dead,
    /// Says nothing.
    Frozen,
    /// Begins its answer with these bytes, and then adds one every 50 ms, for ever.
    Drips(&'static str),
    /// Answers with these bytes, and does not ask the node.
    Answers(String),
    /// Asks the node, and then closes the connection.
    LosesAnswer,
    /// Asks the node, and closes the connection two bytes before the end of its answer.
    CutsAnswer { tells_length: bool },
    /// Sends these bytes before the node's answer.
    Prefixes(&'static str),
    /// Sends this interim answer first, and drops `Idmint-Echo`, which would hide a client's mistake.
    Interim(&'static str),
    /// Gives the node's latest answer again.
    Replays,
    /// Passes no header to the node, and keeps its answer for each URL.
    Caches,
}

impl Fault {
    /// An answer of the gateway's own. Each of `headers` ends in CRLF.
    pub fn status(status: u16, headers: &str, body: &str) -> Self {
        let length = body.len();
        Self::Answers(format!(
            "HTTP/1.1 {status} Fault\r\n{headers}content-length: {length}\r\n\r\n{body}"
        ))
    }
}

#[derive(Debug, Clone)]
pub struct Request {
    pub at: Instant,
    pub method: String,
    pub path: String,
    pub idempotency_key: Option<String>,
}

#[derive(Default)]
struct State {
    fault: Fault,
    /// The fault for the next request alone.
    once: Option<Fault>,
    requests: Vec<Request>,
    answers: usize,
    latest_answer: Vec<u8>,
    cache: HashMap<String, Vec<u8>>,
    accepted: usize,
    open: usize,
    drips: usize,
    is_dropped: bool,
}

pub struct Gateway {
    address: String,
    state: Arc<Mutex<State>>,
}

impl Gateway {
    pub fn to(node: &Http) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let gateway = Self {
            address: listener.local_addr().unwrap().to_string(),
            state: Arc::default(),
        };
        let (node, state) = (node.fresh(), gateway.state.clone());
        spawn(move || {
            for client in listener.incoming().flatten() {
                if state.lock().is_dropped {
                    return;
                }
                state.lock().accepted += 1;
                state.lock().open += 1;
                let (node, state) = (node.clone(), state.clone());
                spawn(move || {
                    let _ = serve(&client, &node, &state);
                    state.lock().open -= 1;
                });
            }
        });
        gateway
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn set(&self, fault: Fault) {
        self.state.lock().fault = fault;
    }

    pub fn once(&self, fault: Fault) {
        self.state.lock().once = Some(fault);
    }

    pub fn requests(&self) -> Vec<Request> {
        self.state.lock().requests.clone()
    }

    /// How many of the node's successes have been passed on whole.
    pub fn answers(&self) -> usize {
        self.state.lock().answers
    }

    /// Whether a client is still listening to [`Fault::Drips`].
    pub fn is_dripping(&self) -> bool {
        self.state.lock().drips > 0
    }

    pub fn accepted_connections(&self) -> usize {
        self.state.lock().accepted
    }

    pub fn open_connections(&self) -> usize {
        self.state.lock().open
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        self.state.lock().is_dropped = true;
        let _ = TcpStream::connect(&self.address);
    }
}

/// Serves one connection, whose requests have no bodies.
fn serve(mut client: &TcpStream, node: &Http, state: &Mutex<State>) -> io::Result<()> {
    client.set_nodelay(true)?;
    let mut lines = BufReader::new(client).lines().map_while(Result::ok);
    while let Some(first_line) = lines.next() {
        let head: Vec<_> = lines.by_ref().take_while(|line| !line.is_empty()).collect();
        let headers: Vec<_> = head
            .iter()
            .filter_map(|line| line.split_once(": "))
            .collect();
        let header = |name| headers.iter().find(|it| it.0.eq_ignore_ascii_case(name));
        let mut words = first_line.split(' ').map(String::from);
        let request = Request {
            at: Instant::now(),
            method: words.next().unwrap(),
            path: words.next().unwrap(),
            idempotency_key: header("idempotency-key").map(|it| it.1.into()),
        };
        let fault = {
            let mut state = state.lock();
            state.requests.push(request.clone());
            state.once.take().unwrap_or(state.fault.clone())
        };
        let passes_echo = !matches!(fault, Fault::Interim(_));
        let forward = |tells_length| {
            let passed = ["accept", "authorization", "idempotency-key"].map(header);
            let echo = header("idmint-echo").filter(|_| passes_echo);
            let passed: Vec<_> = passed
                .into_iter()
                .chain([echo])
                .flatten()
                .copied()
                .collect();
            answer_of(node, &request, &passed, tells_length)
        };
        match fault {
            Fault::None => {
                let answer = forward(true)?;
                state.lock().answers += usize::from(answer.starts_with(b"HTTP/1.1 200"));
                state.lock().latest_answer.clone_from(&answer);
                client.write_all(&answer)?;
            }
            Fault::Prefixes(prefix) | Fault::Interim(prefix) => {
                client.write_all(prefix.as_bytes())?;
                // Long enough for a client that stops here to send its next request.
                sleep(Duration::from_millis(50));
                client.write_all(&forward(true)?)?;
            }
            Fault::Replays => {
                let answer = state.lock().latest_answer.clone();
                client.write_all(&answer)?;
            }
            Fault::Caches => {
                let fresh = answer_of(node, &request, &[], true)?;
                let mut state = state.lock();
                client.write_all(state.cache.entry(request.path).or_insert(fresh))?;
            }
            Fault::Dead => break,
            Fault::Frozen => {}
            Fault::Drips(start) => {
                state.lock().drips += 1;
                let mut bytes = start.as_bytes();
                while client.write_all(bytes).is_ok() && !state.lock().is_dropped {
                    sleep(Duration::from_millis(50));
                    bytes = b"1";
                }
                state.lock().drips -= 1;
            }
            Fault::Answers(answer) => client.write_all(answer.as_bytes())?,
            Fault::LosesAnswer => return forward(true).map(drop),
            Fault::CutsAnswer { tells_length } => {
                let answer = forward(tells_length)?;
                return client.write_all(&answer[..answer.len() - 2]);
            }
        }
    }
    Ok(())
}

fn answer_of(
    node: &Http,
    request: &Request,
    headers: &[(&str, &str)],
    tells_length: bool,
) -> io::Result<Vec<u8>> {
    let answer = node.try_send(&request.method, &request.path, headers, b"");
    let answer = answer.map_err(io::Error::other)?;
    let mut bytes = format!("HTTP/1.1 {} Passed\r\n", answer.status).into_bytes();
    for (name, value) in &answer.headers {
        if name != "content-length" && name != "transfer-encoding" {
            bytes.extend([name.as_ref(), b": ".as_slice(), value.as_bytes(), b"\r\n"].concat());
        }
    }
    if tells_length {
        write!(bytes, "content-length: {}\r\n", answer.body.len())?;
    }
    write!(bytes, "\r\n{}", answer.body)?;
    Ok(bytes)
}
