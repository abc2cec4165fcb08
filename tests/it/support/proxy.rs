//! A faulty network in front of one loopback port.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};
use std::thread::{sleep, spawn};
use std::time::Duration;

pub struct Proxy {
    port: u16,
    faults: Arc<Faults>,
}

#[derive(Default)]
struct Faults {
    delay_ms: AtomicU64,
    silent: AtomicBool,
    refusing: AtomicBool,
    dropped: AtomicBool,
    requests: AtomicU64,
    /// The next request with these bytes is delivered, and its connection cut at the reply.
    lose_reply_to: Mutex<Option<String>>,
    connections: Mutex<Vec<TcpStream>>,
}

impl Proxy {
    pub fn to(target: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (port, faults) = (
            listener.local_addr().unwrap().port(),
            Arc::<Faults>::default(),
        );
        let shared = faults.clone();
        spawn(move || {
            for client in listener.incoming().flatten() {
                if shared.dropped.load(SeqCst) {
                    return;
                }
                if !shared.refusing.load(SeqCst)
                    && let Ok(server) = TcpStream::connect(("127.0.0.1", target))
                {
                    shared.join(client, server);
                }
            }
        });
        Self { port, faults }
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// Makes every reply late.
    pub fn delay(&self, milliseconds: u64) {
        self.faults.delay_ms.store(milliseconds, SeqCst);
    }

    /// Accepts connections and holds back every byte, until [`Self::heal`].
    pub fn silence(&self) {
        self.faults.silent.store(true, SeqCst);
    }

    /// Closes every connection, and each new one, until [`Self::heal`].
    pub fn cut(&self) {
        self.faults.refusing.store(true, SeqCst);
        for connection in self.faults.connections.lock().unwrap().drain(..) {
            let _ = connection.shutdown(Shutdown::Both);
        }
    }

    pub fn heal(&self) {
        self.faults.silent.store(false, SeqCst);
        self.faults.refusing.store(false, SeqCst);
    }

    pub fn lose_reply_to(&self, request: String) {
        *self.faults.lose_reply_to.lock().unwrap() = Some(request);
    }

    /// How many requests have passed, without those that begin and end a transaction.
    pub fn requests(&self) -> u64 {
        self.faults.requests.load(SeqCst)
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.faults.dropped.store(true, SeqCst);
        self.heal();
        self.cut();
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

impl Faults {
    fn join(self: &Arc<Self>, client: TcpStream, server: TcpStream) {
        let copy = |stream: &TcpStream| stream.try_clone().unwrap();
        self.connections.lock().unwrap().push(copy(&client));
        let doomed = Arc::new(AtomicBool::new(false));
        let (faults, doom) = (self.clone(), doomed.clone());
        self.pump(copy(&client), copy(&server), move |request| {
            let is_frame = request.ends_with(b"BEGIN") || request.ends_with(b"COMMIT");
            faults.requests.fetch_add(u64::from(!is_frame), SeqCst);
            let mut wanted = faults.lose_reply_to.lock().unwrap();
            if wanted
                .take_if(|words| String::from_utf8_lossy(request).contains(&**words))
                .is_some()
            {
                doom.store(true, SeqCst);
            }
            true
        });
        let faults = self.clone();
        self.pump(server, client, move |_| {
            sleep(Duration::from_millis(faults.delay_ms.load(SeqCst)));
            !doomed.load(SeqCst)
        });
    }

    fn pump(
        self: &Arc<Self>,
        mut from: TcpStream,
        mut to: TcpStream,
        pass: impl Fn(&[u8]) -> bool + Send + 'static,
    ) {
        let faults = self.clone();
        spawn(move || {
            let (_, mut bytes) = (to.set_nodelay(true), vec![0; 1 << 16]);
            while let Ok(length @ 1..) = from.read(&mut bytes) {
                while faults.silent.load(SeqCst) {
                    sleep(Duration::from_millis(5));
                }
                if !pass(&bytes[..length]) || to.write_all(&bytes[..length]).is_err() {
                    break;
                }
            }
            let _ = (to.shutdown(Shutdown::Both), from.shutdown(Shutdown::Both));
        });
    }
}
