//! Serves the routes and the page over HTTP, only to a browser on this machine that knows the token.

use crate::request::{Cancellation, Reply, Request, WriteFile};
use crate::viewer::{STACK_SIZE, ViewedTrace, Viewer};
use crate::{page, routes};
use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::{HeaderMap, HeaderName, Method, StatusCode, Uri, header};
use axum::response::{IntoResponse, Redirect, Response};
use std::io::{self, BufWriter, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use tokio::sync::mpsc;

/// The largest request, which is an edited source.
const MAX_BODY: usize = 64 << 20;

/// The page runs only its own scripts, can make no markup from a string, and reaches no other server.
const HEADERS: [(HeaderName, &str); 5] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "no-referrer"),
    (header::CACHE_CONTROL, "no-store"),
    (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
];

/// A viewer that has its port.
pub struct Server {
    listener: TcpListener,
    site: Site,
}

struct Site {
    viewer: Arc<Viewer>,
    port: u16,
    /// The first part of every path. A cookie would also go to every other port of this machine.
    token: String,
}

impl Server {
    /// Listens on a port of 127.0.0.1, or with 0 on any free one.
    pub fn bind(trace: ViewedTrace, port: u16) -> io::Result<Self> {
        let (listener, mut random) = (TcpListener::bind((Ipv4Addr::LOCALHOST, port))?, [0; 16]);
        getrandom::fill(&mut random)?;
        let (port, token) = (listener.local_addr()?.port(), format!("{:032x}", u128::from_le_bytes(random)));
        Ok(Self { listener, site: Site { viewer: Arc::new(Viewer::new(trace)?), port, token } })
    }

    /// The page's address, which holds the token.
    pub fn address(&self) -> String {
        format!("http://127.0.0.1:{}/{}/", self.site.port, self.site.token)
    }

    /// Serves until `stop` is set. Then ends the jobs, and deletes their files.
    pub fn run(self, stop: &AtomicBool) -> io::Result<()> {
        let viewer = self.site.viewer.clone();
        viewer.start_reading()?;
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_all().thread_stack_size(STACK_SIZE).build()?;
        self.listener.set_nonblocking(true)?;
        let router = axum::Router::new().fallback(respond);
        runtime.block_on(async {
            let listener = tokio::net::TcpListener::from_std(self.listener)?;
            tokio::spawn(axum::serve(listener, router.with_state(Arc::new(self.site))).into_future());
            while !stop.load(Ordering::Relaxed) {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
            io::Result::Ok(())
        })?;
        runtime.shutdown_background();
        viewer.jobs.end_all();
        Ok(())
    }
}

impl Site {
    /// Another name for this address is a web page's own, which it has pointed here to read the answers.
    fn is_own(&self, host: &[u8]) -> bool {
        // Browsers leave out HTTP's default port.
        let ports = [Some(format!(":{}", self.port)), (self.port == 80).then(String::new)];
        let port = host.strip_prefix(b"127.0.0.1").or(host.strip_prefix(b"localhost"));
        port.is_some_and(|port| ports.iter().flatten().any(|own| own.as_bytes() == port))
    }

    /// What follows the token in the path, if the request may be answered.
    fn admit<'a>(&self, headers: &HeaderMap, uri: &'a Uri) -> Option<&'a str> {
        let is_own_host = headers.get(header::HOST).is_some_and(|host| self.is_own(host.as_bytes()));
        let origin = headers.get(header::ORIGIN).map(|origin| origin.as_bytes().strip_prefix(b"http://"));
        let is_own_origin = origin.is_none_or(|host| host.is_some_and(|host| self.is_own(host)));
        let (token, rest) = uri.path().strip_prefix('/')?.split_at_checked(self.token.len())?;
        // Comparing hashes takes the same time, however much of the token is right.
        let has_token = blake3::hash(token.as_bytes()) == blake3::hash(self.token.as_bytes());
        (is_own_host && is_own_origin && has_token).then_some(rest)
    }
}

async fn respond(State(site): State<Arc<Site>>, request: axum::extract::Request) -> impl IntoResponse {
    let (parts, body) = request.into_parts();
    let refusal = "This is clreplay's viewer. Open the whole address that `clreplay view` printed.\n";
    let response = match site.admit(&parts.headers, &parts.uri) {
        None => (StatusCode::FORBIDDEN, refusal).into_response(),
        Some("") => Redirect::temporary(&format!("/{}/", site.token)).into_response(),
        Some(path) => match (routes::find(&parts.method, path), page::file(path)) {
            (Some(route), _) => match axum::body::to_bytes(body, MAX_BODY).await {
                Ok(body) => answer(site.viewer.clone(), route, parts.uri.query().unwrap_or_default(), body).await,
                Err(_) => failure(StatusCode::PAYLOAD_TOO_LARGE, format!("a request may hold {MAX_BODY} bytes")),
            },
            (_, Some((kind, text))) if parts.method == Method::GET => {
                ([(header::CONTENT_TYPE, kind)], text).into_response()
            }
            _ => failure(StatusCode::NOT_FOUND, "there is no such address".into()),
        },
    };
    (HEADERS, response)
}

/// A request's future is dropped when the browser gives up on it.
struct CancelOnDrop(Cancellation);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

async fn answer(viewer: Arc<Viewer>, route: routes::Route, query: &str, body: Bytes) -> Response {
    let guard = CancelOnDrop(Cancellation::default());
    let request = Request { query: query.into(), body: body.into(), cancellation: guard.0.clone() };
    match tokio::task::spawn_blocking(move || route(&viewer, &request)).await {
        Ok(Ok(Reply::Json(value))) => json(&value),
        Ok(Ok(Reply::Bytes(bytes))) => bytes.into_response(),
        Ok(Ok(Reply::File(name, write))) => download(&name, write),
        Ok(Err(error)) => failure(StatusCode::BAD_REQUEST, format!("{error:#}")),
        Err(panic) => failure(StatusCode::INTERNAL_SERVER_ERROR, format!("clreplay has a bug: {panic}")),
    }
}

fn json(value: &serde_json::Value) -> Response {
    ([(header::CONTENT_TYPE, "application/json")], value.to_string()).into_response()
}

fn failure(status: StatusCode, message: String) -> Response {
    (status, json(&serde_json::json!({"error": message}))).into_response()
}

/// Passes bytes to a response, and waits while the browser has not taken the earlier ones.
struct BodyWriter(mpsc::Sender<io::Result<Vec<u8>>>);

impl Write for BodyWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.blocking_send(Ok(bytes.into())).map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// An error breaks the connection, so the browser does not take a part of the file for all of it.
fn download(name: &str, write: WriteFile) -> Response {
    let (sender, mut receiver) = mpsc::channel(4);
    tokio::task::spawn_blocking(move || {
        let mut out = BufWriter::with_capacity(256 << 10, BodyWriter(sender.clone()));
        if let Err(error) = write(&mut out).and_then(|()| Ok(out.flush()?)) {
            _ = sender.blocking_send(Err(io::Error::other(error)));
        }
    });
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream".into()),
        (header::CONTENT_DISPOSITION, format!("attachment; filename=\"{name}\"")),
    ];
    let body = futures_util::stream::poll_fn(move |context| receiver.poll_recv(context));
    (headers, Body::from_stream(body)).into_response()
}
