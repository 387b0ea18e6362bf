//! A running `clreplay view`, and the questions that its page asks it.

use crate::{Run, Running};
use serde_json::Value;
use std::time::{Duration, Instant};
use ureq::http::Request;

/// How long a test waits for the viewer or the browser to show something.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(150);

/// Sends a request to a server of the test's own, and gives the status and the body.
#[track_caller]
pub(crate) fn send(method: &str, url: &str, headers: &[(&str, &str)], body: &str) -> (u16, Vec<u8>) {
    let config = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).max_redirects(0);
    let agent = config.timeout_global(Some(TIMEOUT)).build().new_agent();
    let request =
        headers.iter().fold(Request::builder().method(method).uri(url), |it, (name, value)| it.header(*name, *value));
    let sent = match method {
        "POST" => agent.run(request.body(body).expect("the request is valid")),
        _ => agent.run(request.body(()).expect("the request is valid")),
    };
    let mut response = sent.unwrap_or_else(|error| panic!("{method} {url}: {error}"));
    let body = response.body_mut().with_config().limit(u64::MAX).read_to_vec();
    (response.status().as_u16(), body.unwrap_or_else(|error| panic!("{method} {url}: {error}")))
}

/// Asks again and again until there is an answer.
#[track_caller]
pub(crate) fn poll<T>(mut ask: impl FnMut() -> Result<T, String>) -> T {
    let started = Instant::now();
    loop {
        match ask() {
            Ok(answer) => return answer,
            Err(instead) => assert!(started.elapsed() < TIMEOUT, "timed out: {instead}"),
        }
        std::thread::sleep(Duration::from_millis(25));
    }
}

/// The server. Dropping it stops it as Ctrl-C does, so that it deletes its files.
pub struct Viewer {
    running: Option<Running>,
    /// The page's address, with its token and a slash at the end.
    pub address: String,
}

impl Viewer {
    /// Starts a `clreplay view` command.
    #[track_caller]
    pub fn start(command: Run) -> Self {
        let mut running = command.arg("--no-open").spawn();
        let address = running.wait_for("Ctrl-C").lines().next().expect("the first line is the address").to_owned();
        Self { running: Some(running), address }
    }

    /// The id of its process.
    pub fn id(&self) -> u32 {
        self.running.as_ref().expect("it runs until it is dropped").id()
    }

    /// Any request, to a path that follows the token.
    #[track_caller]
    pub fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &str) -> (u16, Vec<u8>) {
        send(method, &format!("{}{path}", self.address), headers, body)
    }

    /// The bytes that a route answers with. `route` has its parameters.
    #[track_caller]
    pub fn bytes(&self, route: &str) -> Vec<u8> {
        let (status, body) = self.send("GET", &format!("api/{route}"), &[], "");
        assert!(status == 200, "{route}: {status} {}", String::from_utf8_lossy(&body));
        body
    }

    /// The same, as JSON.
    #[track_caller]
    pub fn get(&self, route: &str) -> Value {
        serde_json::from_slice(&self.bytes(route)).expect("the answer is JSON")
    }

    /// Why a route refuses.
    #[track_caller]
    pub fn refusal(&self, route: &str) -> String {
        let (status, body) = self.send("GET", &format!("api/{route}"), &[], "");
        assert!(status == 400, "{route}: {status} {}", String::from_utf8_lossy(&body));
        let answer: Value = serde_json::from_slice(&body).expect("the answer is JSON");
        answer["error"].as_str().expect("it has a message").into()
    }

    /// Asks a route until one field of its answer has a value.
    #[track_caller]
    pub fn get_once(&self, route: &str, field: &str, is_ready: impl Fn(&Value) -> bool) -> Value {
        poll(|| Some(self.get(route)).filter(|answer| is_ready(&answer[field])).ok_or(format!("{route}: {field}")))
    }

    /// Its status, once it has read all of the trace.
    #[track_caller]
    pub fn status(&self) -> Value {
        self.get_once("status", "is_checked", |it| it == true)
    }

    /// Posts to a route.
    #[track_caller]
    pub fn post(&self, route: &str, body: Value) -> Value {
        let (status, answer) = self.send("POST", &format!("api/{route}"), &[], &body.to_string());
        assert!(status == 200, "{route}: {status} {}", String::from_utf8_lossy(&answer));
        serde_json::from_slice(&answer).expect("the answer is JSON")
    }

    /// Starts a job, and gives it once it has ended.
    #[track_caller]
    pub fn job(&self, request: Value) -> Value {
        self.get_once(&format!("job?id={}", self.post("job", request)["id"]), "state", |state| state != "running")
    }
}

impl Drop for Viewer {
    fn drop(&mut self) {
        if let Some(running) = self.running.take().filter(|_| !std::thread::panicking()) {
            running.interrupt();
            running.wait();
        }
    }
}
