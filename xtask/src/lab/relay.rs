//! A TCP relay on loopback that stands for the network between the proxy and a member.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::{Instant, sleep_until};

use super::runtime::{PATIENCE, RUNTIME, block_on, poll};
use super::{Access, Port};

/// Which directions bytes move in.
#[derive(Clone, Copy)]
struct Flow {
    requests: bool,
    replies: bool,
}

const OPEN: Flow = Flow {
    requests: true,
    replies: true,
};

/// How far away a member is. The bandwidth is that of each connection, in each direction.
#[derive(Clone, Copy)]
pub struct Line {
    pub round_trip: Duration,
    pub bytes_per_second: f64,
}

const LOOPBACK: Line = Line {
    round_trip: Duration::ZERO,
    bytes_per_second: f64::INFINITY,
};

/// The way to the member, and the bytes that have come from it.
struct Route {
    target: SocketAddr,
    line: Line,
    received: AtomicU64,
}

/// As a context, it is the member under its own name, reached through the relay.
pub struct Relay {
    access: Access,
    route: Arc<Route>,
    port: Port,
    flow: watch::Sender<Flow>,
    listening: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Relay {
    pub fn to(member: impl AsRef<Access>) -> Result<Self> {
        Self::on(Port::reserve()?, member)
    }

    /// The same, listening on `port`.
    pub fn on(port: Port, member: impl AsRef<Access>) -> Result<Self> {
        Self::new(port, member, LOOPBACK)
    }

    /// A relay that delays bytes as this line would.
    pub fn over(line: Line, member: impl AsRef<Access>) -> Result<Self> {
        Self::new(Port::reserve()?, member, line)
    }

    /// How many bytes the member has sent so far, with those of TLS.
    pub fn received(&self) -> u64 {
        self.route.received.load(Ordering::Relaxed)
    }

    fn new(port: Port, member: impl AsRef<Access>, line: Line) -> Result<Self> {
        let member = member.as_ref();
        let target = member
            .url
            .strip_prefix("https://")
            .and_then(|address| address.parse().ok());
        let mut relay = Self {
            access: member.at(&format!("https://{}", port.address())),
            route: Arc::new(Route {
                target: target.with_context(|| format!("{} is not https://IP:PORT", member.url))?,
                line,
                received: AtomicU64::new(0),
            }),
            port,
            flow: watch::Sender::new(OPEN),
            listening: None,
        };
        relay.heal()?;
        Ok(relay)
    }

    /// Closes every connection, dropping what a freeze held back, and refuses new ones.
    pub fn cut(&mut self) {
        if let Some((stop, task)) = self.listening.take() {
            drop(stop);
            let _ = block_on(task);
        }
    }

    /// Accepts connections and keeps them open, but moves no byte.
    pub fn freeze(&self) {
        self.flow.send_replace(Flow {
            requests: false,
            replies: false,
        });
    }

    /// Lets requests through and holds their replies, so that a write's outcome is unknown.
    pub fn freeze_replies(&self) {
        self.flow.send_replace(Flow {
            replies: false,
            ..OPEN
        });
    }

    /// Ends a cut or a freeze. What a freeze held back is delivered.
    pub fn heal(&mut self) -> Result<()> {
        self.flow.send_replace(OPEN);
        if self.listening.is_none() {
            // A child that another thread is starting holds the old listener until it executes.
            let bind = || Ok(block_on(TcpListener::bind(self.port.address())).ok());
            let listener = poll("the relay's port", PATIENCE, bind)?;
            let (stop, stopped) = oneshot::channel();
            let task = RUNTIME.spawn(serve(
                listener,
                self.route.clone(),
                self.flow.subscribe(),
                stopped,
            ));
            self.listening = Some((stop, task));
        }
        Ok(())
    }
}

impl AsRef<Access> for Relay {
    fn as_ref(&self) -> &Access {
        &self.access
    }
}

async fn serve(
    listener: TcpListener,
    route: Arc<Route>,
    flow: watch::Receiver<Flow>,
    mut stopped: oneshot::Receiver<()>,
) {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            _ = &mut stopped => break,
            Some(_) = connections.join_next() => {}
            accepted = listener.accept() => if let Ok((client, _)) = accepted {
                connections.spawn(connect(client, route.clone(), flow.clone()));
            },
        }
    }
    drop(listener);
    connections.shutdown().await;
}

async fn connect(
    mut client: TcpStream,
    route: Arc<Route>,
    flow: watch::Receiver<Flow>,
) -> io::Result<()> {
    let mut server = TcpStream::connect(route.target).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (from_client, to_client) = client.split();
    let (from_server, to_server) = server.split();
    tokio::try_join!(
        pump(
            from_client,
            to_server,
            flow.clone(),
            |flow| flow.requests,
            (route.line, None)
        ),
        pump(
            from_server,
            to_client,
            flow,
            |flow| flow.replies,
            (route.line, Some(&route.received))
        ),
    )?;
    Ok(())
}

/// Bytes that have been read go on after the line's delay, while more are being read.
async fn pump(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    mut flow: watch::Receiver<Flow>,
    moving: fn(&Flow) -> bool,
    (line, count): (Line, Option<&AtomicU64>),
) -> io::Result<()> {
    let (sender, mut in_transit) = mpsc::channel(if line.round_trip.is_zero() { 1 } else { 1024 });
    let reading = async move {
        let (mut buffer, mut busy_until) = (vec![0; 1 << 15], Instant::now());
        loop {
            let read = from
                .read(&mut buffer)
                .await
                .map(|length| buffer[..length].to_vec());
            let length = read.as_ref().map_or(0, Vec::len);
            if let Some(count) = count {
                count.fetch_add(length as u64, Ordering::Relaxed);
            }
            busy_until = busy_until.max(Instant::now())
                + Duration::from_secs_f64(length as f64 / line.bytes_per_second);
            if sender
                .send((busy_until + line.round_trip / 2, read))
                .await
                .is_err()
                || length == 0
            {
                return Ok(());
            }
        }
    };
    let writing = async {
        while let Some((arrival, read)) = in_transit.recv().await {
            if arrival > Instant::now() {
                sleep_until(arrival).await;
            }
            flow.wait_for(moving).await.map_err(io::Error::other)?;
            match read? {
                bytes if bytes.is_empty() => break,
                bytes => to.write_all(&bytes).await?,
            }
        }
        to.shutdown().await
    };
    tokio::try_join!(reading, writing).map(drop)
}
