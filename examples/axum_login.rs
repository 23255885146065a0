//! An axum app whose users stay logged in, and can log in and out, while Redis is down.
//!
//! ```sh
//! cargo run -p holdover --features tower-sessions --example axum_login -- redis://127.0.0.1:6379
//! curl -c jar -X POST localhost:3000/login/demo
//! redis-cli shutdown
//! curl -b jar localhost:3000/
//! ```

use axum::Router;
use axum::extract::Path;
use axum::http::StatusCode;
use axum::routing::{get, post};
use holdover::{Builder, Cache, SessionStore};
use tower_sessions::cookie::time::Duration;
use tower_sessions::{Expiry, Session, SessionManagerLayer};

/// Every node holds every session, and puts them back if Redis returns empty.
pub fn session_cache(url: &str) -> Builder {
    Cache::builder()
        .upstream(url)
        .mirror("session:*")
        .refill("session:*")
}

pub fn app(cache: Cache) -> Router {
    let sessions = SessionManagerLayer::new(SessionStore::new(cache))
        .with_expiry(Expiry::OnInactivity(Duration::hours(8)))
        // Only because this example serves plain HTTP.
        .with_secure(false);
    Router::new()
        .route("/", get(greet))
        .route("/login/{user}", post(log_in))
        .route("/logout", post(log_out))
        .layer(sessions)
}

async fn greet(session: Session) -> Result<String, StatusCode> {
    let user: Option<String> = session.get("user").await.map_err(unavailable)?;
    Ok(format!(
        "Hello, {}\n",
        user.ok_or(StatusCode::UNAUTHORIZED)?
    ))
}

/// A real app checks a password here.
async fn log_in(session: Session, Path(user): Path<String>) -> Result<(), StatusCode> {
    session.cycle_id().await.map_err(unavailable)?;
    session.insert("user", user).await.map_err(unavailable)
}

async fn log_out(session: Session) -> Result<(), StatusCode> {
    session.flush().await.map_err(unavailable)
}

fn unavailable(error: tower_sessions::session::Error) -> StatusCode {
    eprintln!("{error}");
    StatusCode::SERVICE_UNAVAILABLE
}

#[cfg(not(test))]
#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), holdover::BoxError> {
    let url = std::env::args().nth(1).ok_or("give the URL of Redis")?;
    let cache = session_cache(&url).folder("holdover-data").build()?;
    let listener = tokio::net::TcpListener::bind("127.0.0.1:3000").await?;
    Ok(axum::serve(listener, app(cache)).await?)
}
