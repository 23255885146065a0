//! What each path answers.

use std::sync::Arc;

use holdover_engine::Engine;
use hyper::header::{self, HeaderValue};
use hyper::{Method, Request, Response, StatusCode};

use super::series::Series;
use super::{access, metrics};

const PAGE: &str = concat!(
    include_str!("page/page.html"),
    "<style>",
    include_str!("page/page.css"),
    "</style><script type=\"module\">",
    include_str!("page/page.js"),
    "</script>",
);

/// The page loads nothing from elsewhere, and the browser refuses to let it turn text into markup.
const CONTENT_POLICY: &str = "default-src 'none'; connect-src 'self'; img-src data:; \
    script-src 'unsafe-inline'; style-src 'unsafe-inline'; require-trusted-types-for 'script'; \
    frame-ancestors 'none'";

const TEXT: &str = "text/plain; charset=utf-8";

pub struct Site {
    pub engine: Arc<Engine>,
    pub series: Series,
}

impl Site {
    pub fn new(engine: Arc<Engine>) -> Self {
        Self {
            engine,
            series: Series::default(),
        }
    }

    pub fn answer<B>(&self, request: &Request<B>) -> Response<String> {
        let (path, settings) = (request.uri().path(), self.engine.settings());
        if !matches!(*request.method(), Method::GET | Method::HEAD) {
            let refusal = text(StatusCode::METHOD_NOT_ALLOWED, "This port is read-only.");
            return with_header(refusal, header::ALLOW, "GET, HEAD");
        }
        // Serving through an outage is the point, so fallback is healthy.
        if path == "/healthz" {
            return text(StatusCode::OK, &format!("ok {}", self.engine.mode()));
        }
        match settings.client_login() {
            Some(login) if !access::is_logged_in(request.headers(), &login) => {
                let refusal = text(
                    StatusCode::UNAUTHORIZED,
                    "Give the user and password that clients give; the user may be empty.",
                );
                return with_header(
                    refusal,
                    header::WWW_AUTHENTICATE,
                    "Basic realm=\"holdover\", charset=\"UTF-8\"",
                );
            }
            None if path != "/metrics"
                && settings.protected_mode
                && !access::names_no_other_site(request.headers()) =>
            {
                return text(
                    StatusCode::FORBIDDEN,
                    "Without a password, open this page as localhost or by IP address.",
                );
            }
            _ => {}
        }
        match path {
            "/" => response(StatusCode::OK, "text/html; charset=utf-8", PAGE.into()),
            "/metrics" => response(
                StatusCode::OK,
                "text/plain; version=0.0.4; charset=utf-8",
                metrics::render(&self.engine.stats(), &settings),
            ),
            "/status.json" => response(StatusCode::OK, "application/json", self.overview()),
            _ => text(
                StatusCode::NOT_FOUND,
                "This port has /, /status.json, /metrics and /healthz.",
            ),
        }
    }

    /// All that the page shows.
    fn overview(&self) -> String {
        let (status, readiness) = (self.engine.status(), self.engine.readiness());
        serde_json::json!({ "status": status, "readiness": readiness, "series": self.series.points() }).to_string()
    }
}

fn text(status: StatusCode, line: &str) -> Response<String> {
    response(status, TEXT, format!("{line}\n"))
}

fn response(status: StatusCode, kind: &'static str, body: String) -> Response<String> {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    [
        (header::CONTENT_TYPE, kind),
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CONTENT_SECURITY_POLICY, CONTENT_POLICY),
    ]
    .into_iter()
    .fold(response, |response, (name, value)| {
        with_header(response, name, value)
    })
}

fn with_header(
    mut response: Response<String>,
    name: header::HeaderName,
    value: &'static str,
) -> Response<String> {
    response
        .headers_mut()
        .insert(name, HeaderValue::from_static(value));
    response
}
