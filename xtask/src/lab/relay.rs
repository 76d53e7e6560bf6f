//! A TCP relay on loopback that stands for the network between the proxy and a member.

use std::io;
use std::net::SocketAddr;

use anyhow::{Context, Result};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{oneshot, watch};
use tokio::task::{JoinHandle, JoinSet};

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

/// As a context, it is the member under its own name, reached through the relay.
pub struct Relay {
    access: Access,
    target: SocketAddr,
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
        let member = member.as_ref();
        let target = member
            .url
            .strip_prefix("https://")
            .and_then(|address| address.parse().ok());
        let mut relay = Self {
            access: member.at(&format!("https://{}", port.address())),
            target: target.with_context(|| format!("{} is not https://IP:PORT", member.url))?,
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
            let task = RUNTIME.spawn(serve(listener, self.target, self.flow.subscribe(), stopped));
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
    target: SocketAddr,
    flow: watch::Receiver<Flow>,
    mut stopped: oneshot::Receiver<()>,
) {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            _ = &mut stopped => break,
            Some(_) = connections.join_next() => {}
            accepted = listener.accept() => if let Ok((client, _)) = accepted {
                connections.spawn(connect(client, target, flow.clone()));
            },
        }
    }
    drop(listener);
    connections.shutdown().await;
}

async fn connect(
    mut client: TcpStream,
    target: SocketAddr,
    flow: watch::Receiver<Flow>,
) -> io::Result<()> {
    let mut server = TcpStream::connect(target).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (from_client, to_client) = client.split();
    let (from_server, to_server) = server.split();
    tokio::try_join!(
        pump(from_client, to_server, flow.clone(), |flow| flow.requests),
        pump(from_server, to_client, flow, |flow| flow.replies),
    )?;
    Ok(())
}

async fn pump(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    mut flow: watch::Receiver<Flow>,
    moving: fn(&Flow) -> bool,
) -> io::Result<()> {
    let mut buffer = vec![0; 1 << 15];
    loop {
        let read = from.read(&mut buffer).await;
        flow.wait_for(moving).await.map_err(io::Error::other)?;
        match read? {
            0 => return to.shutdown().await,
            length => to.write_all(&buffer[..length]).await?,
        }
    }
}
