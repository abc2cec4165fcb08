//! Headless Chromium, driven through WebDriver.

use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Http, Port, Process, find_program, until};

pub const BACKSPACE: &str = "\u{e003}";
pub const ENTER: &str = "\u{e007}";
pub const ESCAPE: &str = "\u{e00c}";
const TAB: &str = "\u{e004}";
const SHIFT: &str = "\u{e008}";

pub struct Browser {
    http: Http,
    session: String,
    // In the order of dropping: the driver ends before its port and its folder are given up.
    _driver: Process,
    _port: Port,
    _folder: TempDir,
}

impl Browser {
    /// A browser whose user reads this language and prefers this colour scheme.
    pub fn start(language: &str, scheme: &str) -> Self {
        let (port, folder) = (Port::new(), tempfile::tempdir().unwrap());
        let mut command = Command::new(find_program(&["chromedriver"]));
        command.arg(format!("--port={}", port.number));
        for name in ["TMPDIR", "XDG_CONFIG_HOME", "XDG_CACHE_HOME"] {
            command.env(name, folder.path());
        }
        let driver = Process::spawn(&mut command, &folder.path().join("log"));
        let http = Http::new(&port.address());
        until("chromedriver answers", || http.try_get("/status").is_ok());
        let mut browser = Self {
            http,
            session: "/session".into(),
            _driver: driver,
            _port: port,
            _folder: folder,
        };
        let session = browser.post("", capabilities(language));
        browser.session = format!("/session/{}", session["sessionId"].as_str().unwrap());
        let features = json!([{"name": "prefers-color-scheme", "value": scheme}]);
        browser.devtools("Emulation.setEmulatedMedia", json!({"features": features}));
        browser
    }

    #[track_caller]
    fn post(&self, path: &str, body: Value) -> Value {
        let (path, body) = (format!("{}{path}", self.session), body.to_string());
        let answer = self.http.send("POST", &path, &[], body.as_bytes());
        answer.expect(200).json()["value"].take()
    }

    pub fn open(&self, url: &str) {
        self.post("/url", json!({"url": url}));
    }

    pub fn reload(&self) {
        self.post("/refresh", json!({}));
    }

    /// Runs the body of a function in the page.
    #[track_caller]
    pub fn run(&self, script: &str) -> Value {
        self.post("/execute/sync", json!({"script": script, "args": []}))
    }

    /// The visible text of each visible element that the selector finds.
    #[track_caller]
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let texts = self.run(&format!(
            "return [...document.querySelectorAll({})]
                .filter(e => e.checkVisibility()).map(e => e.innerText ?? e.textContent)",
            json!(selector)
        ));
        serde_json::from_value(texts).unwrap()
    }

    #[track_caller]
    pub fn until_shown(&self, selector: &str, words: &str) {
        until(&format!("{selector} shows {words:?}"), || {
            self.texts(selector).iter().any(|text| text.contains(words))
        });
    }

    #[track_caller]
    pub fn until_gone(&self, selector: &str) {
        until(&format!("{selector} is gone"), || {
            self.texts(selector).is_empty()
        });
    }

    #[track_caller]
    pub fn is_focused(&self, selector: &str) -> bool {
        let selector = json!(selector);
        self.run(&format!(
            "return document.activeElement.matches({selector})"
        )) == true
    }

    /// Presses a key for each character.
    pub fn press(&self, keys: &str) {
        self.keyboard(keys.chars().flat_map(|key| stroke(&key.to_string())));
    }

    /// Presses Tab, or Shift and Tab, until the focus is on this element.
    #[track_caller]
    pub fn tab_to(&self, selector: &str) {
        self.until_shown(selector, "");
        let is_behind = format!(
            "const target = document.querySelector({});
             return !!(target.compareDocumentPosition(document.activeElement)
                 & Node.DOCUMENT_POSITION_FOLLOWING)",
            json!(selector)
        );
        let mut keys = stroke(TAB).to_vec();
        if self.run(&is_behind) == true {
            let [down, up] = stroke(SHIFT);
            keys = [vec![down], keys, vec![up]].concat();
        }
        for _ in 0..200 {
            if self.is_focused(selector) {
                return;
            }
            self.keyboard(keys.clone());
        }
        panic!("Tab does not reach {selector}");
    }

    /// Tabs to the element and presses these keys. Arriving in a text field selects its text.
    #[track_caller]
    pub fn type_in(&self, selector: &str, keys: &str) {
        self.tab_to(selector);
        self.press(keys);
    }

    /// Clicks the middle of the element. `count` is 2 for the second click of a double click.
    #[track_caller]
    pub fn click(&self, selector: &str, count: u8) {
        self.until_shown(selector, "");
        let middle = self.run(&format!(
            "const box = document.querySelector({}).getBoundingClientRect();
             return [box.x + box.width / 2, box.y + box.height / 2]",
            json!(selector)
        ));
        for kind in ["mousePressed", "mouseReleased"] {
            let event = json!({"type": kind, "x": middle[0], "y": middle[1], "button": "left", "clickCount": count});
            self.devtools("Input.dispatchMouseEvent", event);
        }
    }

    /// Chooses a file in a file input.
    pub fn choose_file(&self, selector: &str, file: &std::path::Path) {
        self.until_shown(selector, "");
        let element = self.post(
            "/element",
            json!({"using": "css selector", "value": selector}),
        );
        let id = element
            .as_object()
            .unwrap()
            .values()
            .next()
            .unwrap()
            .as_str()
            .unwrap();
        self.post(&format!("/element/{id}/value"), json!({"text": file}));
    }

    pub fn resize(&self, width: u32, height: u32) {
        let size =
            json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.devtools("Emulation.setDeviceMetricsOverride", size);
    }

    fn devtools(&self, command: &str, parameters: Value) {
        self.post(
            "/goog/cdp/execute",
            json!({"cmd": command, "params": parameters}),
        );
    }

    fn keyboard(&self, actions: impl IntoIterator<Item = Value>) {
        let actions: Vec<_> = actions.into_iter().collect();
        let keyboard = json!({"type": "key", "id": "keyboard", "actions": actions});
        self.post("/actions", json!({"actions": [keyboard]}));
    }

    /// Uncaught exceptions and breaches of the page's policy, since the last call.
    fn faults(&self) -> Vec<Value> {
        let log = self.post("/se/log", json!({"type": "browser"}));
        let entries = log.as_array().unwrap().iter();
        let faults = entries.filter(|e| e["level"] == "SEVERE" && e["source"] != "network");
        faults.cloned().collect()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let mut faults = Vec::new();
        if std::thread::panicking() {
            let script = json!({"script": "return document.body.innerText", "args": []});
            let (path, body) = (format!("{}/execute/sync", self.session), script.to_string());
            let page = self.http.try_send("POST", &path, &[], body.as_bytes());
            eprintln!("---- the page ----\n{:?}", page.map(|answer| answer.body));
        } else {
            faults = self.faults();
        }
        let _ = self.http.try_send("DELETE", &self.session, &[], b"");
        assert!(faults.is_empty(), "the page had errors: {faults:#?}");
    }
}

fn stroke(key: &str) -> [Value; 2] {
    ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key}))
}

fn capabilities(language: &str) -> Value {
    let accept = format!("--accept-lang={language}");
    let mut args = vec![
        "--headless",
        "--window-size=1280,900",
        "--disable-gpu",
        "--disable-dev-shm-usage",
        "--no-first-run",
        // Chromium exits when this pipe closes, so it cannot outlive a driver that is killed.
        "--remote-debugging-pipe",
        // It talks to loopback only.
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-quic",
        "--disable-sync",
        "--no-proxy-server",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        &accept,
    ];
    // Chromium refuses to start its sandbox as root.
    if rustix::process::geteuid().is_root() {
        args.push("--no-sandbox");
    }
    let binary = find_program(&["chromium", "chromium-browser", "google-chrome"]);
    json!({"capabilities": {"alwaysMatch": {
        "goog:chromeOptions": {"binary": binary, "args": args},
        "goog:loggingPrefs": {"browser": "SEVERE"},
    }}})
}
