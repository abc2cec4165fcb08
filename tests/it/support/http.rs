//! An HTTP client of one address.

use std::time::Duration;

use serde_json::Value;
use ureq::http::{HeaderMap, Request};

pub const ADMIN_TOKEN: &str = "admin-secret";

#[derive(Clone)]
pub struct Http {
    pub url: String,
    agent: ureq::Agent,
    /// The `Authorization` header of each request.
    bearer: Option<String>,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: String,
}

impl Http {
    pub fn new(address: &str) -> Self {
        let config = ureq::Agent::config_builder()
            .http_status_as_error(false)
            .proxy(None)
            .timeout_global(Some(Duration::from_secs(60)));
        Self {
            url: format!("http://{address}"),
            agent: config.build().into(),
            bearer: None,
        }
    }

    /// The same address, with this token in every request.
    pub fn with_token(&self, secret: &str) -> Self {
        Self {
            bearer: Some(format!("Bearer {secret}")),
            ..self.clone()
        }
    }

    /// The same address, on connections of its own.
    pub fn fresh(&self) -> Self {
        Self::new(self.address())
    }

    pub fn address(&self) -> &str {
        &self.url["http://".len()..]
    }

    pub fn try_send(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &[u8],
    ) -> Result<Answer, ureq::Error> {
        let mut request = Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.url));
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        if let Some(bearer) = &self.bearer {
            request = request.header("authorization", bearer);
        }
        let response = match method {
            "POST" | "PUT" | "PATCH" => self.agent.run(request.body(body)?),
            _ => self.agent.run(request.body(())?),
        };
        let (head, mut body) = response?.into_parts();
        Ok(Answer {
            status: head.status.as_u16(),
            headers: head.headers,
            body: body.with_config().limit(1 << 28).read_to_string()?,
        })
    }

    #[track_caller]
    pub fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &[u8]) -> Answer {
        self.try_send(method, path, headers, body).unwrap()
    }

    pub fn try_get(&self, path: &str) -> Result<Answer, ureq::Error> {
        self.try_send("GET", path, &[], b"")
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Answer {
        self.try_get(path).unwrap()
    }

    #[track_caller]
    pub fn id(&self, path: &str) -> i64 {
        self.get(path).ids()[0]
    }

    /// The first ID that the route gives, once it gives one.
    #[track_caller]
    pub fn eventual_id(&self, path: &str) -> i64 {
        let answer = || Some(self.get(path)).filter(|answer| answer.status == 200);
        super::eventually(path, answer).ids()[0]
    }

    /// The first answer of the route that has this status.
    #[track_caller]
    pub fn eventual_answer(&self, path: &str, status: u16) -> Answer {
        super::eventually(path, || {
            Some(self.get(path)).filter(|answer| answer.status == status)
        })
    }

    #[track_caller]
    pub fn admin_raw(&self, method: &str, path: &str, body: &[u8]) -> Answer {
        let with_default = self.with_token(ADMIN_TOKEN);
        let caller = self.bearer.as_ref().map_or(&with_default, |_| self);
        caller.send(method, &format!("/admin{path}"), &[], body)
    }

    #[track_caller]
    pub fn admin(&self, method: &str, path: &str, body: Value) -> Answer {
        self.admin_raw(method, path, body.to_string().as_bytes())
    }

    #[track_caller]
    pub fn admin_get(&self, path: &str) -> Value {
        self.admin_raw("GET", path, b"").expect(200).json()
    }

    #[track_caller]
    pub fn register(&self, tag: Value) -> Value {
        self.admin("POST", "/tags", tag).expect(201).json()
    }

    #[track_caller]
    pub fn retire(&self, tag: &str) {
        self.admin_raw("DELETE", &format!("/tags/{tag}"), b"")
            .expect(204);
    }

    /// The value of one series of `/metrics`, written as it is there but for its prefix.
    #[track_caller]
    pub fn metric(&self, series: &str) -> Option<f64> {
        let (text, start) = (
            self.get("/metrics").expect(200).body.clone(),
            format!("idmint_{series} "),
        );
        let line = text.lines().find_map(|line| line.strip_prefix(&start));
        line.map(|value| value.parse().unwrap())
    }

    /// A metric of the only lane that is 0 or 1.
    #[track_caller]
    pub fn flag(&self, name: &str) -> u8 {
        self.metric(&format!("{name}{{lane=\"0\"}}")).unwrap() as u8
    }

    pub fn store_is_up(&self) -> bool {
        self.admin_get("/status")["store"]["up"] == true
    }
}

impl Answer {
    #[track_caller]
    pub fn expect(&self, status: u16) -> &Self {
        assert_eq!(self.status, status, "{}", self.body);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).expect(&self.body)
    }

    #[track_caller]
    pub fn lines(&self) -> Vec<String> {
        self.expect(200).body.lines().map(String::from).collect()
    }

    #[track_caller]
    pub fn ids(&self) -> Vec<i64> {
        self.expect(200)
            .body
            .lines()
            .map(|line| line.parse().unwrap())
            .collect()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    /// Checks that this is a problem with this status and code, whose detail has these words.
    #[track_caller]
    pub fn problem(&self, status: u16, code: &str, words: &str) {
        let problem = self.expect(status).json();
        assert_eq!(
            self.header("content-type"),
            Some("application/problem+json")
        );
        assert_eq!(
            self.header("retry-after").is_some(),
            matches!(status, 429 | 503)
        );
        assert_eq!(problem["code"], code, "{problem}");
        assert!(
            problem["detail"].as_str().unwrap().contains(words),
            "{problem}"
        );
    }
}
