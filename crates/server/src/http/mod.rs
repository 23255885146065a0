//! The status page, `/metrics`, `/healthz` and the webhook. They share one thread of their own,
//! so that none of them can hold up a client.

mod access;
mod metrics;
mod routes;
mod series;
mod webhook;

use std::convert::Infallible;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::Result;
use holdover_engine::{Engine, Settings};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, oneshot};
use tokio::time;

use self::routes::Site;
use self::webhook::Webhook;
use crate::net::{self, Listener};

/// Further connections wait in the system's queue.
const MAX_CONNECTIONS: usize = 32;
/// A connection serves one request, and is closed after this long whatever it is doing.
const CONNECTION_TIME: Duration = Duration::from_secs(5);
const MAX_REQUEST_BYTES: usize = 16 << 10;
/// The pause after a failed accept, which means that no descriptor is free.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// What the settings ask for, checked and bound before the data is loaded.
pub struct Http {
    listeners: Vec<Listener>,
    webhook: Option<Webhook>,
}

/// Serves until it is dropped.
pub struct Running(Option<(oneshot::Sender<()>, JoinHandle<()>)>);

impl Http {
    pub fn prepare(settings: &Settings) -> Result<Self> {
        let addresses = if settings.http_bind.is_empty() {
            &settings.bind
        } else {
            &settings.http_bind
        };
        let listeners = match settings.http_port {
            0 => Vec::new(),
            port => Listener::bind_port(addresses, port, None)?,
        };
        Ok(Self {
            listeners,
            webhook: settings
                .webhook
                .as_deref()
                .map(Webhook::parse)
                .transpose()?,
        })
    }

    pub fn start(self, engine: &Arc<Engine>) -> Result<Running> {
        if self.listeners.is_empty() && self.webhook.is_none() {
            return Ok(Running(None));
        }
        net::check_exposure(&self.listeners, &engine.settings())?;
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let site = Arc::new(Site::new(engine.clone()));
        let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        for listener in &self.listeners {
            let _within = runtime.enter();
            listener.open()?;
            runtime.spawn(accept(
                TcpListener::from_std(listener.to_tcp()?)?,
                site.clone(),
                places.clone(),
            ));
            tracing::info!("the status page is at http://{listener}/");
        }
        if !self.listeners.is_empty() {
            runtime.spawn(async move { site.series.follow(&site.engine).await });
        }
        if let Some(webhook) = self.webhook {
            runtime.spawn(webhook.follow(engine.clone()));
        }
        let (stop, stopped) = oneshot::channel();
        let thread = thread::Builder::new().name("http".into()).spawn(move || {
            _ = runtime.block_on(stopped);
            // The webhook may be waiting for a name server.
            runtime.shutdown_background();
        })?;
        Ok(Running(Some((stop, thread))))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            _ = thread.join();
        }
    }
}

async fn accept(listener: TcpListener, site: Arc<Site>, places: Arc<Semaphore>) {
    while let Ok(place) = places.clone().acquire_owned().await {
        let Ok((socket, _)) = listener.accept().await else {
            time::sleep(ACCEPT_PAUSE).await;
            continue;
        };
        let site = site.clone();
        let service = service_fn(move |request| {
            std::future::ready(Ok::<_, Infallible>(site.answer(&request)))
        });
        let mut builder = http1::Builder::new();
        builder
            .keep_alive(false)
            .half_close(true)
            .max_buf_size(MAX_REQUEST_BYTES);
        let connection = builder.serve_connection(TokioIo::new(socket), service);
        tokio::spawn(async move {
            // A peer that is slow or malformed harms only itself.
            _ = time::timeout(CONNECTION_TIME, connection).await;
            drop(place);
        });
    }
}
